package kubeadm

import corev1 "k8s.io/api/core/v1"

// These types have the fields of kubeadm's configuration that this package sets. kubeadm's own types would link most
// of Kubernetes. A field that is left out keeps kubeadm's default.

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type initConfiguration struct {
	typeMeta
	LocalAPIEndpoint apiEndpoint      `json:"localAPIEndpoint"`
	NodeRegistration nodeRegistration `json:"nodeRegistration"`
	Patches          patchFolder      `json:"patches"`
	BootstrapTokens  []bootstrapToken `json:"bootstrapTokens,omitempty"`
	CertificateKey   string           `json:"certificateKey,omitempty"`
	Timeouts         timeouts         `json:"timeouts,omitzero"`
}

type joinConfiguration struct {
	typeMeta
	Discovery struct {
		File struct {
			KubeConfigPath string `json:"kubeConfigPath"`
		} `json:"file"`
	} `json:"discovery"`
	NodeRegistration nodeRegistration `json:"nodeRegistration"`
	Patches          patchFolder      `json:"patches"`
	ControlPlane     joinControlPlane `json:"controlPlane,omitzero"`
	Timeouts         timeouts         `json:"timeouts,omitzero"`
}

type joinControlPlane struct {
	LocalAPIEndpoint apiEndpoint `json:"localAPIEndpoint"`
	CertificateKey   string      `json:"certificateKey,omitempty"`
}

type upgradeConfiguration struct {
	typeMeta
	Apply    upgradeOptions `json:"apply"`
	Node     upgradeOptions `json:"node"`
	Timeouts timeouts       `json:"timeouts,omitzero"`
}

type upgradeOptions struct {
	// Only `kubeadm upgrade apply` has these two.
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	ForceUpgrade      bool   `json:"forceUpgrade,omitempty"`

	EtcdUpgrade           bool        `json:"etcdUpgrade"`
	ImagePullPolicy       string      `json:"imagePullPolicy"`
	IgnorePreflightErrors []string    `json:"ignorePreflightErrors,omitempty"`
	Patches               patchFolder `json:"patches"`
}

type apiEndpoint struct {
	AdvertiseAddress string `json:"advertiseAddress"`
}

type nodeRegistration struct {
	Name                  string   `json:"name"`
	CRISocket             string   `json:"criSocket"`
	ImagePullPolicy       string   `json:"imagePullPolicy"`
	IgnorePreflightErrors []string `json:"ignorePreflightErrors,omitempty"`
	// Taints is nil for a control plane's usual taint, and empty for none.
	Taints []struct{} `json:"taints,omitzero"`
}

type patchFolder struct {
	Directory string `json:"directory"`
}

type bootstrapToken struct {
	Token string `json:"token"`
	TTL   string `json:"ttl,omitempty"`
}

type timeouts struct {
	ControlPlaneComponentHealthCheck string `json:"controlPlaneComponentHealthCheck,omitempty"`
	KubeletHealthCheck               string `json:"kubeletHealthCheck,omitempty"`
	KubernetesAPICall                string `json:"kubernetesAPICall,omitempty"`
	EtcdAPICall                      string `json:"etcdAPICall,omitempty"`
	Discovery                        string `json:"discovery,omitempty"`
	UpgradeManifests                 string `json:"upgradeManifests,omitempty"`
}

type clusterConfiguration struct {
	typeMeta
	ClusterName          string     `json:"clusterName"`
	KubernetesVersion    string     `json:"kubernetesVersion"`
	ControlPlaneEndpoint string     `json:"controlPlaneEndpoint,omitempty"`
	CertificatesDir      string     `json:"certificatesDir,omitempty"`
	EncryptionAlgorithm  string     `json:"encryptionAlgorithm,omitempty"`
	ImageRepository      string     `json:"imageRepository"`
	Networking           networking `json:"networking"`
	Etcd                 struct {
		Local component `json:"local"`
	} `json:"etcd"`
	DNS               component `json:"dns"`
	Proxy             component `json:"proxy,omitzero"`
	APIServer         component `json:"apiServer"`
	ControllerManager component `json:"controllerManager,omitzero"`
	Scheduler         component `json:"scheduler,omitzero"`
}

type networking struct {
	DNSDomain     string `json:"dnsDomain"`
	PodSubnet     string `json:"podSubnet"`
	ServiceSubnet string `json:"serviceSubnet"`
}

// component has the settings of a static pod or an add-on. Each of those takes only some of the fields.
type component struct {
	Disabled        bool     `json:"disabled,omitempty"`
	ImageRepository string   `json:"imageRepository,omitempty"`
	ImageTag        string   `json:"imageTag,omitempty"`
	ExtraArgs       []arg    `json:"extraArgs,omitempty"`
	ExtraVolumes    []volume `json:"extraVolumes,omitempty"`
	CertSANs        []string `json:"certSANs,omitempty"`
}

type volume struct {
	Name      string              `json:"name"`
	HostPath  string              `json:"hostPath"`
	MountPath string              `json:"mountPath"`
	PathType  corev1.HostPathType `json:"pathType"`
}

// arg is one flag of a component.
type arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type kubeletConfiguration struct {
	typeMeta
	CgroupDriver   string             `json:"cgroupDriver"`
	ResolvConf     string             `json:"resolvConf"`
	EvictionHard   evictionThresholds `json:"evictionHard"`
	SystemReserved reservations       `json:"systemReserved,omitzero"`
	PodPidsLimit   int64              `json:"podPidsLimit,omitempty"`
	Authentication struct {
		X509 struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication,omitzero"`
	NodeLeaseDurationSeconds int      `json:"nodeLeaseDurationSeconds,omitempty"`
	RuntimeRequestTimeout    string   `json:"runtimeRequestTimeout,omitempty"`
	CgroupsPerQOS            *bool    `json:"cgroupsPerQOS,omitempty"`
	EnforceNodeAllocatable   []string `json:"enforceNodeAllocatable,omitempty"`
	FailSwapOn               *bool    `json:"failSwapOn,omitempty"`
}

// evictionThresholds has each of the kubelet's signals, because one that is left out is turned off.
type evictionThresholds struct {
	Memory      string `json:"memory.available"`
	Space       string `json:"nodefs.available"`
	Inodes      string `json:"nodefs.inodesFree"`
	ImageSpace  string `json:"imagefs.available"`
	ImageInodes string `json:"imagefs.inodesFree"`
}

type reservations struct {
	CPU    string `json:"cpu"`
	Memory string `json:"memory"`
	Disk   string `json:"ephemeral-storage"`
	PIDs   string `json:"pid"`
}

type kubeProxyConfiguration struct {
	typeMeta
	NodePortAddresses []string   `json:"nodePortAddresses,omitempty"`
	Conntrack         *conntrack `json:"conntrack,omitempty"`
}

type conntrack struct {
	MaxPerCore int `json:"maxPerCore"`
}

// podPatch is a strategic merge patch of a pod. Kubernetes' own types would add empty fields to it.
type podPatch struct {
	Spec struct {
		Containers []containerPatch `json:"containers"`
	} `json:"spec"`
}

type deploymentPatch struct {
	Spec struct {
		Replicas int      `json:"replicas"`
		Template podPatch `json:"template"`
	} `json:"spec"`
}

type containerPatch struct {
	Name      string    `json:"name"`
	Liveness  probe     `json:"livenessProbe,omitzero"`
	Readiness probe     `json:"readinessProbe,omitzero"`
	Resources resources `json:"resources,omitzero"`
	Env       []arg     `json:"env,omitempty"`
}

type probe struct {
	PeriodSeconds    int `json:"periodSeconds"`
	TimeoutSeconds   int `json:"timeoutSeconds"`
	FailureThreshold int `json:"failureThreshold,omitempty"`
}

type resources struct {
	Requests map[string]string `json:"requests"`
}
