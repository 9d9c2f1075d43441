//go:build linux

package policy

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/internal/testkit/fakeapi"
)

// node is an Enforcer on a fake API, with the rules that it has last loaded.
type node struct {
	*Enforcer
	api   *fakeapi.Server
	rules string
}

func startNode(t *testing.T, api *fakeapi.Server) *node {
	n := &node{api: api}
	n.Enforcer = New("box", api.Client(), func(_ context.Context, _, body string) error {
		n.rules = body
		return nil
	})
	for _, informer := range n.Informers() {
		go informer.RunWithContext(t.Context())
	}
	time.Sleep(time.Second)
	return n
}

func podIn(namespace, name string, addresses ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.PodSpec{NodeName: "box"}}
	for _, address := range addresses {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: address})
	}
	return pod
}

func (n *node) admit(t *testing.T, namespace, name, address string) error {
	uid := types.UID("0a1b2c") // A static pod's.
	if pod, err := n.api.Client().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{}); err == nil {
		uid = pod.UID
	}
	return n.Admit(t.Context(), NewPod{Namespace: namespace, Name: name, UID: uid, Addresses: []netip.Addr{addr(address)}})
}

func (n *node) isolated(t *testing.T) []string {
	synctest.Wait()
	require.NoError(t, n.Sync(t.Context()))
	var addresses []string
	for _, match := range regexp.MustCompile(`([\d.]+) : goto`).FindAllStringSubmatch(n.rules, -1) {
		addresses = append(addresses, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses)))
}

func TestANewPodWaitsForAPolicyThatTheNodeHasNotSeenYet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := fakeapi.New()
		// The watch of policies hangs, as one may after a restart of the API server.
		lagging := &cache.ListWatch{
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				return &networkingv1.NetworkPolicyList{}, nil
			},
			WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
				if options.SendInitialEvents != nil {
					return nil, errors.New("not supported")
				}
				return watch.NewFake(), nil
			},
		}
		n := startNode(t, api)
		current := n.policies
		n.policies = cache.NewSharedIndexInformer(lagging, &networkingv1.NetworkPolicy{}, 0, nil)
		go n.policies.RunWithContext(t.Context())
		api.Put(denyAll("shop"))
		api.Put(podIn("shop", "db"))
		api.Put(podIn("blog", "web"))
		assert.ErrorContains(t, n.admit(t, "shop", "db", "10.244.0.5"), "has not seen the latest change")
		assert.NoError(t, n.admit(t, "blog", "web", "10.244.0.6"), "no other namespace waits")

		n.policies = current
		require.NoError(t, n.admit(t, "shop", "db", "10.244.0.5"))
		assert.Contains(t, n.rules, "10.244.0.5 : goto", "the pod's status has no address yet")
	})
}

func TestRulesFollowWhoReallyHasAnAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := fakeapi.New()
		api.Put(denyAll("shop"))
		api.Put(podIn("shop", "db", "10.244.0.5"))
		api.Put(podIn("blog", "web", "10.244.0.6"))
		n := startNode(t, api)
		assert.Equal(t, []string{"10.244.0.5"}, n.isolated(t), "a new agent goes by the pods' status")

		require.NoError(t, n.admit(t, "shop", "db", "10.244.0.6"))
		require.NoError(t, n.admit(t, "blog", "web", "10.244.0.5"))
		assert.Equal(t, []string{"10.244.0.6"}, n.isolated(t), "after a reboot each status is still the old one")

		require.NoError(t, n.admit(t, "shop", "static-box", "10.244.0.7"))
		require.NoError(t, api.Client().Pods("shop").Delete(t.Context(), "db", metav1.DeleteOptions{}))
		assert.Equal(t, []string{"10.244.0.6", "10.244.0.7"}, n.isolated(t), "a pod that was deleted by force still runs")
		time.Sleep(rememberFor + time.Second)
		assert.Equal(t, []string{"10.244.0.7"}, n.isolated(t))

		api.Fail(func(*http.Request) error { return syscall.ECONNREFUSED })
		require.NoError(t, n.admit(t, "shop", "other-box", "10.244.0.8"), "without the API, the known policies count")
		assert.Contains(t, n.isolated(t), "10.244.0.8")
	})
}
