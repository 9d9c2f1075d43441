package metrics

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/testkit/fakeapi"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// nodeNamed returns a node whose address is its name.
func nodeNamed(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: name}}
	return node
}

// kubeletsWith returns kubelets of which only that of the node a answers.
func kubeletsWith(summaryOfA string, asked *atomic.Int32) *Kubelets {
	return &Kubelets{Timeout: time.Minute, Connect: func(address string) (*kube.Client, error) {
		return kube.New(&rest.Config{Host: address, Transport: roundTripper(func(*http.Request) (*http.Response, error) {
			if asked.Add(1); address != "a:10250" {
				return nil, errors.New("x509: unknown authority")
			}
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(summaryOfA))}, nil
		})})
	}}
}

func get(handler http.Handler, path string) (code int, body string) {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/apis/"+groupVersion+path, nil))
	return w.Code, w.Body.String()
}

func TestFiguresComeFromTheKubeletOfEachPodsOwnNode(t *testing.T) {
	api := fakeapi.New()
	nodes := []*corev1.Node{nodeNamed("a"), nodeNamed("b")}
	for _, pod := range [][2]string{{"web", "a"}, {"starting", "a"}, {"reborn", "a"}, {"far", "b"}} {
		api.Put(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: pod[0], Labels: map[string]string{"app": pod[0]}},
			Spec:       corev1.PodSpec{NodeName: pod[1]},
		})
	}
	const used = `"cpu": {"usageNanoCores": 250000000}, "memory": {"workingSetBytes": 1048576}`
	summaryOfA := `{"node": {` + used + `}, "pods": [
		{"podRef": {"namespace": "shop", "name": "web", "uid": "uid-0"}, "containers": [{"name": "c", ` + used + `}]},
		{"podRef": {"namespace": "shop", "name": "starting", "uid": "uid-1"}, "containers": [{` + used + `}, {"name": "new"}]},
		{"podRef": {"namespace": "shop", "name": "reborn", "uid": "earlier"}, "containers": [{` + used + `}]},
		{"podRef": {"namespace": "shop", "name": "far", "uid": "uid-3"}, "containers": [{` + used + `}]}]}`
	var asked atomic.Int32
	var reported error
	handler := Server{
		Client: api.Client(), Nodes: func() []*corev1.Node { return slices.Clone(nodes) },
		Report:   func(err error) { reported = err },
		Kubelets: kubeletsWith(summaryOfA, &asked),
	}.Handler()

	_, body := get(handler, "/namespaces/shop/pods")
	var pods list
	require.NoError(t, json.Unmarshal([]byte(body), &pods))
	require.Len(t, pods.Items, 1, body)
	assert.Contains(t, body, `"containers":[{"name":"c","usage":{"cpu":"250m","memory":"1Mi"}}]`)
	assert.ErrorContains(t, reported, "the kubelet of b gives no figures")

	for path, want := range map[string]string{
		"/nodes":                         `200 .*"NodeMetricsList".*"name":"a".*"cpu":"250m"`,
		"/nodes/a":                       `200 {"kind":"NodeMetrics"`,
		"/nodes/b":                       `503 .*unknown authority`,
		"/nodes/c":                       `404 `,
		"/pods?labelSelector=app%3Dnone": `200 .*"items":\[\]`,
		"/pods?labelSelector=%21%21":     `400 `,
		"/pods?watch=true":               `405 `,
		"/namespaces/shop/pods/web":      `200 {"kind":"PodMetrics"`,
		"/namespaces/shop/pods/starting": `404 `,
	} {
		code, body := get(handler, path)
		assert.Regexp(t, "^"+want, fmt.Sprint(code, " ", body), path)
	}
	assert.EqualValues(t, 2, asked.Load(), "each kubelet is asked once")
}

func TestItStandsAsideForTheUsersOwnServer(t *testing.T) {
	api, ctx := fakeapi.New(), t.Context()
	client := api.Client()
	rival := func() string {
		found, err := FindRival(ctx, client)
		require.NoError(t, err)
		return found.Service
	}
	require.NoError(t, Register(ctx, client, []byte("ca"), true))
	assert.Empty(t, rival())
	api.Put(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "monitoring", Name: "metrics-server"}})
	assert.Equal(t, "monitoring/metrics-server", rival())

	require.NoError(t, client.MergePatch(ctx, apiServiceRef, []byte(`{"spec": {"service": {"name": "adapter"}}}`)))
	require.NoError(t, Register(ctx, client, []byte("ca"), false))
	assert.Equal(t, "kube-system/adapter", rival())
}

func FuzzSummary(f *testing.F) {
	const used = `"cpu": {"time": "2026-01-02T03:04:05Z", "usageNanoCores": 1}, "memory": {"workingSetBytes": 1}`
	f.Add(`{"node": {` + used + `}, "pods": [
		{"podRef": {"namespace": "shop", "name": "web", "uid": "uid-0"}, "containers": [{"name": "c", ` + used + `}]},
		{"podRef": {"namespace": "shop", "name": "far", "uid": "uid-1"}, "containers": [{` + used + `}]}]}`)
	f.Add(`{"node": null, "pods": [null, {"podRef": {"namespace": "shop", "name": "web"}, "containers": [null]}]}`)
	api := fakeapi.New()
	for _, pod := range [][2]string{{"web", "a"}, {"far", "b"}} {
		api.Put(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: pod[0]}, Spec: corev1.PodSpec{NodeName: pod[1]},
		})
	}
	f.Fuzz(func(t *testing.T, summaryOfA string) {
		handler := Server{
			Client: api.Client(), Nodes: func() []*corev1.Node { return []*corev1.Node{nodeNamed("a")} },
			Report: func(error) {}, Kubelets: kubeletsWith(summaryOfA, new(atomic.Int32)),
		}.Handler()
		for path, only := range map[string]string{"/nodes": "a", "/pods": "web"} {
			code, body := get(handler, path)
			if code == http.StatusServiceUnavailable {
				continue
			}
			require.Equal(t, http.StatusOK, code)
			var found list
			require.NoError(t, json.Unmarshal([]byte(body), &found))
			for _, item := range found.Items {
				require.Equal(t, only, item.Metadata.Name)
				require.Equal(t, only == "a", len(item.Usage) == 2)
				for _, c := range item.Containers {
					require.Len(t, c.Usage, 2)
				}
			}
		}
	})
}
