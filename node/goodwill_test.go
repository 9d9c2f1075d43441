//go:build linux

package node

import (
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/provision"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/upgrade"
)

func TestANodeBootsAndUpgradesWithoutTheAdminsBinding(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Cluster.UnbindAdmins()
		b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.Committed)
		b.awaitReady()
		assert.Equal(t, nextMinor, b.controlPlaneVersion())
	})
}

// refuse has a policy refuse each write to a path that has one of some words.
func (b *box) refuse(words ...string) {
	b.Cluster.API.Fail(func(r *http.Request) error {
		matches := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(r.URL.Path, word) })
		if r.Method == http.MethodGet || !matches {
			return nil
		}
		return apierrors.NewForbidden(schema.GroupResource{}, "",
			errors.New("ValidatingAdmissionPolicy 'team' with binding 'team' denied request: it needs a team label"))
	})
}

const ownRole = "/apis/rbac.authorization.k8s.io/v1/clusterroles/monok8s:node"

func (b *box) deleteOwnRole() {
	ref := kube.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: path.Base(ownRole)}
	live, err := b.Cluster.API.Client().Metadata(b.t.Context(), ref)
	require.NoError(b.t, err)
	require.NoError(b.t, b.Cluster.API.Client().Delete(b.t.Context(), ref, live.UID))
}

func TestALaterBootWritesNothingThatIsRightAlready(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.awaitServingCertificate("192.0.2.10")
		b.cutPower()
		b.Cluster.API.Writes()
		b.switchOn()
		b.awaitReady()
		for _, write := range b.Cluster.API.Writes() {
			assert.Regexp(t, "/(status|leases/monok8s-controller)$", write)
		}
	})
}

func TestNoRuleInTheClusterBlocksTheUpgradeThatWouldRemoveIt(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.deleteOwnRole()
		b.refuse("clusterroles", "monoksconfigs")
		b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.Committed)
		b.await("the end of the boot", func() bool { return b.status().Booted() })
		b.awaitProblem("a rule in the cluster refuses the node's own work: apply ClusterRole monok8s:node")

		b.refuse()
		b.awaitReady()
		b.deleteOwnRole()
		b.await("the role's return", func() bool {
			_, err := b.Cluster.API.Client().Get(t.Context(), ownRole)
			return err == nil
		})
	})
}

func TestADeletedNodeComesBackWithItsPodSubnetUntilThatKeepsHappening(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{Spec: "nodeLabels: {site: north}"})
		before := b.node()
		before.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
		_, err := b.Cluster.API.Client().Nodes().UpdateStatus(t.Context(), before, metav1.UpdateOptions{})
		require.NoError(t, err)
		deleteNode := func() {
			time.Sleep(5 * time.Second)
			require.NoError(t, b.Cluster.API.Client().Nodes().Delete(t.Context(), "box", metav1.DeleteOptions{}))
			time.Sleep(5 * time.Second)
		}
		for range 3 {
			deleteNode()
			b.awaitReady()
		}
		after := b.node()
		assert.Equal(t, before.Spec.PodCIDR, after.Spec.PodCIDR)
		assert.EqualValues(t, 110, after.Status.Allocatable.Pods().Value(), "a kubelet kills the pods that don't fit")
		assert.Equal(t, "north", after.Labels["site"])
		assert.True(t, kube.IsControlPlane(after))
		assert.Contains(t, b.events(), "Warning NodeRestored")

		deleteNode()
		b.awaitProblem("something keeps deleting this node's Node")
	})
}

func TestANodeThatWasRemovedStaysOut(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		site.controlPlane(1)
		worker, admin := site.worker(2), site.cluster.API.Client()
		worker.awaitReady()
		_, err := provision.Remove(t.Context(), admin, "node-2", true)
		require.NoError(t, err)
		worker.awaitProblem("`ctl node remove` has taken this node out of its cluster")
		time.Sleep(70 * time.Second)
		_, err = admin.Nodes().Get(t.Context(), "node-2", metav1.GetOptions{})
		assert.True(t, apierrors.IsNotFound(err), err)
		_, err = admin.Configs(metav1.NamespaceSystem).Get(t.Context(), "node-2", metav1.GetOptions{})
		assert.True(t, apierrors.IsNotFound(err), err)
	})
}

func TestOnlyAControlPlaneWithoutPodsIsKeptFromLoadBalancers(t *testing.T) {
	for spec, excluded := range map[string]bool{"": false, "allowSchedulingOnControlPlane: false": true} {
		t.Run(spec, func(t *testing.T) {
			story(t, func(t *testing.T) {
				_, has := ready(t, nodetest.Options{Spec: spec}).node().Labels[corev1.LabelNodeExcludeBalancers]
				assert.Equal(t, excluded, has)
			})
		})
	}
}
