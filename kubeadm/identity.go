package kubeadm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
)

// Identity is the settings that went into the cluster's certificates and
// objects when it was formed.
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
	// Patch is a hash of the config's kubeadmPatch.
	Patch string `json:"patch,omitempty"`
	// Joined is what the cluster had when this node joined it. It wins over the node's own.
	Joined *Settings `json:"joined,omitempty"`

	// unfinished says that a mistake in the patch may be what holds the node up.
	unfinished bool
}

// Complete returns spec with what the node is known by, and with its cluster's settings.
func (id Identity) Complete(spec v1alpha1.MonoKSConfigSpec) v1alpha1.MonoKSConfigSpec {
	spec.NodeName, spec.APIServerAdvertiseAddress = id.NodeName, id.Address
	if s := id.Joined; s != nil {
		spec.ClusterName, spec.ClusterDomain, spec.SubjectAltNames = s.ClusterName, s.Networking.DNSDomain, s.APIServer.CertSANs
		spec.PodSubnet, spec.PodSubnetIPv6, _ = strings.Cut(s.Networking.PodSubnet, ",")
		spec.ServiceSubnet, spec.ServiceSubnetIPv6, _ = strings.Cut(s.Networking.ServiceSubnet, ",")
	}
	return spec
}

// mayMoveTo admits any endpoint for a worker. A control plane takes a virtual IP if its cluster had no endpoint.
func (id Identity) mayMoveTo(spec v1alpha1.MonoKSConfigSpec) bool {
	had := id.Endpoint
	if id.Joined != nil {
		had = id.Joined.ControlPlaneEndpoint
	}
	return id.Role == v1alpha1.RoleWorker || had == "" && spec.VirtualIP != "" && WithPort(spec.APIServerEndpoint) == WithPort(spec.VirtualIP)
}

func identityOf(spec v1alpha1.MonoKSConfigSpec) *Identity {
	patch := ""
	if spec.KubeadmPatch != "" {
		patch = fmt.Sprintf("%.6x", sha256.Sum256([]byte(spec.KubeadmPatch)))
	}
	return &Identity{
		Patch:             patch,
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
	}
}

// ReadIdentity returns the identity of the node under root, or nil if it hasn't
// begun to form or join a cluster.
func ReadIdentity(root string) (*Identity, error) {
	r, err := journalAt(root).Load()
	if r.Identity != nil {
		r.Identity.unfinished = !slices.Contains(r.Done, kubeletFinalized)
	}
	return r.Identity, err
}

// TakePatch has the phases that a corrected kubeadmPatch can mend run again. Certificates stay as they are.
func (c Cluster) TakePatch() error {
	id, err := ReadIdentity(c.Root)
	patch := identityOf(c.Spec).Patch
	if id == nil || !id.unfinished || id.Patch == patch {
		return err
	}
	names := []string{"control-plane", kubeletPhase.name, "upload-config", "addon"}
	if id.Joined == nil {
		names = append(names, etcdPhase.name)
	}
	if err := c.forget(names...); err != nil {
		return err
	}
	return c.updateJournal(func(r *record) { r.Identity.Patch = patch })
}

// Admit returns an error for each setting of spec that the cluster can't follow.
func (id Identity) Admit(spec v1alpha1.MonoKSConfigSpec) error {
	next := identityOf(spec)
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
		errs = append(errs, errors.New("spec.network.managementIPv6CIDR: the cluster is dual-stack, so the node must keep an IPv6 address"))
	}
	fixed("disableKubeProxy", strconv.FormatBool(id.NoKubeProxy), strconv.FormatBool(next.NoKubeProxy))
	if id.Patch != next.Patch && !id.unfinished {
		errs = append(errs, errors.New("spec.kubeadmPatch: can't change once the cluster is formed; change it back, or erase the node with `ctl reset`"))
	}
	if !id.mayMoveTo(spec) {
		fixed("apiServerEndpoint", id.Endpoint, next.Endpoint)
	}
	fixed("subjectAltNames", strings.Join(id.SubjectAltNames, ","), strings.Join(next.SubjectAltNames, ","))
	fixed("kubeProxyNodePortAddresses", strings.Join(id.NodePortAddresses, ","), strings.Join(next.NodePortAddresses, ","))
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
