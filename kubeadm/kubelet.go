package kubeadm

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/supervise"
)

// KubeletName is the kubelet's name as a service.
const KubeletName = "kubelet"

// Kubelet returns the kubelet as a service. The flags that kubeadm saves are
// not used: one saved by an older release can stop a newer kubelet.
func (c Cluster) Kubelet() supervise.Service {
	var labels []string
	own := c.OwnLabels()
	for _, key := range slices.Sorted(maps.Keys(own)) {
		labels = append(labels, key+"="+own[key])
	}
	args := []string{
		"--config=" + c.kubeletConfig(),
		"--kubeconfig=" + KubeletKubeconfig,
		"--container-runtime-endpoint=" + c.Spec.ContainerRuntimeEndpoint,
		"--hostname-override=" + c.Spec.NodeName,
		"--node-ip=" + c.nodeIP(),
		"--node-labels=" + strings.Join(labels, ","),
	}
	if c.IsWorker() {
		args = append(args, "--bootstrap-kubeconfig="+bootstrapKubeconfig)
		if *c.Spec.EnableControlAgent {
			args = append(args, "--register-with-taints="+v1alpha1.TaintBootstrap+":NoSchedule")
		}
	}
	service := supervise.Service{Name: KubeletName, Path: kubeletProgram, Args: args, StopTimeout: 5 * time.Second}
	if c.Spec.SlowHardware {
		service.Args, service.Env = append(args, "--housekeeping-interval=60s"), []string{"GOMAXPROCS=1"}
	}
	return service
}

func (c Cluster) nodeIP() string {
	if c.Spec.PodSubnetIPv6 == "" {
		return c.Spec.APIServerAdvertiseAddress
	}
	ipv6, _, _ := strings.Cut(c.Spec.Network.ManagementIPv6CIDR, "/")
	return bothFamilies(c.Spec.APIServerAdvertiseAddress, ipv6)
}

// OwnLabels returns the labels that the node may set for itself. Role labels
// are the controller's to set.
func (c Cluster) OwnLabels() map[string]string {
	labels := map[string]string{}
	for key, value := range c.Spec.NodeLabels {
		if !strings.HasPrefix(key, "node-role.kubernetes.io/") {
			labels[key] = value
		}
	}
	if *c.Spec.EnableControlAgent {
		labels[v1alpha1.LabelControlAgent] = "true"
	}
	return labels
}

// useRotatingCertificate stands in for kubeadm's kubelet-finalize phase, which
// rewrites the kubelet's only credential in place, and silently does nothing if
// the certificate isn't there yet. The running kubelet needs no restart: it
// already takes its certificate from there.
func (c Cluster) useRotatingCertificate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.Patience(time.Minute))
	defer cancel()
	err := retry.Every(250*time.Millisecond).Do(ctx, func() error {
		if _, err := tls.LoadX509KeyPair(c.path(kubeletCert), c.path(kubeletCert)); err != nil {
			return errors.New("the kubelet has not stored its certificate; see `ctl logs kubelet`")
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := c.sync(); err != nil {
		return err
	}
	err = c.editKubeconfig(KubeletKubeconfig, func(kubeconfig *clientcmdapi.Config) {
		for name := range kubeconfig.AuthInfos {
			kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{ClientCertificate: kubeletCert, ClientKey: kubeletCert}
		}
	})
	if err != nil {
		return err
	}
	return durable.RemoveAll(c.path(bootstrapKubeconfig))
}

func (c Cluster) editKubeconfig(name string, change func(*clientcmdapi.Config)) error {
	kubeconfig, err := clientcmd.LoadFromFile(c.path(name))
	if err != nil {
		return err
	}
	before := kubeconfig.DeepCopy()
	if change(kubeconfig); reflect.DeepEqual(kubeconfig, before) {
		return nil
	}
	data, err := clientcmd.Write(*kubeconfig)
	if err != nil {
		return err
	}
	return durable.WriteFile(c.path(name), data, 0o600)
}
