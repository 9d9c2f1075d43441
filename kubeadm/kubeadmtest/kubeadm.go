package kubeadmtest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/kubeadm/state"
)

// input holds what the fake reads from all documents of kubeadm's --config.
type input struct {
	Kind string // of the last document
	clusterConfig
	NodeRegistration struct {
		Name   string
		Taints []any
	}
	apiEndpoint
	BootstrapTokens []struct{ Token, TTL string }
	ControlPlane    apiEndpoint
	Discovery       struct {
		File struct{ KubeConfigPath string }
	}
	Apply struct{ KubernetesVersion string }
}

type apiEndpoint struct {
	LocalAPIEndpoint struct{ AdvertiseAddress string }
	CertificateKey   string
}

type clusterConfig struct {
	KubernetesVersion, ControlPlaneEndpoint, ImageRepository string

	Networking                              struct{ PodSubnet string }
	Etcd                                    struct{ Local component }
	APIServer, ControllerManager, Scheduler component
}

type component struct {
	ImageTag  string
	ExtraArgs []struct{ Name, Value string }
	CertSANs  []string
}

// invocation is one run of kubeadm.
type invocation struct {
	input
	node *Node
	// documents has the text of each document of the input, by its kind.
	documents  map[string]string
	env        []string
	kubeconfig string
}

func runKubeadm(ctx context.Context, n *Node, words []string, c command.Command) error {
	text, err := os.ReadFile(flag(c.Args, "config"))
	if err != nil {
		return err
	}
	k := &invocation{node: n, documents: map[string]string{}, env: c.Env, kubeconfig: flag(c.Args, "kubeconfig")}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		if err := yaml.Unmarshal([]byte(document), &k.input); err != nil {
			return err
		}
		k.documents[k.Kind] = document
	}
	switch rest := strings.Join(words[2:], " "); words[0] {
	case "init":
		return k.initPhase(ctx, rest)
	case "join":
		return k.joinPhase(ctx, rest)
	case "upgrade":
		return k.upgrade(ctx, words[1:])
	}
	return unknown(words[0])
}

func unknown(command string) error { return fmt.Errorf("kubeadmtest's kubeadm has no %q", command) }

func (k *invocation) initPhase(ctx context.Context, phase string) error {
	switch strings.TrimSuffix(phase, " --dry-run") {
	case "preflight":
		return nil
	case "certs all":
		return k.writeCertificates()
	case "certs apiserver":
		return k.writeLeaves(k.leaves()[:1])
	case "kubeconfig all":
		return k.writeKubeconfigs("admin", "super-admin", "controller-manager", "scheduler", "kubelet")
	case "kubeconfig kubelet":
		return k.writeKubeconfigs("kubelet")
	case "etcd local":
		return k.writeManifests(state.EtcdPod)
	case "control-plane all":
		return k.writeManifests(kubePods...)
	case "kubelet-start":
		return k.writeKubeletSettings()
	}
	if err := k.reachAsAdmin(); err != nil {
		return err
	}
	switch name, args, _ := strings.Cut(phase, " "); name {
	case "upload-config":
		k.putConfigMap(storedConfig, k.documents["ClusterConfiguration"])
		return nil
	case "mark-control-plane":
		return k.markControlPlane(ctx)
	case "bootstrap-token":
		k.putTokens()
		return nil
	case "addon":
		k.putAddons(args == "all")
		return nil
	case "upload-certs":
		k.uploadCertificates()
		return nil
	}
	return unknown(phase)
}

func (k *invocation) joinPhase(ctx context.Context, phase string) error {
	k.apiEndpoint = k.ControlPlane
	if _, err := k.node.reachWith(k.Discovery.File.KubeConfigPath); err != nil {
		return err
	}
	if _, err := k.loadStoredConfig(ctx); err != nil {
		return err
	}
	switch strings.TrimPrefix(phase, "control-plane-prepare ") {
	case "preflight":
		return nil
	case "kubelet-start":
		return k.writeBootstrapFiles()
	case "download-certs":
		return k.downloadCertificates(ctx)
	case "certs":
		return k.writeLeaves(k.leaves())
	case "kubeconfig":
		return k.writeKubeconfigs("admin", "controller-manager", "scheduler")
	case "control-plane":
		return k.writeManifests(kubePods...)
	}
	return unknown(phase)
}

// upgrade runs `kubeadm upgrade apply` or `node`. Only the phases control-plane and upload-config change anything.
func (k *invocation) upgrade(ctx context.Context, words []string) error {
	if err := k.reachAsAdmin(); err != nil {
		return err
	}
	stored, err := k.loadStoredConfig(ctx)
	if err != nil {
		return err
	}
	if words[0] == "apply" {
		k.KubernetesVersion = k.Apply.KubernetesVersion
	}
	runs := func(phase string) bool {
		if words[1] == "phase" {
			return words[2] == phase
		}
		return !slices.Contains(strings.Split(flag(words, "skip-phases"), ","), phase)
	}
	if runs("control-plane") {
		if err := k.upgradePods(); err != nil {
			return err
		}
	}
	if runs("upload-config") && words[0] == "apply" {
		stored["kubernetesVersion"] = k.KubernetesVersion
		k.putConfigMap(storedConfig, string(toYAML(stored)))
	}
	return nil
}
