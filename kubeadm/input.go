package kubeadm

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/reserve"
	"monok8s.io/monok8s/kubeadm/patch"
	"monok8s.io/monok8s/kubeadm/state"
)

// input is one of the files that kubeadm takes as its --config.
type input struct {
	file      string
	documents func(runner) []any
}

var (
	initInput    = input{"config.yaml", runner.initDocuments}
	joinInput    = input{"join.yaml", func(r runner) []any { return []any{r.joinConfiguration()} }}
	upgradeInput = input{"upgrade.yaml", func(r runner) []any { return []any{r.upgradeConfiguration()} }}
)

// neverPull leaves the pulling of images to the agent.
const neverPull = "Never"

func ofKind(kind string) typeMeta { return typeMeta{patch.APIVersion(kind), kind} }

func (r runner) initDocuments() []any {
	documents := []any{r.initConfiguration(), r.clusterConfiguration(), r.kubeletConfiguration()}
	spec := r.cluster.Spec
	proxy := kubeProxyConfiguration{
		typeMeta: ofKind("KubeProxyConfiguration"), NodePortAddresses: spec.KubeProxyNodePortAddresses,
	}
	if spec.SharedKernel {
		proxy.Conntrack = &conntrack{MaxPerCore: 0} // Zero keeps kube-proxy from changing the kernel's limit.
	}
	if len(proxy.NodePortAddresses) > 0 || proxy.Conntrack != nil {
		documents = append(documents, proxy)
	}
	return documents
}

func (r runner) initConfiguration() initConfiguration {
	spec := r.cluster.Spec
	config := initConfiguration{
		typeMeta:         ofKind("InitConfiguration"),
		LocalAPIEndpoint: apiEndpoint{spec.APIServerAdvertiseAddress},
		NodeRegistration: r.nodeRegistration("NumCPU", "Mem"), // A small machine is no error.
		Patches:          patchFolder{r.patchDir()},
		CertificateKey:   spec.ControlPlaneCertKey,
	}
	if *spec.AllowSchedulingOnControlPlane {
		config.NodeRegistration.Taints = []struct{}{}
	}
	if spec.BootstrapToken != "" {
		token := bootstrapToken{Token: spec.BootstrapToken}
		if spec.KeepBootstrapToken {
			token.TTL = "0s"
		}
		config.BootstrapTokens = []bootstrapToken{token}
	}
	if spec.SlowHardware {
		config.Timeouts = slowInitTimeouts
	}
	return config
}

func (r runner) nodeRegistration(ignoredChecks ...string) nodeRegistration {
	return nodeRegistration{
		Name: r.cluster.Spec.NodeName, CRISocket: r.cluster.Spec.ContainerRuntimeEndpoint,
		ImagePullPolicy: neverPull, IgnorePreflightErrors: r.ignoredChecks(ignoredChecks...),
	}
}

// ignoredChecks returns the preflight checks whose failure is no error: those given, and any that the config implies.
func (r runner) ignoredChecks(checks ...string) []string {
	if r.cluster.Spec.SharedKernel {
		return append(checks, "SystemVerification")
	}
	return checks
}

func (r runner) clusterConfiguration() clusterConfiguration {
	spec, images := r.cluster.Spec, r.cluster.Release.Images
	config := clusterConfiguration{
		typeMeta:             ofKind("ClusterConfiguration"),
		ClusterName:          spec.ClusterName,
		KubernetesVersion:    r.cluster.Release.Version.String(),
		ControlPlaneEndpoint: spec.APIServerEndpoint,
		ImageRepository:      path.Dir(images.APIServer),
		Networking: networking{
			DNSDomain:     spec.ClusterDomain,
			PodSubnet:     bothFamilies(spec.PodSubnet, spec.PodSubnetIPv6),
			ServiceSubnet: bothFamilies(spec.ServiceSubnet, spec.ServiceSubnetIPv6),
		},
		DNS:   component{ImageRepository: path.Dir(images.CoreDNS), ImageTag: state.ImageTag(images.CoreDNS)},
		Proxy: component{Disabled: spec.DisableKubeProxy},
		APIServer: component{
			// Without this flag, an API server that stops waits for its watches until it is killed.
			ExtraArgs: []arg{{"shutdown-watch-termination-grace-period", "2s"}},
			CertSANs:  spec.SubjectAltNames,
		},
	}
	config.Etcd.Local = component{ImageTag: state.ImageTag(images.Etcd), ExtraArgs: r.etcdArgs}
	if r.cluster.IsWorker() {
		// A worker uses this input only for its kubelet's settings. If kubeadm found the CA without its key, it would
		// take the node for a control plane with an external CA.
		config.CertificatesDir = "/nonexistent"
	}
	if spec.SlowHardware {
		election := []arg{noLeaderElection}
		if r.elects || spec.VirtualIP != "" || spec.ClusterKeys != "" {
			election = slowLeaderElection
		}
		config.EncryptionAlgorithm = slowEncryption
		config.Etcd.Local.ExtraArgs = slices.Concat(r.etcdArgs, slowEtcd)
		config.ControllerManager.ExtraArgs = slices.Concat(election, slowNodeMonitor)
		config.Scheduler.ExtraArgs = election
	}
	r.spare(&config)
	r.protect(&config)
	return config
}

// addFlags adds flags, unless the user's patch has an entry with a prefix, as patch.Entries names them.
func (r runner) addFlags(to *component, entryPrefix string, flags ...arg) (added bool) {
	hasPrefix := func(entry string) bool { return strings.HasPrefix(entry, entryPrefix) }
	if slices.ContainsFunc(patch.Entries([]byte(r.cluster.Spec.KubeadmPatch)), hasPrefix) {
		return false
	}
	to.ExtraArgs = slices.Concat(to.ExtraArgs, flags)
	return true
}

func (r runner) kubeletConfiguration() kubeletConfiguration {
	config := kubeletConfiguration{typeMeta: ofKind(patch.Kubelet), CgroupDriver: "cgroupfs", ResolvConf: ResolvConf}
	// Images share the data partition. By default, eviction would begin with 15% of that free, just when the kubelet
	// begins to delete unused images.
	config.EvictionHard = evictionThresholds{
		Memory: "100Mi", Space: "5%", Inodes: "5%", ImageSpace: "5%", ImageInodes: "5%",
	}
	if r.cluster.IsWorker() {
		config.Authentication.X509.ClientCAFile = state.CACert
	}
	if r.cluster.Spec.SlowHardware {
		config.NodeLeaseDurationSeconds, config.RuntimeRequestTimeout = 120, "10m"
	}
	if r.cluster.Spec.SharedKernel {
		config.CgroupsPerQOS, config.FailSwapOn = new(false), new(false)
		config.EnforceNodeAllocatable = []string{"none"}
	} else if size := r.cluster.Size; size.Memory > 0 {
		config.PodPidsLimit = size.PodPIDs()
		config.SystemReserved = reservations{
			CPU: fmt.Sprintf("%dm", size.MilliCPUs()), Memory: fmt.Sprintf("%dMi", size.SystemMemory()>>20),
			Disk: fmt.Sprintf("%dMi", reserve.Disk>>20), PIDs: fmt.Sprint(reserve.PIDs),
		}
	}
	return config
}

func (r runner) joinConfiguration() joinConfiguration {
	spec := r.cluster.Spec
	config := joinConfiguration{
		typeMeta: ofKind("JoinConfiguration"), NodeRegistration: r.nodeRegistration(), Patches: patchFolder{r.patchDir()},
	}
	config.Discovery.File.KubeConfigPath = r.discoveryFile()
	if !r.cluster.IsWorker() {
		config.ControlPlane = joinControlPlane{apiEndpoint{spec.APIServerAdvertiseAddress}, spec.ControlPlaneCertKey}
	}
	if !spec.SlowHardware {
		config.Timeouts.Discovery = "30s"
	}
	return config
}

func (r runner) upgradeConfiguration() upgradeConfiguration {
	options := upgradeOptions{
		EtcdUpgrade:     false, // etcdMove does that.
		ImagePullPolicy: neverPull, IgnorePreflightErrors: r.ignoredChecks(), Patches: patchFolder{r.patchDir()},
	}
	config := upgradeConfiguration{typeMeta: ofKind("UpgradeConfiguration"), Apply: options, Node: options}
	config.Apply.KubernetesVersion = r.cluster.Release.Version.String()
	// A second attempt finds API servers of two versions, which kubeadm refuses. The controller checks the skew itself.
	config.Apply.ForceUpgrade = r.cluster.journal().HasOthers()
	config.Apply.IgnorePreflightErrors = r.ignoredChecks(
		"CreateJob",              // A node may have no room for the Job.
		"ControlPlaneNodesReady", // The agent's quorum check decides when a control plane may be down.
		// A release's CoreDNS may be newer than kubeadm knows.
		"CoreDNSUnsupportedPlugins", "CoreDNSMigration",
	)
	if r.cluster.Spec.SlowHardware {
		config.Timeouts = slowUpgradeTimeouts
	}
	return config
}

// bothFamilies joins an IPv4 value and an optional IPv6 value, as Kubernetes expects them.
func bothFamilies(ipv4, ipv6 string) string { return strings.TrimSuffix(ipv4+","+ipv6, ",") }
