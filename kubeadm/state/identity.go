package state

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/kubeadm/patch"
)

// Identity holds the settings that went into the cluster's certificates and objects. Admit says which can change.
type Identity struct {
	NodeName          string               `json:"nodeName"`
	Address           string               `json:"address"`
	Role              v1alpha1.ClusterRole `json:"role"`
	ClusterName       string               `json:"clusterName"`
	ClusterDomain     string               `json:"clusterDomain"`
	PodSubnet         string               `json:"podSubnet"`
	ServiceSubnet     string               `json:"serviceSubnet"`
	Endpoint          string               `json:"endpoint,omitempty"`
	SubjectAltNames   []string             `json:"subjectAltNames,omitempty"`
	NodePortAddresses []string             `json:"nodePortAddresses,omitempty"`
	OwnCNI            bool                 `json:"ownCNI,omitempty"`
	Schedulable       bool                 `json:"schedulable,omitempty"`
	SlowHardware      bool                 `json:"slowHardware,omitempty"`
	SharedKernel      bool                 `json:"sharedKernel,omitempty"`
	PodSubnetIPv6     string               `json:"podSubnetIPv6,omitempty"`
	ServiceSubnetIPv6 string               `json:"serviceSubnetIPv6,omitempty"`
	NoKubeProxy       bool                 `json:"noKubeProxy,omitempty"`
	// WithAddons is set if the release that wrote the identity had the built-in services.
	WithAddons bool `json:"withAddons,omitempty"`
	// Patch is a hash of the config's kubeadmPatch.
	Patch string `json:"patch,omitempty"`
	// Joined holds the cluster's settings from when this node joined. They win over the node's own.
	Joined *Settings `json:"joined,omitempty"`

	// unfinished is set until the last phase is done. Until then, a mistake in the patch can be corrected.
	unfinished bool
}

// Settings are the part of kubeadm's ClusterConfiguration that a joining node must share.
type Settings struct {
	ClusterName          string `json:"clusterName"`
	ControlPlaneEndpoint string `json:"controlPlaneEndpoint,omitempty"`
	Networking           struct {
		DNSDomain     string `json:"dnsDomain"`
		PodSubnet     string `json:"podSubnet"`
		ServiceSubnet string `json:"serviceSubnet"`
	} `json:"networking"`
	APIServer struct {
		CertSANs []string `json:"certSANs,omitempty"`
	} `json:"apiServer,omitzero"`
}

// WithPort adds the API server's port to an endpoint that has no port.
func WithPort(endpoint string) string {
	if _, _, err := net.SplitHostPort(endpoint); err != nil {
		return net.JoinHostPort(endpoint, "6443")
	}
	return endpoint
}

// Complete returns spec with the node's name and address, and with the settings of the cluster that it joined.
func (id Identity) Complete(spec v1alpha1.MonoKSConfigSpec) v1alpha1.MonoKSConfigSpec {
	spec.NodeName, spec.APIServerAdvertiseAddress = id.NodeName, id.Address
	if s := id.Joined; s != nil {
		spec.ClusterName, spec.ClusterDomain = s.ClusterName, s.Networking.DNSDomain
		spec.SubjectAltNames = slices.Concat(id.clusterNames(), spec.SubjectAltNames)
		spec.PodSubnet, spec.PodSubnetIPv6, _ = strings.Cut(s.Networking.PodSubnet, ",")
		spec.ServiceSubnet, spec.ServiceSubnetIPv6, _ = strings.Cut(s.Networking.ServiceSubnet, ",")
	}
	return spec
}

// clusterNames returns the API server's further names that a node has from its cluster, and not from its own config.
func (id Identity) clusterNames() []string {
	if id.Joined == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(id.Joined.APIServer.CertSANs), func(name string) bool {
		return slices.Contains(id.SubjectAltNames, name)
	})
}

// SetChangeable records that the control plane now runs with the config's subjectAltNames and kubeadmPatch.
func (id *Identity) SetChangeable(given v1alpha1.MonoKSConfigSpec) {
	if id.Joined != nil {
		id.Joined.APIServer.CertSANs = slices.Concat(id.clusterNames(), given.SubjectAltNames)
	}
	id.SubjectAltNames, id.Patch = given.SubjectAltNames, HashOfPatch(given.KubeadmPatch)
}

// HashOfPatch returns the value of Identity.Patch for a kubeadmPatch.
func HashOfPatch(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text)))
}

// OnAnotherBox returns the identity for a blank node whose config has an endpoint. If the cluster's endpoint was the
// old node's own address, it becomes the config's, so that the node can move to its new address.
func (id Identity) OnAnotherBox(endpoint string) Identity {
	if strings.HasPrefix(WithPort(id.Endpoint), id.Address+":") {
		id.Endpoint = endpoint
	}
	return id
}

// mayChangeEndpoint is always true for a worker. A control plane may only give a virtual IP to a cluster that had no
// endpoint.
func (id Identity) mayChangeEndpoint(spec v1alpha1.MonoKSConfigSpec) bool {
	had := id.Endpoint
	if id.Joined != nil {
		had = id.Joined.ControlPlaneEndpoint
	}
	toVirtualIP := spec.VirtualIP != "" && WithPort(spec.APIServerEndpoint) == WithPort(spec.VirtualIP)
	return id.Role == v1alpha1.RoleWorker || had == "" && toVirtualIP
}

// IdentityOf returns the identity of a node that forms a cluster with spec.
func IdentityOf(spec v1alpha1.MonoKSConfigSpec) *Identity {
	return &Identity{
		Patch:             HashOfPatch(spec.KubeadmPatch),
		PodSubnetIPv6:     spec.PodSubnetIPv6,
		ServiceSubnetIPv6: spec.ServiceSubnetIPv6,
		NoKubeProxy:       spec.DisableKubeProxy,
		NodeName:          spec.NodeName,
		Address:           spec.APIServerAdvertiseAddress,
		Role:              spec.ClusterRole,
		ClusterName:       spec.ClusterName,
		ClusterDomain:     spec.ClusterDomain,
		PodSubnet:         spec.PodSubnet,
		ServiceSubnet:     spec.ServiceSubnet,
		Endpoint:          spec.APIServerEndpoint,
		SubjectAltNames:   spec.SubjectAltNames,
		NodePortAddresses: spec.KubeProxyNodePortAddresses,
		OwnCNI:            spec.CNIPlugin == v1alpha1.CNINone,
		Schedulable:       *spec.AllowSchedulingOnControlPlane,
		SlowHardware:      spec.SlowHardware,
		SharedKernel:      spec.SharedKernel,
		WithAddons:        true,
	}
}

// Admit returns an error for each setting of spec that the cluster can't follow. patchInForce is the kubeadmPatch of
// the config that spec replaces.
func (id Identity) Admit(spec v1alpha1.MonoKSConfigSpec, patchInForce string) error {
	next := IdentityOf(spec)
	var errs []error
	fixed := func(field, was, now string) {
		if was != now {
			errs = append(errs, fmt.Errorf("spec.%s: can't change from %q to %q once the cluster is formed; "+
				"change it back, or erase the node with `ctl reset`", field, was, now))
		}
	}
	if next.NodeName != "" {
		fixed("nodeName", id.NodeName, next.NodeName)
	}
	if next.Address != "" {
		fixed("apiServerAdvertiseAddress", id.Address, next.Address)
	}
	if static, err := netip.ParsePrefix(spec.Network.ManagementCIDR); err == nil && next.Address == "" {
		fixed("network.managementCIDR", id.Address, static.Addr().String())
	}
	fixed("clusterRole", string(id.Role), string(next.Role))
	fixed("clusterName", id.ClusterName, next.ClusterName)
	fixed("clusterDomain", id.ClusterDomain, next.ClusterDomain)
	fixed("podSubnet", id.PodSubnet, next.PodSubnet)
	fixed("serviceSubnet", id.ServiceSubnet, next.ServiceSubnet)
	fixed("podSubnetIPv6", id.PodSubnetIPv6, next.PodSubnetIPv6)
	fixed("serviceSubnetIPv6", id.ServiceSubnetIPv6, next.ServiceSubnetIPv6)
	if id.Complete(spec).PodSubnetIPv6 != "" && spec.Network.ManagementIPv6CIDR == "" {
		errs = append(errs, errors.New("spec.network.managementIPv6CIDR: "+
			"the cluster is dual-stack, so the node must keep an IPv6 address"))
	}
	fixed("disableKubeProxy", strconv.FormatBool(id.NoKubeProxy), strconv.FormatBool(next.NoKubeProxy))
	was, _ := patch.Fixed(patchInForce)      // It was valid when it was put in force.
	now, _ := patch.Fixed(spec.KubeadmPatch) // The config's own check reports an error.
	if id.Patch != next.Patch && was != now && !id.unfinished {
		errs = append(errs, fmt.Errorf("spec.kubeadmPatch: once the cluster is formed, only these can change in its "+
			"ClusterConfiguration: %s; change the rest back", strings.Join(patch.Changeable, ", ")))
	}
	if !id.mayChangeEndpoint(spec) {
		fixed("apiServerEndpoint", id.Endpoint, next.Endpoint)
	}
	fixed("kubeProxyNodePortAddresses",
		strings.Join(id.NodePortAddresses, ","), strings.Join(next.NodePortAddresses, ","))
	fixed("cniPlugin", id.cniPlugin(), next.cniPlugin())
	fixed("allowSchedulingOnControlPlane", strconv.FormatBool(id.Schedulable), strconv.FormatBool(next.Schedulable))
	fixed("slowHardware", strconv.FormatBool(id.SlowHardware), strconv.FormatBool(next.SlowHardware))
	fixed("sharedKernel", strconv.FormatBool(id.SharedKernel), strconv.FormatBool(next.SharedKernel))
	return errors.Join(errs...)
}

func (id Identity) cniPlugin() string {
	if id.OwnCNI {
		return string(v1alpha1.CNINone)
	}
	return string(v1alpha1.CNIDefault)
}
