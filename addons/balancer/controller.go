package balancer

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
)

// Controller is a control plane's part.
type Controller struct {
	Client *kube.Client
	// Reserved are addresses that no Service may get, such as the virtual IP.
	Reserved []netip.Addr
}

// Sync writes the status of each Service. It returns a line for each that has no address that works.
func (c Controller) Sync(ctx context.Context, cluster Cluster) (pending []string, err error) {
	rival, err := c.RivalIn(ctx, cluster)
	if err != nil {
		return nil, err
	}
	ours := slices.DeleteFunc(slices.Clone(cluster.Services), func(s *corev1.Service) bool { return !isOurs(s, rival != "") })
	assignments := cluster.assign(ours, slices.Clone(c.Reserved))
	for _, service := range cluster.Services {
		given, served := assignments[service]
		if !served {
			err = errors.Join(err, c.release(ctx, service))
			continue
		}
		err = errors.Join(err, c.write(ctx, service, given))
		if given.addresses == nil {
			pending = append(pending, fmt.Sprintf("the Service %s/%s has no address: %s", service.Namespace,
				service.Name, given.message))
		}
	}
	return append(pending, cluster.unreachable()...), err
}

// RivalIn returns the name of the user's own load balancer, or "". It also knows MetalLB before that has served any
// Service. It asks the API only if the answer matters.
func (c Controller) RivalIn(ctx context.Context, cluster Cluster) (string, error) {
	isNew := func(s *corev1.Service) bool { return isOurs(s, false) && !isOurs(s, true) }
	if rival := cluster.Rival(); rival != "" || !slices.ContainsFunc(cluster.Services, isNew) {
		return rival, nil
	}
	switch _, err := c.Client.Get(ctx, "/apis/metallb.io"); {
	case err == nil:
		return "MetalLB", nil
	case !apierrors.IsNotFound(err):
		return "", err
	}
	return "", nil
}

// ReadCluster lists the Services, without nodes or endpoints.
func (c Controller) ReadCluster(ctx context.Context) (Cluster, error) {
	list, err := c.Client.Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return Cluster{}, err
	}
	var services []*corev1.Service
	for i := range list.Items {
		Trim(&list.Items[i])
		services = append(services, &list.Items[i])
	}
	return NewCluster(nil, services, nil, nil), nil
}

// Waiting returns the Services that this package would take on.
func (c Cluster) Waiting(hasRival bool) (names []string) {
	for _, service := range c.Services {
		if isOurs(service, hasRival) {
			names = append(names, service.Namespace+"/"+service.Name)
		}
	}
	return names
}

// ReleaseAll takes back every address that this package has given.
func (c Controller) ReleaseAll(ctx context.Context) error {
	cluster, err := c.ReadCluster(ctx)
	for _, service := range cluster.Services {
		err = errors.Join(err, c.release(ctx, service))
	}
	return err
}

func (c Controller) release(ctx context.Context, service *corev1.Service) error {
	next := service.DeepCopy()
	if !meta.RemoveStatusCondition(&next.Status.Conditions, Condition) {
		return nil
	}
	if !servedByAnother(service) {
		next.Status.LoadBalancer.Ingress = nil
	}
	_, err := kube.Change(ctx, c.Client.Services(service.Namespace), service, next, "status")
	return err
}

func (c Controller) write(ctx context.Context, service *corev1.Service, given assignment) error {
	next := service.DeepCopy()
	next.Status.LoadBalancer.Ingress = nil
	var ports []corev1.PortStatus
	for _, port := range portsOf(service) {
		ports = append(ports, corev1.PortStatus{Port: port.Number, Protocol: port.Protocol})
	}
	for _, address := range given.addresses {
		next.Status.LoadBalancer.Ingress = append(next.Status.LoadBalancer.Ingress,
			corev1.LoadBalancerIngress{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP), Ports: ports})
	}
	condition := metav1.Condition{Type: Condition, Status: metav1.ConditionTrue, Reason: given.reason, Message: given.message}
	if given.addresses == nil {
		condition.Status = metav1.ConditionFalse
	}
	meta.SetStatusCondition(&next.Status.Conditions, condition)
	if reflect.DeepEqual(next.Status, service.Status) {
		return nil
	}
	_, err := kube.Change(ctx, c.Client.Services(service.Namespace), service, next, "status")
	if err == nil && given.addresses == nil && given.reason != reasonWaitingNode {
		err = c.Client.Warn(ctx, "Service", service, given.reason, given.message)
	}
	return err
}
