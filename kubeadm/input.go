package kubeadm

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"monok8s.io/monok8s/kubeadm/state"
)

// input is one of the files that kubeadm takes as its --config. They are written
// as text because kubeadm's own types would link most of Kubernetes.
type input struct {
	file  string
	write func(runner, *yamlText)
}

var (
	initInput    = input{"config.yaml", runner.writeInit}
	joinInput    = input{"join.yaml", runner.writeJoin}
	upgradeInput = input{"upgrade.yaml", runner.writeUpgrade}
)

type yamlText []byte

// add appends lines, less the newline that they may start with. Each %s takes
// a value as JSON, which keeps anything from the config one value in YAML.
func (y *yamlText) add(lines string, values ...any) {
	encoded := make([]any, len(values))
	for i, value := range values {
		encoded[i], _ = json.Marshal(value) // Text always encodes.
	}
	*y = fmt.Appendf(*y, strings.TrimPrefix(lines, "\n")+"\n", encoded...)
}

func (y *yamlText) addIf(wanted bool, lines string, values ...any) {
	if wanted {
		y.add(lines, values...)
	}
}

func (r runner) writeInit(y *yamlText) {
	s := r.cluster.Spec
	y.add(`
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: %s`, s.APIServerAdvertiseAddress)
	r.writeRegistration(y)
	// Small boxes are the point, so their size is no error.
	y.add("  ignorePreflightErrors: " + r.ignored("NumCPU", "Mem"))
	y.addIf(*s.AllowSchedulingOnControlPlane, "  taints: []")
	y.add("patches:\n  directory: %s", r.patchDir())
	if s.BootstrapToken != "" {
		y.add("bootstrapTokens:\n  - token: %s", s.BootstrapToken)
		y.addIf(s.KeepBootstrapToken, "    ttl: 0s")
	}
	y.addIf(s.ControlPlaneCertKey != "", "certificateKey: %s", s.ControlPlaneCertKey)
	y.addIf(s.SlowHardware, `
timeouts:
  controlPlaneComponentHealthCheck: 15m
  kubeletHealthCheck: 15m
  kubernetesAPICall: 5m
  etcdAPICall: 5m`)
	r.writeCluster(y)
	r.writeKubelet(y)
	r.writeProxy(y)
}

// writeRegistration leaves the pulling of images to the agent.
func (r runner) writeRegistration(y *yamlText) {
	y.add(`
nodeRegistration:
  name: %s
  criSocket: %s
  imagePullPolicy: Never`, r.cluster.Spec.NodeName, r.cluster.Spec.ContainerRuntimeEndpoint)
}

// ignored lists the preflight checks whose failure is no error.
func (r runner) ignored(checks ...string) string {
	if r.cluster.Spec.SharedKernel {
		checks = append(checks, "SystemVerification")
	}
	return "[" + strings.Join(checks, ", ") + "]"
}

func (r runner) writeCluster(y *yamlText) {
	s, images := r.cluster.Spec, r.cluster.Release.Images
	y.add(`
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: %s
kubernetesVersion: %s`, s.ClusterName, r.cluster.Release.Version)
	y.addIf(s.APIServerEndpoint != "", "controlPlaneEndpoint: %s", s.APIServerEndpoint)
	// A worker makes only its kubelet's settings of this. kubeadm would take a CA without its key for a control plane's.
	y.addIf(r.cluster.IsWorker(), "certificatesDir: /nonexistent")
	y.add(`
networking:
  dnsDomain: %s
  podSubnet: %s
  serviceSubnet: %s`, s.ClusterDomain, bothFamilies(s.PodSubnet, s.PodSubnetIPv6), bothFamilies(s.ServiceSubnet, s.ServiceSubnetIPv6))
	y.add("imageRepository: %s", repositoryOf(images.APIServer))
	r.writeEtcd(y)
	y.add("dns:\n  imageRepository: %s\n  imageTag: %s", repositoryOf(images.CoreDNS), state.ImageTag(images.CoreDNS))
	y.addIf(s.DisableKubeProxy, "proxy: {disabled: true}")
	// Without this it waits for its watches until it is killed, and serves nobody meanwhile.
	y.add(`
apiServer:
  extraArgs:
    - {name: shutdown-watch-termination-grace-period, value: 2s}`)
	y.addIf(len(s.SubjectAltNames) > 0, "  certSANs: %s", s.SubjectAltNames)
	if !s.SlowHardware {
		return
	}
	election := `
    - {name: leader-elect, value: "false"}`
	if s.VirtualIP != "" || s.ClusterKeys != "" {
		election = `
    - {name: leader-elect-lease-duration, value: 3m}
    - {name: leader-elect-renew-deadline, value: 2m}
    - {name: leader-elect-retry-period, value: 20s}`
	}
	// As it starts, the API server opens a hundred connections to etcd. With RSA their handshakes can outlast its patience.
	y.add(`
encryptionAlgorithm: ECDSA-P256
controllerManager:
  extraArgs:` + election + `
    - {name: node-monitor-grace-period, value: 10m}
    - {name: node-startup-grace-period, value: 10m}
scheduler:
  extraArgs:` + election)
}

func (r runner) writeEtcd(y *yamlText) {
	y.add("etcd:\n  local:\n    imageTag: %s", state.ImageTag(r.cluster.Release.Images.Etcd))
	y.addIf(len(r.etcdArgs) > 0 || r.cluster.Spec.SlowHardware, "    extraArgs:")
	for _, arg := range r.etcdArgs {
		y.add("      - %s", arg)
	}
	// By default it wakes twenty times a second, and logs each request that takes 0.1 s, which slows the next.
	y.addIf(r.cluster.Spec.SlowHardware, `
      - {name: heartbeat-interval, value: "1000"}
      - {name: election-timeout, value: "10000"}
      - {name: backend-batch-interval, value: 1s}
      - {name: log-level, value: warn}
      - {name: warning-apply-duration, value: 10s}
      - {name: warning-unary-request-duration, value: 10s}`)
}

func (r runner) writeKubelet(y *yamlText) {
	y.add(`
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
resolvConf: %s`, ResolvConf)
	y.addIf(r.cluster.IsWorker(), "authentication: {x509: {clientCAFile: %s}}", state.CACert)
	y.addIf(r.cluster.Spec.SlowHardware, "nodeLeaseDurationSeconds: 120\nruntimeRequestTimeout: 10m")
	y.addIf(r.cluster.Spec.SharedKernel, "cgroupsPerQOS: false\nenforceNodeAllocatable: [none]\nfailSwapOn: false")
}

func (r runner) writeProxy(y *yamlText) {
	addresses := r.cluster.Spec.KubeProxyNodePortAddresses
	y.addIf(len(addresses) > 0 || r.cluster.Spec.SharedKernel, `
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration`)
	y.addIf(len(addresses) > 0, "nodePortAddresses: %s", addresses)
	y.addIf(r.cluster.Spec.SharedKernel, "conntrack: {maxPerCore: 0}")
}

func (r runner) writeJoin(y *yamlText) {
	s := r.cluster.Spec
	y.add(`
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  file:
    kubeConfigPath: %s`, r.discoveryFile())
	r.writeRegistration(y)
	y.addIf(s.SharedKernel, "  ignorePreflightErrors: "+r.ignored())
	y.add("patches:\n  directory: %s", r.patchDir())
	if !r.cluster.IsWorker() {
		y.add("controlPlane:\n  localAPIEndpoint:\n    advertiseAddress: %s", s.APIServerAdvertiseAddress)
		y.addIf(s.ControlPlaneCertKey != "", "  certificateKey: %s", s.ControlPlaneCertKey)
	}
	y.addIf(!s.SlowHardware, "timeouts:\n  discovery: 30s")
}

func (r runner) writeUpgrade(y *yamlText) {
	y.add(`
apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply:
  kubernetesVersion: %s
  etcdUpgrade: false
  imagePullPolicy: Never`, r.cluster.Release.Version)
	// A second attempt finds API servers of two versions. The controller keeps to the skew policy.
	y.addIf(r.cluster.journal().HasOthers(), "  forceUpgrade: true")
	// A node may have no room for the Job, the quorum guard knows when a control plane may be down,
	// and a release's CoreDNS may be newer than kubeadm knows.
	y.add("  ignorePreflightErrors: " + r.ignored("CreateJob", "ControlPlaneNodesReady", "CoreDNSUnsupportedPlugins", "CoreDNSMigration"))
	y.add("  patches:\n    directory: %s", r.patchDir())
	y.add("node:\n  etcdUpgrade: false\n  imagePullPolicy: Never")
	y.addIf(r.cluster.Spec.SharedKernel, "  ignorePreflightErrors: "+r.ignored())
	y.add("  patches:\n    directory: %s", r.patchDir())
	y.addIf(r.cluster.Spec.SlowHardware, "timeouts:\n  kubernetesAPICall: 5m\n  upgradeManifests: 15m")
}

// arg is one of kubeadm's extraArgs.
type arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// repositoryOf returns what kubeadm calls so: a reference less its last name.
func repositoryOf(ref string) string { return path.Dir(ref) }

// bothFamilies spells a pair as Kubernetes does. The second may be empty.
func bothFamilies(ipv4, ipv6 string) string { return strings.TrimSuffix(ipv4+","+ipv6, ",") }
