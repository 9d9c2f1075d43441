package v1alpha1

// AddonsSpec turns the built-in services on or off for the whole cluster. Only a
// control plane's config counts, and the latest change wins. A service that no
// config names is on, unless the cluster was formed by a release without it.
type AddonsSpec struct {
	// LocalStorage provides the StorageClass local, whose volumes are folders on a node.
	// +optional
	LocalStorage *bool `json:"localStorage,omitempty"`

	// LocalStoragePath is the folder for this node's new volumes, such as the mount
	// point of an extra disk. It also counts on a worker. The default is on the data partition.
	// +optional
	LocalStoragePath string `json:"localStoragePath,omitempty"`

	// LoadBalancer gives addresses to Services of that type.
	// +optional
	LoadBalancer *bool `json:"loadBalancer,omitempty"`

	// LoadBalancerPool has free addresses in the nodes' subnet, each an address, a
	// range FIRST-LAST or a subnet. Without it, Services share the nodes' own addresses.
	// +optional
	// +listType=atomic
	LoadBalancerPool []string `json:"loadBalancerPool,omitempty"`

	// NetworkPolicy enforces the objects of that kind on the built-in pod network.
	// +optional
	NetworkPolicy *bool `json:"networkPolicy,omitempty"`

	// Metrics serves metrics.k8s.io, for kubectl top and autoscalers.
	// +optional
	Metrics *bool `json:"metrics,omitempty"`
}
