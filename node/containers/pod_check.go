//go:build linux

package containers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

const (
	checkManifest = state.ManifestDir + "/monok8s-check.yaml"
	// A pod costs CPU and writes to the flash. So between two pods, the node only looks for signs of a change.
	podEvery, signsEvery = time.Hour, time.Minute
	// The pod has startLimit to start, and then keeps trying for checkTime.
	startLimit, checkTime = 40 * time.Second, 20 * time.Second
)

// PodCheck proves that a pod can start on the node, resolve a name and reach a Service. It does so with a static pod,
// which needs no rights in the cluster, and gets its network as any other pod does.
type PodCheck struct {
	Host    *host.Host
	Runtime *Runtime
	OwnNode func(context.Context) (*corev1.Node, error)
	OwnPods func(context.Context) ([]corev1.Pod, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// MendNetwork sets the built-in pod network up again. Another one may have removed its file or its rules.
	MendNetwork func()

	// Only the task uses these.
	checkedAt time.Time
	signsThen string
	failures  int
	fault     error
}

// Start is the step that starts the task.
func (p *PodCheck) Start(context.Context) error {
	every := p.timeout(signsEvery)
	p.Host.Tasks.StartLoop(tasks.Loop{Name: "checking pods", Run: p.checkIfDue, Every: every, Retry: retry.Every(every)})
	return p.Host.State().Remove(checkManifest) // An earlier agent may have left it.
}

func (p *PodCheck) timeout(d time.Duration) time.Duration {
	return p.Host.Cluster(p.Host.Spec()).Timeout(d)
}

func (p *PodCheck) checkIfDue(ctx context.Context) error {
	pause := podEvery
	if p.failures > 0 {
		pause = retry.Backoff{First: signsEvery / 2, Max: 15 * time.Minute}.Delay(p.failures)
	}
	signs := p.signs(ctx)
	if signs == p.signsThen && time.Since(p.checkedAt) < pause || p.Host.UpgradeUnderWay() || !p.hasRoom(ctx) {
		return p.fault
	}
	err := p.runPod(ctx)
	p.checkedAt, p.signsThen = time.Now(), signs
	p.failures++
	if err == nil {
		p.failures, p.fault = 0, nil
		return nil
	}
	p.MendNetwork()
	if p.failures > 1 { // The cluster's DNS may just be moving to another node.
		p.fault = err
	}
	return p.fault
}

// signs returns a text that changes when the result of a check may have.
func (p *PodCheck) signs(ctx context.Context) string {
	// kubeadm gives the cluster's DNS the tenth address of the Services.
	dns := netip.MustParsePrefix(p.Runtime.Cluster.Spec().ServiceSubnet).Masked().Addr()
	for range 10 {
		dns = dns.Next()
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout(5*time.Second))
	defer cancel()
	conn, err := p.Dial(ctx, "tcp", netip.AddrPortFrom(dns, 53).String())
	if err == nil {
		conn.Close()
	}
	return fmt.Sprint(err == nil, p.networkFiles())
}

// networkFiles returns the CNI configurations. The runtime uses the first.
func (p *PodCheck) networkFiles() (files []string) {
	entries, _ := os.ReadDir(p.Host.Path(paths.CNIConfig)) // Without the folder there are none.
	for _, entry := range entries {
		if slices.Contains([]string{".conf", ".conflist", ".json"}, filepath.Ext(entry.Name())) {
			files = append(files, path.Join(paths.CNIConfig, entry.Name()))
		}
	}
	return files
}

// hasRoom is needed because the kubelet would evict a user's pod to make room for a static one. It is also false while
// the API is away, when no pod could reach it.
func (p *PodCheck) hasRoom(ctx context.Context) bool {
	node, nodeErr := p.OwnNode(ctx)
	pods, podsErr := p.OwnPods(ctx)
	if nodeErr != nil || podsErr != nil {
		return false
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return kube.HasEnded(&pod) })
	const margin = 2 // for pods that are scheduled meanwhile
	return int64(len(pods)+margin) < node.Status.Allocatable.Pods().Value()
}

func (p *PodCheck) runPod(ctx context.Context) (err error) {
	name := "monok8s-check-" + rand.String(5)
	manifest, err := yaml.Marshal(p.pod(name))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(p.Host.Path(checkManifest), manifest, 0o600); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Host.State().Remove(checkManifest)) }()
	ctx, cancel := context.WithTimeout(ctx, p.timeout(checkTime+startLimit))
	defer cancel()
	for retry.Sleep(ctx, p.timeout(time.Second)) == nil {
		switch ended, failure := p.Runtime.Client().Outcome(ctx, name); {
		case ended && failure == nil:
			return nil
		case ended:
			return p.faultOf(strings.TrimPrefix(failure.Error(), "ctl: "),
				"see the pods of CoreDNS and kube-proxy in kube-system, and any NetworkPolicy there")
		}
	}
	return p.faultOf("a new pod doesn't start", "`ctl logs kubelet` says why")
}

// faultOf blames another pod network's file, if there is one in place of the built-in network's.
func (p *PodCheck) faultOf(detail, advice string) status.Fault {
	if files := p.networkFiles(); len(files) > 0 && files[0] != netcfg.PodNetworkFile {
		if p.Host.Spec().CNIPlugin != v1alpha1.CNINone || len(files) > 1 {
			detail += fmt.Sprintf(", and pods get their network from %q", files[0])
			advice = "if that pod network was removed, delete its file with `ctl data delete`; if not, " + advice
		}
	}
	return status.Fault{Area: status.AreaPods, Detail: detail, Advice: advice}
}

// pod runs the node's own ctl in the one image that every node has.
func (p *PodCheck) pod(name string) corev1.Pod {
	service := "kubernetes.default.svc." + p.Runtime.Cluster.Spec().ClusterDomain + ".:443"
	return corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1)),
			EnableServiceLinks: new(false), Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Volumes: []corev1.Volume{
				{Name: "ctl", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: paths.Ctl}}},
			},
			Containers: []corev1.Container{{
				Name: name, Image: p.Host.Release.Kubernetes.Images.Pause, ImagePullPolicy: corev1.PullIfNotPresent,
				Command:      []string{"/ctl", "check-service", service, "--timeout", p.timeout(checkTime).String()},
				VolumeMounts: []corev1.VolumeMount{{Name: "ctl", MountPath: "/ctl", ReadOnly: true}},
				SecurityContext: &corev1.SecurityContext{
					RunAsUser: new(int64(65534)), AllowPrivilegeEscalation: new(false),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}
