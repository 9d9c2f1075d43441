package kubeadm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/reserve"
	"monok8s.io/monok8s/kubeadm/patch"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/supervise"
)

// KubeletName is the kubelet's name as a service.
const KubeletName = "kubelet"

// ResolvConf is the resolver file that the kubelet hands to pods.
const ResolvConf = paths.Run + "/pod-resolv.conf"

// Kubelet owns the kubelet's command line, settings, checkpoints and certificates.
type Kubelet struct{ cluster Cluster }

// Service returns the kubelet as a service. It doesn't use the flags that kubeadm saves, because a flag saved by an
// older release can stop a newer kubelet.
func (k Kubelet) Service() supervise.Service {
	spec, root := k.cluster.Spec, k.cluster.Root
	var pairs []string
	labels := k.Labels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	service := supervise.Service{Name: KubeletName, Path: root.Path(kubeletProgram), StopTimeout: 5 * time.Second}
	service.Env = []string{reserve.SmallHeap}
	service.Args = []string{
		"--config=" + k.configPath(),
		"--kubeconfig=" + root.Path(state.KubeletKubeconfig),
		"--container-runtime-endpoint=" + spec.ContainerRuntimeEndpoint,
		"--hostname-override=" + spec.NodeName,
		"--node-ip=" + k.nodeIP(),
		"--node-labels=" + strings.Join(pairs, ","),
	}
	if k.cluster.IsWorker() {
		service.Args = append(service.Args, "--bootstrap-kubeconfig="+root.Path(state.BootstrapKubeconfig))
		if *spec.EnableControlAgent {
			service.Args = append(service.Args, "--register-with-taints="+v1alpha1.TaintBootstrap+":NoSchedule")
		}
	}
	if spec.SlowHardware {
		service.Args = append(service.Args, "--housekeeping-interval=60s")
		service.Env = []string{"GOMAXPROCS=1"}
	}
	return service
}

func (k Kubelet) nodeIP() string {
	spec := k.cluster.Spec
	if spec.PodSubnetIPv6 == "" {
		return spec.APIServerAdvertiseAddress
	}
	ipv6, _, _ := strings.Cut(spec.Network.ManagementIPv6CIDR, "/")
	return bothFamilies(spec.APIServerAdvertiseAddress, ipv6)
}

// Labels returns the labels that the node may set on itself. Only the controller may set role labels.
func (k Kubelet) Labels() map[string]string {
	labels := map[string]string{}
	for key, value := range k.cluster.Spec.NodeLabels {
		if !strings.HasPrefix(key, "node-role.kubernetes.io/") {
			labels[key] = value
		}
	}
	if *k.cluster.Spec.EnableControlAgent {
		labels[v1alpha1.LabelControlAgent] = "true"
	}
	return labels
}

// configPath names the slot's settings after a hash of kubeadm's input, so that new input gives a new file and a new
// command line.
func (k Kubelet) configPath() string {
	input, _ := k.runner().render(initInput) // WriteConfig reports the error.
	return k.cluster.Root.Path(fmt.Sprintf("%s%.8x.yaml", k.configPrefix(), sha256.Sum256(input)))
}

func (k Kubelet) configPrefix() string {
	return state.KubeletConfigDir + "/slot" + k.cluster.Slot + "-"
}

// WriteConfig has the slot's kubeadm make the slot's kubelet settings, unless they exist.
func (k Kubelet) WriteConfig(ctx context.Context) error {
	var existing struct{ Kind string }
	data, err := os.ReadFile(k.configPath())
	if err == nil && yaml.Unmarshal(data, &existing) == nil && existing.Kind == patch.Kubelet {
		return nil
	}
	files, err := k.runner().dryRun(ctx, "kubelet-start")
	if err != nil {
		return err
	}
	if files["config.yaml"] == nil {
		return errors.New("kubeadm wrote no config.yaml")
	}
	if err := k.removeConfigs(); err != nil {
		return err
	}
	return durable.WriteFile(k.configPath(), files["config.yaml"], 0o600)
}

// runner leaves out the settings that can change on a running cluster. They are not the kubelet's, and a mistake in
// them must not keep it from starting.
func (k Kubelet) runner() runner {
	c := k.cluster
	if fixed, err := patch.Fixed(c.Spec.KubeadmPatch); err == nil { // Otherwise the runner reports the error.
		c.Spec.KubeadmPatch = fixed
	}
	c.Spec.SubjectAltNames = nil
	return runner{cluster: c, forKubelet: true}
}

// removeConfigs removes the settings of this slot only.
func (k Kubelet) removeConfigs() (err error) {
	for _, path := range k.cluster.Root.Glob(k.configPrefix() + "*") {
		err = errors.Join(err, durable.RemoveAll(path))
	}
	return err
}
