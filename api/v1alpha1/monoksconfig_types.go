package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MonoKSConfig is a node's configuration. A node reads it from monok8s.yaml and
// cluster.env on its boot partition, and mirrors what is in force into the
// cluster under its own name, without the secrets. Editing the mirror changes
// nothing on the node.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=monoksconfigs,scope=Namespaced
// +kubebuilder:metadata:annotations="monok8s.io/schema-revision=7"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Role",type=string,JSONPath=`.spec.clusterRole`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Slot",type=string,JSONPath=`.status.activeSlot`
// +kubebuilder:printcolumn:name="Board",type=string,JSONPath=`.status.board`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type MonoKSConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec holds the node's settings.
	// +optional
	Spec MonoKSConfigSpec `json:"spec,omitempty"`
	// Status is what the node last reported about itself.
	// +optional
	Status MonoKSConfigStatus `json:"status,omitempty,omitzero"`
}

// MonoKSConfigList is a list of MonoKSConfigs.
//
// +kubebuilder:object:root=true
type MonoKSConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items are the configs.
	Items []MonoKSConfig `json:"items"`
}

// ClusterRole is a node's part in its cluster.
//
// +kubebuilder:validation:Enum=control-plane;worker
type ClusterRole string

// The roles of a node.
const (
	RoleControlPlane ClusterRole = "control-plane"
	RoleWorker       ClusterRole = "worker"
)

// CNIPlugin says who provides the pod network.
//
// +kubebuilder:validation:Enum=default;bridge;none
type CNIPlugin string

// The choices of pod network.
const (
	CNIDefault CNIPlugin = "default"
	CNIBridge  CNIPlugin = "bridge"
	CNINone    CNIPlugin = "none"
)

// MonoKSConfigSpec holds a node's settings.
type MonoKSConfigSpec struct {
	// KubernetesVersion, such as v1.36.3, must match the release's when the node
	// first forms its cluster. It has no effect after that. Empty takes any.
	// +optional
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// NodeName is the name of the Node object. The default is the hostname.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	NodeName string `json:"nodeName,omitempty"`
	// ClusterName names the cluster in kubeconfigs. The default is monok8s.
	// +optional
	ClusterName string `json:"clusterName,omitempty"`
	// ClusterDomain is the DNS domain of services. The default is cluster.local.
	// +optional
	ClusterDomain string `json:"clusterDomain,omitempty"`
	// ClusterRole is control-plane, the default, or worker.
	// +optional
	ClusterRole ClusterRole `json:"clusterRole,omitempty"`
	// InitControlPlane makes the node form a new cluster. The default is true for
	// a control plane with no apiServerEndpoint. If the endpoint answers, the node
	// joins that cluster all the same.
	// +optional
	InitControlPlane *bool `json:"initControlPlane,omitempty"`
	// EnableControlAgent makes the node take part in upgrades and carry the label
	// monok8s.io/control-agent=true. The default is true.
	// +optional
	EnableControlAgent *bool `json:"enableControlAgent,omitempty"`
	// AllowSchedulingOnControlPlane lets ordinary pods run on a control plane. The
	// default is true.
	// +optional
	AllowSchedulingOnControlPlane *bool `json:"allowSchedulingOnControlPlane,omitempty"`

	// PodSubnet is the IPv4 range of pods' addresses, from /8 to /24. The default
	// is 10.244.0.0/16.
	// +optional
	PodSubnet string `json:"podSubnet,omitempty"`
	// ServiceSubnet is the IPv4 range of services' addresses, from /12 to /28. The
	// default is 10.96.0.0/12.
	// +optional
	ServiceSubnet string `json:"serviceSubnet,omitempty"`
	// PodSubnetIPv6 makes the cluster dual-stack, with serviceSubnetIPv6. It is from
	// /48 to /64. Each node then needs a managementIPv6CIDR.
	// +optional
	PodSubnetIPv6 string `json:"podSubnetIPv6,omitempty"`
	// ServiceSubnetIPv6 is the IPv6 range of services' addresses, from /108 to /124.
	// +optional
	ServiceSubnetIPv6 string `json:"serviceSubnetIPv6,omitempty"`
	// APIServerAdvertiseAddress is the node's IPv4 address that its API server
	// gives out. The default is the management address.
	// +optional
	APIServerAdvertiseAddress string `json:"apiServerAdvertiseAddress,omitempty"`
	// APIServerEndpoint is the host[:port] at which the cluster's API is reached.
	// Set initControlPlane with it on the node that forms the cluster. The default
	// is the virtualIP.
	// +optional
	APIServerEndpoint string `json:"apiServerEndpoint,omitempty"`
	// VirtualIP is a free IPv4 address in the control planes' subnet. One control
	// plane whose API server works holds it at a time.
	// +optional
	VirtualIP string `json:"virtualIP,omitempty"`
	// ControlPlaneAddresses are the IPv4 addresses of the cluster's control planes.
	// A node forms no cluster while one of them runs etcd.
	// +optional
	// +listType=atomic
	ControlPlaneAddresses []string `json:"controlPlaneAddresses,omitempty"`
	// ContainerRuntimeEndpoint is the CRI socket, as a unix:// URL. The default is
	// the socket of the release's own runtime.
	// +optional
	ContainerRuntimeEndpoint string `json:"containerRuntimeEndpoint,omitempty"`

	// BootstrapToken is kubeadm's bootstrap token. It is a secret, and is left out
	// of the mirror.
	// +optional
	BootstrapToken string `json:"bootstrapToken,omitempty"`
	// KeepBootstrapToken makes the node that forms a cluster give the token no end,
	// in place of kubeadm's 24 hours.
	// +optional
	KeepBootstrapToken bool `json:"keepBootstrapToken,omitempty"`
	// DiscoveryTokenCACertHash pins the CA of a cluster to join, as sha256: and 64
	// hex digits.
	// +optional
	DiscoveryTokenCACertHash string `json:"discoveryTokenCACertHash,omitempty"`
	// ControlPlaneCertKey is kubeadm's certificate key, 64 hex digits. It is a
	// secret, and is left out of the mirror.
	// +optional
	ControlPlaneCertKey string `json:"controlPlaneCertKey,omitempty"`
	// ClusterKeys are the cluster's CAs and its service account key, made ahead, as
	// base64. A control plane forms or joins a cluster with them, and needs no token.
	// They are a secret, and are left out of the mirror.
	// +optional
	ClusterKeys string `json:"clusterKeys,omitempty"`

	// CNIPlugin is default or bridge for the built-in pod network, or none if you
	// install your own.
	// +optional
	CNIPlugin CNIPlugin `json:"cniPlugin,omitempty"`
	// SkipImageCheck skips the check that the control plane's container images are
	// present.
	// +optional
	SkipImageCheck bool `json:"skipImageCheck,omitempty"`
	// DisableKubeProxy forms the cluster without kube-proxy, for a pod network that
	// replaces it.
	// +optional
	DisableKubeProxy bool `json:"disableKubeProxy,omitempty"`
	// KubeProxyNodePortAddresses limits node ports to addresses in these
	// subnets, or with the one word primary to the node's own address.
	// +optional
	// +listType=atomic
	KubeProxyNodePortAddresses []string `json:"kubeProxyNodePortAddresses,omitempty"`
	// SubjectAltNames are further names and addresses for the API server's
	// certificate.
	// +optional
	// +listType=atomic
	SubjectAltNames []string `json:"subjectAltNames,omitempty"`
	// NodeLabels are kept on the Node. They may be any that a kubelet can set, and
	// node-role.kubernetes.io/* other than control-plane and master.
	// +optional
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`
	// NodeAnnotations are kept on the Node.
	// +optional
	NodeAnnotations map[string]string `json:"nodeAnnotations,omitempty"`
	// NodeTaints are kept on the Node, each as key:Effect or key=value:Effect.
	// +optional
	// +listType=atomic
	NodeTaints []string `json:"nodeTaints,omitempty"`

	// TrustedReleaseKeys are minisign public keys, each the last line of its .pub
	// file. With any, the node takes only releases that one of them has signed.
	// +optional
	// +listType=atomic
	TrustedReleaseKeys []string `json:"trustedReleaseKeys,omitempty"`
	// IgnoreUSBSticks keeps the node from looking for signed releases on USB disks.
	// +optional
	IgnoreUSBSticks bool `json:"ignoreUSBSticks,omitempty"`
	// WaitForConfig makes the node form no cluster, and wait for ctl adopt to give it
	// the rest of its config.
	// +optional
	WaitForConfig bool `json:"waitForConfig,omitempty"`
	// OwnerKeys are minisign public keys. The holder of one can adopt a waiting node
	// without the code on its console.
	// +optional
	// +listType=atomic
	OwnerKeys []string `json:"ownerKeys,omitempty"`
	// Updates makes the cluster follow a channel. Only a control plane acts on it.
	// +optional
	Updates UpdatesSpec `json:"updates,omitempty,omitzero"`

	// Addons are the cluster's built-in services.
	// +optional
	Addons AddonsSpec `json:"addons,omitempty,omitzero"`

	// Backup makes the node send its volumes, and a control plane also etcd, elsewhere.
	// +optional
	Backup BackupSpec `json:"backup,omitempty,omitzero"`

	// ExtraCAs are trusted for downloads and image pulls, beside the public ones. Each
	// is PEM, or that in base64.
	// +optional
	// +listType=atomic
	ExtraCAs []string `json:"extraCAs,omitempty"`
	// RegistryMirrors gives, for a registry's name, the URL of a mirror to try first.
	// +optional
	RegistryMirrors map[string]string `json:"registryMirrors,omitempty"`
	// RegistryAuth has the logins for registries and mirrors, as the JSON of Docker's
	// config.json. It is a secret, and is left out of the mirror.
	// +optional
	RegistryAuth string `json:"registryAuth,omitempty"`
	// ShutdownGracePeriodSeconds is the most of its own grace period that a pod gets
	// at a reboot or a power-off, from 1 to 3600. The default is 120.
	// +optional
	ShutdownGracePeriodSeconds int32 `json:"shutdownGracePeriodSeconds,omitempty"`
	// RemoteControlAddress is the [address]:port at which the cluster's admins reach
	// the node with ctl --node. That looks at port 10280 unless told. Empty means off.
	// +optional
	RemoteControlAddress string `json:"remoteControlAddress,omitempty"`
	// MetricsAddress is the [address]:port at which anyone may read /metrics, over
	// plain HTTP. Empty means off.
	// +optional
	MetricsAddress string `json:"metricsAddress,omitempty"`
	// ConsoleShell adds the command shell to the serial console's prompt. It gives
	// root, with no password, to whoever reaches the console.
	// +optional
	ConsoleShell bool `json:"consoleShell,omitempty"`
	// SlowHardware lengthens probes and timeouts, and turns off leader election on
	// a control plane with neither virtualIP nor clusterKeys. It is for emulators and slow boards.
	// +optional
	SlowHardware bool `json:"slowHardware,omitempty"`
	// SharedKernel is for a node in namespaces, whose kernel is its host's. It loads
	// no modules, leaves the kernel's limits alone, and puts no limits on pods. It
	// needs containerd.
	// +optional
	SharedKernel bool `json:"sharedKernel,omitempty"`

	// Sysctls are kernel parameters, by names such as vm.max_map_count.
	// +optional
	Sysctls map[string]string `json:"sysctls,omitempty"`
	// KernelModules are loaded before the sysctls are set.
	// +optional
	// +listType=atomic
	KernelModules []string `json:"kernelModules,omitempty"`
	// Disks are further disks to mount. They can be set only in YAML.
	// +optional
	// +listType=atomic
	Disks []DiskSpec `json:"disks,omitempty"`
	// WritablePaths are further folders that are kept on the data partition.
	// +optional
	// +listType=atomic
	WritablePaths []string `json:"writablePaths,omitempty"`
	// KubeletPatch is YAML that is merged into this node's KubeletConfiguration.
	// +optional
	KubeletPatch string `json:"kubeletPatch,omitempty"`
	// KubeadmPatch is YAML documents, each of which is merged into kubeadm's of the
	// same kind when the node forms or joins its cluster. The settings of the control
	// plane's four pods can also change later.
	// +optional
	KubeadmPatch string `json:"kubeadmPatch,omitempty"`
	// RuntimePatch is TOML that is merged into the config of CRI-O or containerd.
	// It may hold a password, so it is a secret, and is left out of the mirror.
	// +optional
	RuntimePatch string `json:"runtimePatch,omitempty"`

	// Network sets up the node's links, and its way to other hosts.
	// +optional
	Network NetworkSpec `json:"network,omitempty,omitzero"`
	// Services are further programs that the node runs and restarts. They can be
	// set only in YAML.
	// +optional
	// +listType=map
	// +listMapKey=name
	Services []ServiceSpec `json:"services,omitempty"`
}

// UpdatesSpec describes an OSUpgrade with follow, which the node keeps in its cluster.
type UpdatesSpec struct {
	// CatalogURL is the http or https URL of the catalog. Empty means off.
	// +optional
	CatalogURL string `json:"catalogURL,omitempty"`

	// Channel is a channel of the catalog, or latest. The default is stable.
	// +optional
	Channel string `json:"channel,omitempty"`

	// Follow is how often the catalog is read. The default is 1h.
	// +optional
	Follow string `json:"follow,omitempty"`

	// Window is when a node may reboot for an update: days, hours and a time zone, as
	// in "Sat,Sun 22:00-04:00 Europe/Berlin". Each may be left out. Empty is any time.
	// +optional
	Window string `json:"window,omitempty"`

	// HealthTimeout is how long a release has to prove healthy. The default is 10m.
	// +optional
	HealthTimeout string `json:"healthTimeout,omitempty"`

	// ReportURL is where each outcome is posted.
	// +optional
	ReportURL string `json:"reportURL,omitempty"`

	// CatalogLogin is a bearer token, or USER:PASSWORD, for the catalog and its
	// releases. It is a secret, and is left out of the mirror.
	// +optional
	CatalogLogin string `json:"catalogLogin,omitempty"`
}

// ServiceSpec is a program that a node runs as root, and restarts when it ends.
type ServiceSpec struct {
	// Name is a DNS label that names the service and its log. It can't be agent,
	// init, console, kubelet, kubeadm, containerd or crio.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Command is the program's absolute path, followed by its arguments. No shell
	// reads it.
	// +kubebuilder:validation:MinItems=1
	// +listType=atomic
	Command []string `json:"command"`
}

// DiskSpec is a disk with ext4 on it. One that is blank is formatted, and no other.
type DiskSpec struct {
	// Device is the path of the disk or partition, such as /dev/sda.
	// +optional
	Device string `json:"device,omitempty"`
	// Serial is the disk's serial number, in place of a device's name, which may
	// change from boot to boot.
	// +optional
	Serial string `json:"serial,omitempty"`
	// MountPoint is the folder at which it is mounted.
	MountPoint string `json:"mountPoint"`
}

// MonoKSConfigStatus is what a node last reported about itself.
type MonoKSConfigStatus struct {
	// Phase is Booting, Ready or Degraded.
	// +optional
	Phase string `json:"phase,omitempty"`
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions give the node's state with its reasons.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// AppliedSteps are the boot steps that have finished.
	// +optional
	// +listType=atomic
	AppliedSteps []string `json:"appliedSteps,omitempty"`
	// Version is the version of the committed release: during a trial, the old one.
	// +optional
	Version string `json:"version,omitempty"`
	// Board is the board that the running release was built for.
	// +optional
	Board string `json:"board,omitempty"`
	// InstallID changes when the node is installed afresh.
	// +optional
	InstallID string `json:"installID,omitempty"`
	// ActiveSlot is the running slot, A or B. It is empty on a node without slots.
	// +optional
	ActiveSlot string `json:"activeSlot,omitempty"`
	// Slots gives the version of the release in each slot.
	// +optional
	Slots SlotVersions `json:"slots,omitempty,omitzero"`
	// ControlPlane is absent on a worker.
	// +optional
	ControlPlane ControlPlaneStatus `json:"controlPlane,omitempty,omitzero"`
}

// ControlPlaneStatus is what a control plane reports of itself and of etcd.
type ControlPlaneStatus struct {
	// Version is the Kubernetes that the node's API server runs. It is ahead of the
	// release's during an upgrade, and after a fallback.
	// +optional
	Version string `json:"version,omitempty"`
	// UpgradedTo is the Kubernetes of the node's last upgrade, which the add-ons are
	// to follow.
	// +optional
	UpgradedTo string `json:"upgradedTo,omitempty"`
	// Manifests says how far the manifests of the node's release are, in a cluster of
	// several. It is absent once they are applied.
	// +optional
	Manifests *ManifestsStatus `json:"manifests,omitempty"`

	// EtcdMembers are etcd's members, as this node sees them.
	// +optional
	// +listType=atomic
	EtcdMembers []EtcdMember `json:"etcdMembers,omitempty"`
}

// ManifestsStatus is the state of the trial of a release's manifests.
type ManifestsStatus struct {
	// Failure is why they were undone. Without it, their trial is due or under way.
	// +optional
	Failure string `json:"failure,omitempty"`
	// Retry is what spec.retry of the release's OSUpgrade was at the failure.
	// +optional
	Retry int32 `json:"retry,omitempty"`
}

// EtcdMember is one member of the cluster's etcd.
type EtcdMember struct {
	// Name is that of the member's node, or its address until it has started.
	Name string `json:"name"`
	// Healthy is true if it answers and has a leader.
	// +optional
	Healthy bool `json:"healthy,omitempty"`
	// Learner is true while it joins, and has no vote.
	// +optional
	Learner bool `json:"learner,omitempty"`
}

// SlotVersions gives the version of the release in each slot.
type SlotVersions struct {
	// A is the version in slot A, or empty if it holds no release.
	// +optional
	A string `json:"a,omitempty"`
	// B is the version in slot B, or empty if it holds no release.
	// +optional
	B string `json:"b,omitempty"`
}
