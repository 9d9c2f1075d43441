//go:build linux

package kubeapi

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"monok8s.io/monok8s/internal/testkit/fakeapi"
)

func TestReadyFromAnEarlierBootDoesNotCount(t *testing.T) {
	api, node := fakeapi.New(), new(corev1.Node)
	node.Name, node.Status.NodeInfo.BootID = "box", "earlier"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	api.Put(node)
	assert.ErrorContains(t, NodeReady(t.Context(), api.Client(), "box", "this"), "has not reported in this boot")
	require.NoError(t, NodeReady(t.Context(), api.Client(), "box", "earlier"))

	node.Status.Conditions[0].Status, node.Status.Conditions[0].Message = corev1.ConditionFalse, "no CNI"
	api.Put(node)
	assert.ErrorContains(t, NodeReady(t.Context(), api.Client(), "box", "earlier"), "no CNI")
}

func TestAServerThatIsNotReadyIsToldFromOneThatIsDown(t *testing.T) {
	api := fakeapi.New()
	require.NoError(t, ServerReady(t.Context(), api.Client()))
	api.Fail(func(*http.Request) error { return apierrors.NewInternalError(errors.New("[-]etcd failed")) })
	assert.EqualError(t, ServerReady(t.Context(), api.Client()), "the API server is up but not ready")
	api.Fail(func(*http.Request) error { return errors.New("refused") })
	assert.ErrorContains(t, ServerReady(t.Context(), api.Client()), "the API server doesn't answer")
}
