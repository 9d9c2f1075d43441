package fakeapi

import (
	"context"
	"net/http"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
)

func TestAnInformerFollowsChangesAndAStaleUpdateConflicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := New()
		client := server.Client()
		server.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}})
		server.Fail(func(*http.Request) error { return syscall.ECONNREFUSED })
		ctx, cancel := context.WithCancel(t.Context())
		informer := client.NewNodeInformer()
		go informer.RunWithContext(ctx)
		time.Sleep(time.Minute)
		assert.False(t, informer.HasSynced())

		server.Fail(nil)
		time.Sleep(2 * time.Minute)
		stale, err := client.Nodes().Get(ctx, "a", metav1.GetOptions{})
		require.NoError(t, err)
		require.NoError(t, client.Annotate(ctx, "a", kube.Annotations{"rack": "2"}))
		synctest.Wait()
		node, _ := kube.Lookup[*corev1.Node](informer, "", "a")
		assert.Equal(t, "2", node.Annotations["rack"])
		_, err = client.Nodes().Update(ctx, stale, metav1.UpdateOptions{})
		assert.True(t, apierrors.IsConflict(err), err)
		cancel()
	})
}

func TestTheProjectsOwnManifestsApply(t *testing.T) {
	server := New()
	require.NoError(t, server.Client().Apply(t.Context(), v1alpha1.Manifests()))
	assert.Contains(t, server.Writes(), "PATCH /apis/apiextensions.k8s.io/v1/customresourcedefinitions/osupgrades.monok8s.io")
}
