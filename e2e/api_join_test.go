//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/provision"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

// formAsKubeadm leaves what a joining node looks for.
func (c *apiCluster) formAsKubeadm(t *testing.T) {
	info := &rest.Config{Host: "https://192.0.2.5:6443"}
	var err error
	info.CAData, err = os.ReadFile(c.file("ca.crt"))
	require.NoError(t, err)
	text, err := clientcmd.Write(pki.Kubeconfig("", info))
	require.NoError(t, err)
	c.admin.mustKubectl(t, "create", "configmap", "-n", "kube-public", "cluster-info",
		"--from-literal=kubeconfig="+string(text))
	c.admin.mustKubectl(t, "create", "configmap", "-n", "kube-system", "kubeadm-config",
		"--from-literal=ClusterConfiguration="+
			"{clusterName: home, kubernetesVersion: v1.36.3, "+
			"networking: {dnsDomain: home.test, podSubnet: 10.1.0.0/16, serviceSubnet: 10.2.0.0/16}}")
	for namespace, group := range map[string]string{
		"kube-public": "system:unauthenticated", "kube-system": "system:bootstrappers:kubeadm:default-node-token",
	} {
		c.admin.mustKubectl(t, "create", "role", "-n", namespace, "join", "--verb=get", "--resource=configmaps")
		c.admin.mustKubectl(t, "create", "rolebinding", "-n", namespace, "join", "--role=join", "--group="+group)
	}
}

func TestAPIJoining(t *testing.T) {
	c := apiStart(t)
	c.readyNode(t, "cp1")
	blank := func(text []byte) kubeadm.Cluster {
		loaded, err := config.Load(config.File{Name: "monok8s.yaml", Data: text})
		require.NoError(t, err)
		loaded.Spec.APIServerEndpoint = c.address // A config may not name loopback.
		return kubeadm.Cluster{Spec: loaded.Spec, Root: state.Root(t.TempDir()), Tools: kubeadm.SystemTools(),
			Release: manifest.Kubernetes{Version: version.MustParse("v1.36.3")}}
	}
	invite := func(ttl time.Duration) kubeadm.Cluster {
		text, err := provision.Invite(t.Context(), c.admin.Client, provision.Invitation{Role: v1alpha1.RoleWorker, TTL: ttl})
		require.NoError(t, err)
		return blank(text)
	}
	// A new token or role takes a moment to count.
	refused := func(t *testing.T, node kubeadm.Cluster, words string) {
		t.Helper()
		apiWait(t, func(ctx context.Context) error {
			if err := node.Join().Discover(ctx); !retry.IsPermanent(err) || !strings.Contains(err.Error(), words) {
				return fmt.Errorf("want a lasting refusal with %q, got %s", words, fmt.Sprint(err))
			}
			return nil
		})
	}

	t.Run("a node that comes before the cluster is formed waits", func(t *testing.T) {
		err := blank([]byte("spec: {clusterRole: worker, apiServerEndpoint: 192.0.2.5}")).Join().Discover(t.Context())
		assert.ErrorContains(t, err, "which is still being formed")
		assert.False(t, retry.IsPermanent(err))
	})
	c.formAsKubeadm(t)

	t.Run("an expired token and a wrong hash are named, and the right ones are enough", func(t *testing.T) {
		good, node := invite(time.Hour), invite(time.Nanosecond)
		refused(t, node, "spec.bootstrapToken: it has expired")
		node.Spec.BootstrapToken = good.Spec.BootstrapToken
		node.Spec.DiscoveryTokenCACertHash = "sha256:" + strings.Repeat("0", 64)
		refused(t, node, "spec.discoveryTokenCACertHash: the cluster at "+c.address+" has another CA")

		node.Spec = good.Spec
		apiWait(t, func(ctx context.Context) error { return errorText(node.Join().Discover(ctx)) })
		identity, err := node.Root.Journal().Identity()
		require.NoError(t, err)
		assert.Equal(t, "10.2.0.0/16", identity.Complete(node.Spec).ServiceSubnet, "the cluster's settings win")
		assert.NoError(t, identity.Admit(node.Spec, ""))
	})

	t.Run("a release past the cluster's, and another cluster's keys, are refused", func(t *testing.T) {
		node := invite(time.Hour)
		node.Release.Version = version.MustParse("v1.37.2")
		refused(t, node, "install a release of v1.36.3")
		other, err := keys.New()
		require.NoError(t, err)
		node.Spec.ClusterRole, node.Spec.ClusterKeys = v1alpha1.RoleControlPlane, other.Text()
		refused(t, node, "spec.clusterKeys: the cluster at "+c.address+" has another CA")
	})

	t.Run("a dead worker is removed, and a live one only by force", func(t *testing.T) {
		_, err := c.admin.kubectl(t, "{apiVersion: v1, kind: Node, metadata: {name: gone}}", "create", "-f", "-")
		require.NoError(t, err)
		_, err = provision.Remove(t.Context(), c.admin.Client, "gone", false)
		require.ErrorContains(t, err, "gone is Ready")
		c.admin.mustKubectl(t, "patch", "node", "gone", "--subresource=status", "-p",
			`{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`)
		removed, err := provision.Remove(t.Context(), c.admin.Client, "gone", false)
		require.NoError(t, err)
		assert.Equal(t, provision.Removed{Node: true}, removed)
		asNode := c.user("system:node:gone", "system:nodes")
		for uid, want := range map[types.UID]bool{"": true, "of-a-later-node": false} {
			marked, err := asNode.WasRemoved(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gone", UID: uid}})
			require.NoError(t, err)
			assert.Equal(t, want, marked, uid)
		}
		for name, want := range map[string]string{"gone": "has no node", "cp1": "the only control plane"} {
			_, err = provision.Remove(t.Context(), c.admin.Client, name, true)
			assert.ErrorContains(t, err, want)
		}
	})
}

// errorText drops the mark that would end a wait.
func errorText(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(err.Error())
}
