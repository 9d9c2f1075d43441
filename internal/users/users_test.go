package users

import (
	"crypto/x509/pkix"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/kubeadm/keys"
)

func golden(t *testing.T) List {
	l, err := Read("testdata/users-1.json")
	require.NoError(t, err)
	return l
}

func named(name, id string) pkix.Name {
	return pkix.Name{CommonName: name, Organization: []string{groupPrefix + id}}
}

func TestAListOfFormat1DecidesWhoIsAdmitted(t *testing.T) {
	superAdmin := pkix.Name{CommonName: "kubernetes-super-admin", Organization: []string{"system:masters"}}
	for _, c := range []struct {
		subject pkix.Name
		role    Role
		refusal string
	}{
		{named("owner", "one"), Admin, ""},
		{named("support", "two"), View, ""},
		{named("contractor", "three"), "", "is revoked"},
		{named("owner", "four"), "", "no user that this node has heard of"},
		{keys.Node("edge-1"), "", "is not in the group"},
		{keys.Admin, "", "are retired"},
		{superAdmin, "", "are retired"},
		{keys.Agent, Admin, ""},
	} {
		role, err := golden(t).RoleOf(c.subject)
		assert.Equal(t, c.role, role, c.subject)
		if c.refusal != "" {
			assert.ErrorContains(t, err, c.refusal)
		}
	}
	role, _ := List{}.RoleOf(keys.Admin)
	assert.Equal(t, Admin, role)
}

func TestADamagedListAdmitsNoSharedCredential(t *testing.T) {
	file := filepath.Join(t.TempDir(), "users.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"format": 1, "cred`), 0o644))
	l, err := Read(file)
	require.ErrorContains(t, err, "is damaged")
	_, err = l.RoleOf(keys.Admin)
	assert.Error(t, err)
}

func TestNoRevocationLeavesAClusterWithoutAnAdmin(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	revoke := func(l List, name string) error {
		_, err := l.revoke(name, now)
		return err
	}
	assert.ErrorContains(t, revoke(List{}, Shared), "without an admin")
	assert.ErrorContains(t, revoke(golden(t), "owner"), "without an admin")
	assert.ErrorContains(t, revoke(golden(t), "nobody"), `no user "nobody"`)
	assert.NoError(t, revoke(golden(t), "support"))
	shared := golden(t)
	shared.Retired = false
	assert.NoError(t, revoke(shared, "owner"))
}

func TestARequestIsChecked(t *testing.T) {
	for _, name := range []string{"josé", "a.b@example.com", strings.Repeat("店長", 32)} {
		assert.NoError(t, Request{name, View, time.Hour}.Check())
	}
	for _, name := range []string{"", "system:kube-scheduler", "a b", "a\n", "\x1b[2J", "-x", Shared, strings.Repeat("a", 65)} {
		assert.Error(t, Request{name, View, time.Hour}.Check(), name)
	}
	assert.ErrorContains(t, Request{"a", "root", time.Hour}.Check(), "--role")
	assert.ErrorContains(t, Request{"a", Admin, time.Minute}.Check(), "--ttl")
	assert.ErrorContains(t, Request{"a", Admin, MaxTTL + time.Hour}.Check(), "--ttl")
}
