package kubeadm_test

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

func TestABootAfterYearsRenewsEveryCertificate(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		client, err := n.cluster().API().As("agent")
		require.NoError(t, err)
		n.PowerOff()
		time.Sleep(3 * keys.Year)
		n.SetBootID("later")
		assert.Equal(t, "later", n.booted().object().Status.NodeInfo.BootID)
		for _, cert := range pki.Certificates(n.Root) {
			assert.True(t, cert.File == state.ServingCert || time.Until(cert.NotAfter) > 360*day, cert.Name())
		}
		_, err = client.Get(t.Context(), "/readyz")
		assert.NoError(t, err, "a credential in memory lasts as long as the CA")
	})
}

func TestARenewalRestartsOnlyThePodsThatDoNotReload(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		time.Sleep(250 * day)
		var stops []string
		n.Fail(func(call string) error {
			stops = append(stops, call)
			return nil
		})
		names, err := n.cluster().RenewCertificates(t.Context(), time.Now())
		require.NoError(t, err)
		assert.Subset(t, names, []string{"admin.conf", "apiserver.crt", "etcd/peer.crt"})
		assert.Equal(t, []string{"stop kube-controller-manager", "stop kube-scheduler"}, stops)
	})
}

func TestARenewalThatFailsDoesNotHoldBackTheOthers(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		time.Sleep(250 * day)
		require.NoError(t, n.Root.Remove(state.PKIDir+"/etcd/ca.key"))
		names, err := n.cluster().RenewCertificates(t.Context(), time.Now())
		assert.ErrorContains(t, err, "renewing etcd/peer.crt")
		assert.Contains(t, names, "front-proxy-client.crt")

		n.booted()
		for _, cert := range pki.Certificates(n.Root) {
			assert.True(t, strings.HasPrefix(cert.Name(), "kubelet") || time.Until(cert.NotAfter) > 360*day, cert.Name())
		}
	})
}

func TestAWorkerWhoseCertificateHasExpiredJoinsAgainWithAValidToken(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		w := a.invite(2, v1alpha1.RoleWorker).booted()
		w.PowerOff()
		time.Sleep(2 * keys.Year)
		a.booted()
		require.ErrorContains(t, w.boot(), "spec.bootstrapToken: it has expired")

		const fresh = "ghijkl.0123456789abcdef"
		a.spec.BootstrapToken, w.spec.BootstrapToken = fresh, fresh
		a.booted()
		w.SetBootID("later")
		assert.Equal(t, "later", w.booted().object().Status.NodeInfo.BootID)
	})
}

func TestANodeBootsWithEveryFileHalfWritten(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		whole, err := n.Root.ReadFiles(append([]string{state.Kubeconfigs, state.Manifest("*")}, state.PKIFiles...)...)
		require.NoError(t, err)
		n.PowerOff()
		for name, data := range whole {
			n.write(name, string(data[:len(data)/2]))
		}
		n.write(state.KubeletCert, "")
		n.write(state.ServingCert, "")
		n.SetBootID("later")

		assert.Equal(t, "later", n.booted().object().Status.NodeInfo.BootID)
		for name, data := range whole {
			assert.Equal(t, string(data), n.read(name))
		}
		assert.NotEmpty(t, n.read(state.ServingCert), "the kubelet has made another")
	})
}

func TestEachKindOfNodeHasACredentialInItsOwnName(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		unformed := blank(t, a.network, 3)
		unformed.spec.ClusterKeys = newKeys(t)
		for _, n := range []*node{a, a.invite(2, v1alpha1.RoleWorker).booted(), unformed} {
			ca, own, err := pki.NodeCredential(n.Root, n.spec.ClusterKeys, n.spec.NodeName)
			require.NoError(t, err)
			assert.Equal(t, "system:node:"+n.spec.NodeName, own.Leaf.Subject.CommonName)
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(ca)
			_, err = own.Leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: own.Leaf.ExtKeyUsage})
			assert.NoError(t, err)
		}
	})
}
