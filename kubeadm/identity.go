package kubeadm

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/internal/paths"
)

// record is the journal of forming the cluster.
type record struct {
	Identity *Identity `json:"identity,omitempty"`
	// Done names the phases whose work is on the disk.
	Done []string `json:"done,omitempty"`
	// Restores counts those of etcd. Restored is set from one by hand until upgrades are paused.
	Restores int  `json:"restores,omitempty"`
	Restored bool `json:"restored,omitempty"`
}

// etcdHasData allows for a journal that has only kubeadm's own phases.
func (r record) etcdHasData() bool {
	return slices.Contains(r.Done, etcdStarted) || slices.Contains(r.Done, "upload-config")
}

// journalWriter is held for each change. Only the agent makes any.
var journalWriter sync.Mutex

func (c Cluster) updateJournal(change func(*record)) error {
	journalWriter.Lock()
	defer journalWriter.Unlock()
	r, err := journalAt(c.Root).Load()
	if err != nil {
		return err
	}
	change(&r)
	return journalAt(c.Root).Save(r)
}

func journalAt(root string) journal.File[record] {
	return journal.File[record]{Path: filepath.Join(root, paths.Journals, "kubeadm")}
}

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
}

func identityOf(spec v1alpha1.MonoKSConfigSpec) *Identity {
	return &Identity{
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
// begun to form a cluster.
func ReadIdentity(root string) (*Identity, error) {
	r, err := journalAt(root).Load()
	return r.Identity, err
}

// Admit returns an error for each setting of spec that the cluster can't follow.
func (id Identity) Admit(spec v1alpha1.MonoKSConfigSpec) error {
	next := identityOf(spec)
	var errs []error
	fixed := func(field, was, now string) {
		if was != now {
			errs = append(errs, fmt.Errorf("spec.%s: can't change from %q to %q once the cluster is formed; "+
				"change it back, or install the node afresh", field, was, now))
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
	fixed("apiServerEndpoint", id.Endpoint, next.Endpoint)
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
