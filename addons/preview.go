//go:build linux

package addons

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/addons/balancer"
	"monok8s.io/monok8s/addons/metrics"
	"monok8s.io/monok8s/addons/storage"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/status"
)

// Preview says, for the doctor, what turning a service on would change in the cluster. For a service that is on, it
// says whether that stands aside for the user's own. It changes nothing.
func Preview(ctx context.Context, admin *kube.Client, addon status.Addon) (string, error) {
	switch addon.Area {
	case status.AreaStorage:
		return previewStorage(ctx, admin, addon.On)
	case status.AreaBalancer:
		return previewBalancer(ctx, admin, addon.On)
	case status.AreaPolicy:
		return previewPolicy(ctx, admin, addon.On)
	}
	rival, err := metrics.FindRival(ctx, admin)
	switch {
	case rival.Service != "":
		return "it leaves the metrics API to the Service " + rival.Service, err
	case addon.On:
		return "", err
	}
	return "on, it would serve kubectl top, and autoscalers would start to act", err
}

func previewStorage(ctx context.Context, admin *kube.Client, on bool) (string, error) {
	classes, err := storage.ReadClasses(ctx, admin)
	const quotas = "; a data partition without quotas gets them at its next reboot, and then refuses older releases"
	switch {
	case err != nil:
		return "", err
	case classes.NameIsTaken():
		return "it leaves the StorageClass local to " + classes.Local.Provisioner, nil
	case on && classes.OtherDefault != "":
		return "the default StorageClass is " + classes.OtherDefault, nil
	case on:
		return "", nil
	case classes.OtherDefault != "":
		return "on, it would add the StorageClass local, and " + classes.OtherDefault + " would stay the default" + quotas, nil
	}
	claims, err := admin.Claims("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	var waiting []string
	for _, claim := range claims.Items {
		if class := claim.Spec.StorageClassName; claim.Spec.VolumeName == "" && (class == nil || *class == storage.ClassName) {
			waiting = append(waiting, claim.Namespace+"/"+claim.Name)
		}
	}
	return "on, it would add the default StorageClass local" + naming(", and give volumes to ", waiting) + quotas, nil
}

func previewBalancer(ctx context.Context, admin *kube.Client, on bool) (string, error) {
	controller := balancer.Controller{Client: admin}
	cluster, err := controller.ReadCluster(ctx)
	if err != nil {
		return "", err
	}
	rival, err := controller.RivalIn(ctx, cluster)
	switch {
	case rival != "":
		return "it leaves Services without a loadBalancerClass to " + rival, err
	case on:
		return "", err
	}
	return cmp.Or(naming("on, it would open these Services to the nodes' network: ", cluster.Waiting(false)),
		"on, it would change nothing until there is a Service of the type LoadBalancer"), err
}

func previewPolicy(ctx context.Context, admin *kube.Client, on bool) (string, error) {
	if on {
		return "", nil
	}
	policies, err := admin.NetworkPolicies("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	var names []string
	for _, policy := range policies.Items {
		names = append(names, policy.Namespace+"/"+policy.Name)
	}
	return cmp.Or(naming("on, the built-in pod network would drop the traffic that these don't allow: ", names),
		"on, it would change nothing until there is a NetworkPolicy"), nil
}

// naming returns "" for no names.
func naming(start string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return start + firstFew(names, ", ")
}
