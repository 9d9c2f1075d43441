// Package users gives people named credentials for a cluster, and takes them back.
//
// Kubernetes can't revoke a certificate. So each credential has a group of its own, and has rights only while a binding
// names that group. Each node also keeps a copy of the list, against which it checks `ctl --node`.
package users

import (
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm/keys"
)

// Format is the version of a List.
const Format = 1

// Shared is the name under which `ctl create cluster`, `ctl kubeconfig` and kubeadm give out credentials.
const Shared = "kubernetes-admin"

// Step is the agent's step that follows the list.
const Step = "FollowUsers"

const groupPrefix, kubeletClient = "monok8s:user:", "kube-apiserver-kubelet-client"

// sharedGroups are the groups that kubeadm and Kubernetes make cluster admins.
var sharedGroups = []string{keys.Admin.Organization[0], keys.Agent.Organization[0]}

// InCluster is the list that counts.
var InCluster = kube.Record[List]{Name: "monok8s-users", Format: Format}

// Role says what a user may do.
type Role string

// The roles.
const (
	Admin Role = "admin"
	View  Role = "view"
)

// Credential is one certificate. A user gets another to renew it.
type Credential struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Role    Role      `json:"role"`
	Expires time.Time `json:"expires"`
	Revoked bool      `json:"revoked,omitempty"`
}

func (c Credential) group() string { return groupPrefix + c.ID }

// List has every credential that a cluster has given out. None is ever removed, so that copies can be merged.
type List struct {
	Format      int          `json:"format"`
	Credentials []Credential `json:"credentials"`
	// Retired is set once the Shared credentials are revoked.
	Retired bool `json:"retired,omitempty"`
}

// Merge adds what another copy knows. So neither a restore of etcd nor a deleted ConfigMap takes back a revocation.
func (l List) Merge(other List) List {
	merged := List{Format: Format, Credentials: slices.Clone(l.Credentials), Retired: l.Retired || other.Retired}
	for _, c := range other.Credentials {
		if i := slices.IndexFunc(merged.Credentials, func(own Credential) bool { return own.ID == c.ID }); i < 0 {
			merged.Credentials = append(merged.Credentials, c)
		} else if c.Revoked {
			merged.Credentials[i].Revoked = true
		}
	}
	return merged
}

// IsEmpty reports whether the cluster has never had a named user.
func (l List) IsEmpty() bool { return len(l.Credentials) == 0 && !l.Retired }

// RoleOf returns the role of a certificate that the cluster's CA has signed, or why it has none.
func (l List) RoleOf(subject pkix.Name) (Role, error) {
	for _, c := range l.Credentials {
		if !slices.Contains(subject.Organization, c.group()) {
			continue
		} else if c.Revoked {
			return "", fmt.Errorf("the credential of %s is revoked", c.Name)
		}
		return c.Role, nil
	}
	name := text.Printable(subject.CommonName)
	switch inGroup := func(group string) bool { return slices.Contains(sharedGroups, group) }; {
	case !slices.ContainsFunc(subject.Organization, inGroup):
		return "", fmt.Errorf("%s is not in the group %s, and is no user that this node has heard of",
			name, strings.Join(sharedGroups, " or "))
	case l.Retired && subject.CommonName != keys.Agent.CommonName: // Only the CA's key can make that one.
		return "", fmt.Errorf("the shared credentials, such as that of %s, are retired; use one from `ctl user add`", name)
	}
	return Admin, nil
}

// LastAdminExpires returns the time until which some named admin has a credential, or zero.
func (l List) LastAdminExpires() (last time.Time) {
	for _, c := range l.Credentials {
		if c.Role == Admin && !c.Revoked && c.Expires.After(last) {
			last = c.Expires
		}
	}
	return last
}

// Read returns a node's copy. If that is damaged, the list admits nobody but the owner of the CA's key.
func Read(path string) (l List, err error) {
	if err = jsonfile.Read(path, Format, &l); err != nil {
		l.Retired = true
	}
	return l, err
}
