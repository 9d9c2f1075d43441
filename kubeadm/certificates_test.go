package kubeadm

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

const apiServerCert, apiServerKey = state.PKIDir + "/apiserver.crt", state.PKIDir + "/apiserver.key"

// withCertificates returns a node with a cluster's CAs, and an API server certificate for its address.
func withCertificates(t *testing.T) Cluster {
	c, _ := formed(t)
	set, err := keys.New()
	require.NoError(t, err)
	c.Spec.ClusterKeys = set.Text()
	require.NoError(t, pki.WriteClusterKeys(c.Root, c.Spec.ClusterKeys))
	cert, key, err := set.Sign(keys.Admin, keys.Year)
	require.NoError(t, err)
	cert, err = set.Renew(cert, time.Now(), func(c *x509.Certificate) {
		c.IPAddresses = []net.IP{{10, 96, 0, 1}, {192, 0, 2, 10}}
	})
	require.NoError(t, err)
	require.NoError(t, c.Root.WriteFiles(state.FileSet{apiServerCert: cert, apiServerKey: key}))
	require.NoError(t, c.journal().Update(func(r *state.Record) { r.Identity = state.IdentityOf(c.Spec) }))
	return c
}

func apiServerCertificate(t *testing.T, c Cluster) *x509.Certificate {
	pair, err := tls.LoadX509KeyPair(c.Root.Path(apiServerCert), c.Root.Path(apiServerKey))
	require.NoError(t, err)
	return pair.Leaf
}

func TestACertificateIsRenewedOnceWhenItIsDue(t *testing.T) {
	c := withCertificates(t)
	require.NoError(t, os.Symlink("nowhere", c.Root.Path("/etc/kubernetes/a.conf")))
	for _, then := range []struct{ days, renewed int }{{240, 0}, {250, 1}, {250, 0}, {1000, 1}, {0, 0}} {
		renewed, err := c.RenewCertificates(t.Context(), time.Now().AddDate(0, 0, then.days))
		require.NoError(t, err)
		assert.Len(t, renewed, then.renewed, "after %d days", then.days)
	}
	assert.Len(t, apiServerCertificate(t, c).IPAddresses, 2)
}

func TestAMoveThatIsCutShortByAnotherEndsAtTheLastAddress(t *testing.T) {
	c := withCertificates(t)
	manifest := func(address string) string {
		return podOf(state.APIServerPod, "v1.36.3") + "\n# " + address + ":6443 192.0.2.100"
	}
	put(t, c, state.Manifest(state.APIServerPod), manifest("192.0.2.10"))
	require.NoError(t, c.Upgrade().Begin())
	for _, address := range []string{"192.0.2.20", "192.0.2.10", "192.0.2.30"} {
		require.NoError(t, c.journal().ChangeAddress(address))
		c.Spec.APIServerAdvertiseAddress = address
		require.NoError(t, addressChange{c}.updateFiles(t.Context()))
		assert.Equal(t, manifest(address), content(t, c, state.Manifest(state.APIServerPod)))
		assert.Equal(t, "[10.96.0.1 "+address+"]", fmt.Sprint(apiServerCertificate(t, c).IPAddresses))
	}
	require.NoError(t, c.Upgrade().Undo(t.Context()))
	assert.Equal(t, manifest("192.0.2.30"), content(t, c, state.Manifest(state.APIServerPod)))

	require.NoError(t, c.Root.Journal().SetPeers([]string{"192.0.2.11"}))
	assert.ErrorContains(t, c.journal().ChangeAddress("192.0.2.40"),
		"etcd's other members, at 192.0.2.11, know only the old one")
}
