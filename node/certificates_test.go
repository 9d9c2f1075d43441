//go:build linux

package node

import (
	"crypto/x509"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
)

// awaitServingCertificate waits until a monitor that trusts the cluster's CA would trust the kubelet at an address.
func (b *box) awaitServingCertificate(address string) {
	b.t.Helper()
	roots := x509.NewCertPool()
	require.True(b.t, roots.AppendCertsFromPEM([]byte(b.ReadFile(state.CACert))))
	b.await("a serving certificate for "+address, func() bool {
		cert, err := keys.Certificate([]byte(b.ReadFile(state.ServingCert)))
		require.NoError(b.t, err)
		_, err = cert.Verify(x509.VerifyOptions{Roots: roots, DNSName: address})
		return err == nil
	})
}

func TestTheClustersCASignsAndRenewsEachKubeletsServingCertificate(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, worker := site.controlPlane(1), site.worker(2)
		worker.awaitReady()
		first.awaitServingCertificate("192.0.2.11")
		worker.awaitServingCertificate("192.0.2.12")

		first.shutDown()
		worker.shutDown()
		time.Sleep(250 * day)
		first.switchOn()
		worker.switchOn()
		worker.await("a renewal", func() bool {
			return time.Until(controlplane.Expiries(state.Root(worker.Root))["kubelet-serving"]) > 360*day
		})
	})
}

func TestTheServingCertificateFollowsANewAddress(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.awaitServingCertificate("192.0.2.10")
		b.Network.Lease("192.0.2.20/24")
		b.awaitServingCertificate("192.0.2.20")
	})
}

func TestAServingCertificateThatNobodySignsIsAProblem(t *testing.T) {
	story(t, func(t *testing.T) {
		b := install(t, nodetest.Options{})
		b.Cluster.API.Fail(func(r *http.Request) error {
			if strings.HasSuffix(r.URL.Path, "/approval") {
				return errors.New("a webhook is down")
			}
			return nil
		})
		b.switchOn()
		b.awaitProblem("the kubelet lacks a good serving certificate from the cluster's CA: no control plane has signed")
		b.Cluster.API.Fail(nil)
		b.awaitServingCertificate("192.0.2.10")
		b.awaitReady()
	})
}

func TestAClusterThatWasFormedUnderAFastClockHasValidCertificates(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		certificates := pki.Certificates(state.Root(b.Root))
		require.Greater(t, len(certificates), 12)
		for _, cert := range certificates {
			if cert.File != state.ServingCert { // It is replaced, and nothing of the node's own verifies it.
				assert.Less(t, cert.NotBefore, time.Now().Add(-8*time.Hour), cert.Name())
			}
			if !cert.IsCA {
				assert.WithinDuration(t, time.Now().Add(keys.Year), cert.NotAfter, time.Hour, cert.Name())
			}
		}
	})
}

func TestAClockThatGoesBackBringsNewPodsAndANewKubeletForNewTokens(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.SetClockBack(30 * time.Second)
		time.Sleep(5 * time.Minute)
		require.EqualValues(t, 1, b.agents.Load())

		b.Take()
		b.SetClockBack(8 * time.Hour)
		b.await("the next agent", func() bool { return b.agents.Load() == 2 })
		b.awaitReady()
		assert.Equal(t, status.ClockWentBack, b.status().Actions[0].Reason)
		assert.Contains(t, b.status().Actions[0].Message, "8h0m0s")
		assert.Equal(t, []string{"stop kubelet", "look for future pods", "start kubelet"},
			b.Take("stop kubelet", "look for future", "start kubelet"))
	})
}

func TestAControlPlaneReplacesAKubeletCertificateFromTheFuture(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.WriteFile(state.KubeletCert, b.certificateFromTheFuture("box"))
		b.awaitSaid("Repaired " + state.KubeletCert)
		b.awaitReady()
	})
}

func TestAWorkerJoinsAgainIfAFastClockHasSignedItsCertificate(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, worker := site.controlPlane(1), site.worker(2)
		worker.awaitReady()
		worker.WriteFile(state.KubeletCert, first.certificateFromTheFuture("node-2"))
		worker.awaitSaid("so the node joins its cluster again")
		worker.awaitReady()
	})
}

func (b *box) certificateFromTheFuture(node string) string {
	set := keys.Set{"ca.crt": []byte(b.ReadFile(state.CACert)), "ca.key": []byte(b.ReadFile(state.PKIDir + "/ca.key"))}
	cert, key, err := set.Sign(keys.Node(node), keys.Year)
	require.NoError(b.t, err)
	cert, err = set.Renew(cert, time.Now(), func(c *x509.Certificate) { c.NotBefore = time.Now().Add(8 * time.Hour) })
	require.NoError(b.t, err)
	return string(cert) + string(key)
}

func TestAWorkerKeepsAnEarlyCertificateIfItsTokenIsGone(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, worker := site.controlPlane(1), site.worker(2)
		worker.awaitReady()
		secrets := first.Cluster.API.Client().Secrets("kube-system")
		require.NoError(t, secrets.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		worker.WriteFile(state.KubeletCert, first.certificateFromTheFuture("node-2"))
		worker.awaitProblem("the node can't join again: spec.bootstrapToken")
		assert.FileExists(t, worker.Path(state.KubeletCert))
	})
}
