package kubeadmtest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/supervise"
)

// kubelet is a running kubelet.
type kubelet struct {
	node    *Node
	args    []string
	version string
	// reported is set once it has made its Node Ready.
	reported bool
	renewAt  time.Time
}

// kubeletSettings is the kubelet's config file. The fake kubeadm adds the version that the kubelet then reports.
type kubeletSettings struct {
	Kind    string `json:"kind"`
	Version string `json:"kubeletVersion"`
}

// StartKubelet starts the kubelet, unless it runs.
func (n *Node) StartKubelet(service supervise.Service) error {
	defer n.cluster.enter()()
	if n.kubelet != nil {
		return nil
	}
	var settings kubeletSettings
	text, err := os.ReadFile(flag(service.Args, "config"))
	if err := errors.Join(err, yaml.Unmarshal(text, &settings)); err != nil {
		return fmt.Errorf("the kubelet's config file: %w", err)
	}
	n.kubelet = &kubelet{node: n, args: service.Args, version: settings.Version}
	n.cluster.settle()
	return n.kubelet.keepServingCertificate()
}

// StopKubelet stops the kubelet. Its pods keep running.
func (n *Node) StopKubelet() {
	defer n.cluster.enter()()
	n.kubelet = nil
}

// syncNode does the kubelet's work on the API. After a failure, the next call tries again.
func (k *kubelet) syncNode() {
	if k.reported && time.Now().Before(k.renewAt) {
		return
	}
	if k.node.pods[state.APIServerPod] != nil && !k.node.etcdWorks() {
		return // The attempt would fail, and costs more than all else that a call does.
	}
	if server, err := k.keepCertificate(); err == nil && !k.reported {
		k.reported = k.reportReady(server) == nil
	}
}

// keepCertificate gets the kubelet a client certificate if it needs one, and returns the API server that accepts it.
func (k *kubelet) keepCertificate() (server *Node, err error) {
	own, missing := pki.KubeletCredential(k.node.Root)
	kubeconfig := state.KubeletKubeconfig
	if missing != nil && flag(k.args, "bootstrap-kubeconfig") != "" {
		kubeconfig = state.BootstrapKubeconfig
	}
	config, err := kube.ReadKubeconfig(k.node.Root.Path(kubeconfig))
	if err != nil {
		return nil, err
	}
	if missing == nil {
		config.CertData, config.CertFile = nil, k.node.Root.Path(state.KubeletCert)
		k.renewAt = own.Leaf.NotAfter.Add(-keys.Year / 5)
	}
	if server, err = k.node.cluster.reach(config); err != nil || time.Now().Before(k.renewAt) {
		return server, err
	}
	if err := k.storeCertificate(server); err != nil || kubeconfig == state.KubeletKubeconfig {
		return server, err
	}
	text := kubeconfigText(&rest.Config{Host: config.Host, TLSClientConfig: rest.TLSClientConfig{
		CAData: config.CAData, CertData: k.node.read(state.KubeletCert), KeyData: k.node.read(state.KubeletCert),
	}})
	return server, k.node.write(state.KubeletKubeconfig, text)
}

func (k *kubelet) storeCertificate(signer *Node) error {
	cert, key, err := pki.Sign(signer.Root, keys.Node(flag(k.args, "hostname-override")), keys.Year)
	if err != nil {
		return err
	}
	name := "kubelet-client-" + time.Now().Format("2006-01-02-15-04-05") + ".pem"
	link := k.node.Root.Path(state.KubeletCert)
	return errors.Join(
		k.node.write(path.Join(path.Dir(state.KubeletCert), name), append(cert, key...)),
		os.RemoveAll(link), os.Symlink(name, link))
}

// reportReady registers the Node if it is missing, and writes its status.
func (k *kubelet) reportReady(server *Node) error {
	ctx, nodes, args := context.Background(), k.node.cluster.client.Nodes(), k.args
	name := flag(args, "hostname-override")
	_, err := nodes.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = nodes.Create(ctx, k.newNode(name, server), metav1.CreateOptions{})
	}
	if err != nil {
		return err
	}
	status := corev1.NodeStatus{
		Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")},
		NodeInfo:    corev1.NodeSystemInfo{BootID: k.node.bootID, KubeletVersion: k.version},
	}
	for address := range strings.SplitSeq(flag(args, "node-ip"), ",") {
		status.Addresses = append(status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	patch := toJSON(map[string]any{"status": status})
	_, err = nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// newNode also does the controller manager's part, which is to give the Node its pod subnets.
func (k *kubelet) newNode(name string, server *Node) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Labels = must(labels.ConvertSelectorToLabelsMap(flag(k.args, "node-labels")))
	node.Labels[corev1.LabelHostname] = name
	if key, effect, found := strings.Cut(flag(k.args, "register-with-taints"), ":"); found {
		node.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffect(effect)}}
	}
	if manager := server.pods[state.ControllerManagerPod]; manager != nil {
		for subnet := range strings.SplitSeq(manager.flag("cluster-cidr"), ",") {
			node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, nthSubnet(subnet, k.node.cluster.podSubnets))
		}
		node.Spec.PodCIDR = node.Spec.PodCIDRs[0]
		k.node.cluster.podSubnets++
	}
	return node
}

// nthSubnet returns one /24 of an IPv4 subnet, or one /64 of an IPv6 subnet.
func nthSubnet(subnet string, index int) string {
	address, bits := netip.MustParsePrefix(subnet).Addr().AsSlice(), 24
	if len(address) > 4 {
		bits = 64
	}
	address[bits/8-1] += byte(index)
	first, _ := netip.AddrFromSlice(address)
	return netip.PrefixFrom(first, bits).String()
}
