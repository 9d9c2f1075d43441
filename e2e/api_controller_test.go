//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/election"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/upgrade/rollout"
)

// apiStandalone is ctl controller, with the service account that ctl create controller gives it.
type apiStandalone struct {
	*exec.Cmd
	url   string
	roots *x509.CertPool
}

func (c *apiCluster) startStandalone(t *testing.T) apiStandalone {
	manifests, err := command.Run(t.Context(), qemutest.Ctl(t), "create", "controller")
	require.NoError(t, err)
	_, err = c.admin.kubectl(t, string(manifests), "apply", "-f", "-")
	require.NoError(t, err)
	config := &rest.Config{Host: "https://" + c.address,
		BearerToken: strings.TrimSpace(c.admin.mustKubectl(t, "create", "token", "-n", "kube-system", "control-agent"))}
	config.CAData, err = os.ReadFile(c.file("ca.crt"))
	require.NoError(t, err)
	require.NoError(t, clientcmd.WriteToFile(pki.Kubeconfig("test", config), c.file("control-agent.conf")))

	address := apiFreeAddresses(t, 1)[0]
	s := apiStandalone{url: "https://" + address,
		Cmd: exec.Command(qemutest.Ctl(t), "controller", "--kubeconfig", c.file("control-agent.conf"),
			"--listen", address, "--tls-cert-file", c.file("server.crt"), "--tls-private-key-file", c.file("server.key"))}
	s.roots, err = cert.NewPool(c.file("ca.crt"))
	require.NoError(t, err)
	s.Env = []string{"NODE_NAME=cp-9"}
	require.NoError(t, s.Start())
	t.Cleanup(func() { assert.NoError(t, s.stop()) })
	s.await(t, "/readyz", "ok")
	return s
}

func (s apiStandalone) stop() error {
	if s.ProcessState != nil {
		return nil
	}
	return errors.Join(s.Process.Signal(syscall.SIGTERM), s.Wait())
}

// await returns a page once it has some words.
func (s apiStandalone) await(t *testing.T, path, words string) (page string) {
	t.Helper()
	client := http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: s.roots}, DisableKeepAlives: true},
	}
	apiWait(t, func(context.Context) error {
		response, err := client.Get(s.url + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if page = string(body); err == nil && (response.StatusCode != http.StatusOK || !strings.Contains(page, words)) {
			err = fmt.Errorf("%s: %s", response.Status, page)
		}
		return err
	})
	return page
}

func TestAPIStandaloneController(t *testing.T) {
	c := apiStart(t)
	holder := []string{"get", "lease", "-n", "kube-system", rollout.Lease, "-o", "jsonpath={.spec.holderIdentity}"}
	stopBuiltIn := c.startController()
	c.awaitOutput(t, "built-in", holder...)
	s := c.startStandalone(t)

	t.Run("it serves over TLS while the built-in one leads", func(t *testing.T) {
		s.await(t, "/healthz", "ok")
		assert.Regexp(t, `^{"ok":true,"service":"monok8s-controller","namespace":"kube-system",`+
			`"nodeName":"cp-9","uptimeSec":\d+}\n$`, s.await(t, "/status", ""))
		s.await(t, "/metrics", "\nmonok8s_controller_leader 0")
	})

	t.Run("it finishes what the built-in one began, and does nothing twice", func(t *testing.T) {
		n, other := c.readyNode(t, "w0"), c.readyNode(t, "w1")
		c.upgrade(t, "shared", apiTo("stable"))
		n.report("shared", v1alpha1.ProgressStaged, "")
		n.report("shared", v1alpha1.ProgressRebooting, "")
		c.await(t, "shared", v1alpha1.UpgradeRollingOut, "w0 is rebooting")
		stopBuiltIn()
		n.commit("shared")
		other.hop("shared")
		c.await(t, "shared", v1alpha1.UpgradeCompleted, "2 of 2")
		s.await(t, "/metrics", `monok8s_controller_upgrades{phase="Completed"} 1`)
		c.awaitOutput(t, "1 1", "get", "events", "--field-selector=reason=TurnGiven", "-o", "jsonpath={.items[*].count}")
	})

	t.Run("its account can't order an upgrade, or read a secret", func(t *testing.T) {
		const ask = "auth can-i --as=system:serviceaccount:kube-system:control-agent "
		assert.Equal(t, "yes\n", c.admin.mustKubectl(t, strings.Fields(ask+"list osupgrades")...))
		for _, right := range []string{
			"create osupgrades", "patch osupgrades", "get secrets", "delete pods", "update leases/other -n kube-system",
		} {
			out, err := c.admin.kubectl(t, "", strings.Fields(ask+right)...)
			// kubectl also says no to a misspelt verb or resource, but then adds a warning.
			assert.EqualError(t, err, "kubectl: exit status 1", right)
			assert.Equal(t, "no\n", out, right)
		}
	})

	t.Run("it leaves the Lease to a newer one, and takes it back when that has gone", func(t *testing.T) {
		newer := election.Candidate{
			Leases: c.admin.Leases(metav1.NamespaceSystem), Lease: rollout.Lease, Name: "newer", Duration: 30 * time.Second,
			Rank: func() int { return v1alpha1.SchemaRevision + 1 },
		}
		stop := apiBackground(func(ctx context.Context) {
			assert.NoError(t, newer.Run(ctx, func(ctx context.Context) error { <-ctx.Done(); return nil }))
		})
		defer stop()
		c.awaitOutput(t, "newer", holder...)
		s.await(t, "/metrics", "\nmonok8s_controller_leader 0")
		stop()
		s.await(t, "/metrics", "\nmonok8s_controller_leader 1")
		require.NoError(t, s.stop())
		c.awaitOutput(t, "", holder...)
	})
}
