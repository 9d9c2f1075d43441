//go:build linux

package policy

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
)

// Table is the nftables table of the rules.
const Table = "monok8s-policy"

const (
	// catchUpTime is how long a new pod waits for the informers. The kubelet tries again after that.
	catchUpTime = 45 * time.Second
	// askTime is how long a new pod waits for an API server that doesn't answer.
	askTime = 5 * time.Second
)

// Enforcer keeps one node's rules as the cluster's objects say.
type Enforcer struct {
	client                     *kube.Client
	pods, namespaces, policies cache.SharedIndexInformer
	load                       func(ctx context.Context, table, body string) error

	mu        sync.Mutex
	addresses addressBook
}

// New returns an Enforcer, whose informers the caller must run. load is nft.Replace.
func New(node string, client *kube.Client, load func(ctx context.Context, table, body string) error) *Enforcer {
	return &Enforcer{
		client: client, load: load, addresses: newAddressBook(node),
		pods:       kube.Trim(kube.NewInformer(client.Pods(""), &corev1.Pod{}, ""), trimPod),
		namespaces: kube.NewInformer(client.Namespaces(), &corev1.Namespace{}, ""),
		policies:   kube.NewInformer(client.NetworkPolicies(""), &networkingv1.NetworkPolicy{}, ""),
	}
}

// Informers returns those whose changes call for a Sync.
func (e *Enforcer) Informers() []cache.SharedIndexInformer {
	return []cache.SharedIndexInformer{e.pods, e.namespaces, e.policies}
}

// Sync loads the rules. The informers must have synced, or it would remove rules that an earlier agent has left.
func (e *Enforcer) Sync(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	world := World{
		Pods:       e.addresses.resolve(kube.Cached[*corev1.Pod](e.pods), time.Now()),
		Policies:   kube.Cached[*networkingv1.NetworkPolicy](e.policies),
		Namespaces: map[string]labels.Set{},
	}
	slices.SortFunc(world.Policies, kube.ByName)
	for _, namespace := range kube.Cached[*corev1.Namespace](e.namespaces) {
		world.Namespaces[namespace.Name] = namespace.Labels
	}
	return e.load(ctx, Table, Compile(world))
}

// ServeHTTP answers the CNI plugin, once the rules for its pod are in the kernel.
func (e *Enforcer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var pod NewPod
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&pod)
	if err == nil {
		err = e.Admit(r.Context(), pod)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// Admit loads the rules for a pod that has just got its addresses, and has no container yet.
func (e *Enforcer) Admit(ctx context.Context, pod NewPod) error {
	if err := pod.check(); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	var hasPolicies bool
	err := retry.Backoff{First: 20 * time.Millisecond, Max: time.Second}.Do(waiting, func() (err error) {
		hasPolicies, err = e.catchUp(waiting, pod)
		return err
	})
	if err != nil {
		return err
	}
	e.mu.Lock()
	e.addresses.add(pod, time.Now())
	e.mu.Unlock()
	// If the rules can't be loaded, a pod that no policy can select still starts. The task reports that error.
	if err := e.Sync(ctx); err != nil && hasPolicies {
		return err
	}
	return nil
}

// catchUp returns nil if the informers have all that decides whether a pod is isolated. Each has its own connection, so
// one may know the pod while another doesn't know the policy that was made before it.
func (e *Enforcer) catchUp(ctx context.Context, pod NewPod) (hasPolicies bool, err error) {
	if !kube.HaveSynced(e.Informers()...) {
		return false, errors.New("the node has not read the cluster's NetworkPolicies yet")
	}
	versions := map[string]string{}
	for _, policy := range kube.Cached[*networkingv1.NetworkPolicy](e.policies) {
		if policy.Namespace == pod.Namespace {
			versions[policy.Name] = policy.ResourceVersion
		}
	}
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	// A node that is cut off from its API server restarts its pods under the policies that it knows.
	if live, err := e.client.NetworkPolicies(pod.Namespace).List(ctx, metav1.ListOptions{}); err == nil {
		differs := func(p networkingv1.NetworkPolicy) bool { return versions[p.Name] != p.ResourceVersion }
		if len(live.Items) != len(versions) || slices.ContainsFunc(live.Items, differs) {
			return true, errors.New("the node has not seen the latest change to the namespace's NetworkPolicies yet")
		}
	}
	known, found := kube.Lookup[*corev1.Pod](e.pods, pod.Namespace, pod.Name)
	if len(versions) > 0 && !pod.isStatic() && (!found || known.UID != pod.UID) {
		return true, errors.New("the node has not seen the pod's labels yet")
	}
	return len(versions) > 0, nil
}

// trimPod keeps only what addressBook reads. It puts all named ports in one container.
func trimPod(pod *corev1.Pod) {
	var named []corev1.ContainerPort
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		named = append(named, slices.DeleteFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == "" })...)
	}
	*pod = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, Labels: pod.Labels,
			CreationTimestamp: pod.CreationTimestamp,
		},
		Spec: corev1.PodSpec{
			NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork, Containers: []corev1.Container{{Ports: named}},
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
	}
}
