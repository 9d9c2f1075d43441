package kubeadm_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/kubeadm/state"
)

const (
	token    = "abcdef.0123456789abcdef"
	certKey  = "0123456789abcdef"
	endpoint = "k8s.example.com"
	day      = 24 * time.Hour
)

var (
	oldRelease = kubeadmtest.Release("v1.36.3", "3.6.17")
	newRelease = kubeadmtest.Release("v1.37.2", "3.7.1")

	errInjected = errors.New("injected failure")
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// story runs a test on the clock of testing/synctest, beside the others.
func story(t *testing.T, test func(t *testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// subStory is story for one case of a table.
func subStory(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { story(t, test) })
}

// node is a machine with its config and its running release.
type node struct {
	*kubeadmtest.Node
	t       *testing.T
	network *kubeadmtest.Cluster
	spec    v1alpha1.MonoKSConfigSpec
	release manifest.Kubernetes
}

// blank returns the nth node of a network, whose config forms a cluster.
func blank(t *testing.T, network *kubeadmtest.Cluster, n int) *node {
	spec := kubeadmtest.Spec(fmt.Sprint("node-", n), fmt.Sprint("192.0.2.", n))
	return &node{network.AddNode(kubeadmtest.TempRoot(t)), t, network, spec, oldRelease}
}

// lone returns the only node of a cluster without an endpoint.
func lone(t *testing.T) *node { return blank(t, kubeadmtest.NewCluster(t), 1).booted() }

// first returns the only node of a cluster that others can join.
func first(t *testing.T) *node {
	n := blank(t, kubeadmtest.NewCluster(t), 1)
	n.spec.APIServerEndpoint, n.spec.BootstrapToken, n.spec.ControlPlaneCertKey = endpoint, token, certKey
	return n.booted()
}

// invite returns a blank node whose config joins n's cluster.
func (n *node) invite(number int, role v1alpha1.ClusterRole) *node {
	hash, err := keys.Hash([]byte(n.read(state.CACert)))
	require.NoError(n.t, err)
	other := blank(n.t, n.network, number)
	spec := &other.spec
	spec.ClusterRole, spec.InitControlPlane, spec.DiscoveryTokenCACertHash = role, new(false), hash
	spec.APIServerEndpoint, spec.BootstrapToken = endpoint, token
	if role == v1alpha1.RoleControlPlane {
		spec.ControlPlaneCertKey = certKey
	}
	return other
}

// three returns a cluster of three control planes. The last one knows both of its peers.
func three(t *testing.T) (a, b, c *node) {
	a = first(t)
	return a, a.invite(2, v1alpha1.RoleControlPlane).booted(), a.invite(3, v1alpha1.RoleControlPlane).booted()
}

func (n *node) cluster() kubeadm.Cluster { return n.Cluster(n.spec, n.release) }

func (n *node) boot() error { return n.Boot(n.t.Context(), n.cluster()) }

func (n *node) booted() *node {
	n.t.Helper()
	require.NoError(n.t, n.boot())
	return n
}

func (n *node) startKubelet() {
	n.t.Helper()
	require.NoError(n.t, n.StartKubelet(n.cluster().Kubelet().Service()))
}

// failOnce makes the nth call that contains text fail, counted from 1.
func (n *node) failOnce(text string, nth int) {
	n.Fail(func(call string) error {
		if !strings.Contains(call, text) {
			return nil
		}
		nth--
		if nth > 0 {
			return nil
		}
		n.Fail(nil)
		return errInjected
	})
}

// handOver does the old release's preparation, and then the staged release's upgrade of the control plane.
func (n *node) handOver(to manifest.Kubernetes) error {
	ctx, cancel := context.WithTimeout(n.t.Context(), 10*time.Second)
	defer cancel()
	require.NoError(n.t, n.cluster().Upgrade().Begin())
	staged := n.Cluster(n.spec, to)
	staged.Slot, staged.StopPod = "b", n.StopPod
	admin, err := staged.API().Admin()
	require.NoError(n.t, err)
	return staged.Upgrade().Run(ctx, admin, n.Healthy)
}

// repair is what the old release does after a hand-over has failed.
func (n *node) repair() {
	n.t.Helper()
	require.NoError(n.t, n.cluster().Repair().Run(n.t.Context()))
	n.startKubelet()
}

func (n *node) undo(ctx context.Context) error {
	defer n.startKubelet()
	return n.cluster().Upgrade().Undo(ctx)
}

// requireRuns checks that the control plane works, with the Kubernetes of one release and the etcd of another.
func (n *node) requireRuns(kubernetes, etcd manifest.Kubernetes) {
	n.t.Helper()
	require.NoError(n.t, n.Healthy())
	var running []string
	for _, pod := range state.StaticPods {
		running = append(running, n.PodImage(pod))
	}
	images := kubernetes.Images
	require.Equal(n.t, []string{etcd.Images.Etcd, images.APIServer, images.ControllerManager, images.Scheduler}, running)
}

func (n *node) read(name string) string {
	n.t.Helper()
	data, err := os.ReadFile(n.Root.Path(name))
	require.NoError(n.t, err)
	return string(data)
}

func (n *node) write(name, content string) {
	n.t.Helper()
	require.NoError(n.t, n.Root.WriteFiles(state.FileSet{name: []byte(content)}))
}

func (n *node) object() *corev1.Node {
	n.t.Helper()
	object, err := n.network.API.Client().Nodes().Get(n.t.Context(), n.spec.NodeName, metav1.GetOptions{})
	require.NoError(n.t, err)
	return object
}

// configMap returns the values of a ConfigMap as one text.
func (n *node) configMap(namespace, name string) string {
	n.t.Helper()
	object, err := n.network.API.Client().ConfigMaps(namespace).Get(n.t.Context(), name, metav1.GetOptions{})
	require.NoError(n.t, err)
	return fmt.Sprint(object.Data)
}

func (n *node) storedConfig() string { return n.configMap(metav1.NamespaceSystem, "kubeadm-config") }
