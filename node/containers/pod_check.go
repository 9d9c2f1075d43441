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
	"time"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

const (
	// A pod costs CPU and writes to the flash. So between two pods, the node only looks for signs of a change.
	podEvery, signsEvery = time.Hour, time.Minute
)

// PodCheck proves that a pod can start on the node, resolve a name and reach a Service.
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
	var err error
	for _, file := range p.Host.State().Glob(shortPodPrefix + "*.yaml") { // An earlier agent may have left some.
		err = errors.Join(err, os.Remove(file))
	}
	return err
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

func (p *PodCheck) hasRoom(ctx context.Context) bool {
	node, nodeErr := p.OwnNode(ctx)
	pods, podsErr := p.OwnPods(ctx)
	return nodeErr == nil && podsErr == nil && HasRoom(node, pods) // Without the API, no pod could reach it.
}

func (p *PodCheck) runPod(ctx context.Context) error {
	err := ShortPods{Info: p.Host.Info, Spec: p.Runtime.Cluster.Spec(), Runtime: p.Runtime.Client()}.ReachService(ctx)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNoStart):
		return p.faultOf(err.Error(), "`ctl logs kubelet` says why")
	}
	return p.faultOf(err.Error(), "see the pods of CoreDNS and kube-proxy in kube-system, and any NetworkPolicy there")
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
