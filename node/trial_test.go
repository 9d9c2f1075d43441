//go:build linux

package node

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/workload"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

func (b *box) setShop(works bool) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec: corev1.PodSpec{NodeName: "box"}}
	if works {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	b.Cluster.API.Put(pod)
}

// outcome waits for the end of the upgrade, and returns its line in the status.
func (b *box) outcome() string {
	b.t.Helper()
	b.await("the end of the upgrade", func() bool {
		phase := upgrade.Phase(b.status().UpgradePhase)
		return (phase == upgrade.Committed || phase == upgrade.RolledBack) && b.status().Booted()
	})
	return b.status().Upgrade
}

const committed = revision + " is committed in slot B"

func TestATrialRequiresOfTheAppOnlyWhatWorkedBefore(t *testing.T) {
	for name, c := range map[string]struct {
		workedBefore bool
		health       v1alpha1.WorkloadHealth
		want         string
	}{
		"it worked":      {true, "", "rolled back: it did not become healthy in time: after 3m0s, Pod shop/web is not ready"},
		"it was broken":  {false, "", committed},
		"it is left out": {true, v1alpha1.WorkloadsIgnored, committed},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := ready(t, nodetest.Options{})
				b.setShop(c.workedBefore)
				b.atBoot = func() { b.setShop(c.workedBefore && !b.Info().Boot.Trial) }
				order := orderFor(t, nodetest.Release(revision, nodetest.EtcdVersion))
				_, err := b.Local().Upgrade(t.Context(), order, local.TrialOptions{WorkloadHealth: c.health},
					func(image.Progress) {})
				require.NoError(t, err)
				assert.Contains(t, b.outcome(), c.want)
			})
		})
	}
}

func TestAnAppThatIsStillStartingIsWaitedForAndThenProtected(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.setShop(false)
		time.AfterFunc(time.Minute, func() { b.setShop(true) })
		b.atBoot = func() { b.setShop(!b.Info().Boot.Trial) }
		b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
		assert.Contains(t, b.outcome(), "Pod shop/web is not ready")

		golden, err := os.ReadFile("trial/baseline/testdata/baseline-1.json")
		require.NoError(t, err)
		assert.Equal(t, string(golden), orderAndSource.ReplaceAllString(b.ReadFile(paths.Baseline), `"$1": "x"`))
	})
}

var orderAndSource = regexp.MustCompile(`"(order|source)": ".*"`)

func TestDNSAndServicesMustWorkInATrialIfTheyDidBefore(t *testing.T) {
	for workedBefore, want := range map[bool]string{true: "the release's kube-proxy doesn't run: exec format error",
		false: committed} {
		t.Run(want, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := ready(t, nodetest.Options{})
				b.Fail("run a pod", errorIf(!workedBefore, "no DNS"))
				b.atBoot = func() { b.Fail("run a pod", errorIf(b.Info().Boot.Trial, "exec format error")) }
				b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
				assert.Contains(t, b.outcome(), want)
			})
		})
	}
}

func TestATrialMustReachTheUpdateServerUnlessTheOldReleaseCanNotEither(t *testing.T) {
	for comesBack, want := range map[bool]string{true: "it can't reach its update server, and the old release could",
		false: committed} {
		t.Run(want, func(t *testing.T) {
			var down atomic.Bool
			var file atomic.Value
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if down.Load() {
					panic(http.ErrAbortHandler)
				}
				http.ServeFile(w, r, file.Load().(string))
			}))
			server.Config.SetKeepAlivesEnabled(false) // An idle connection would stop the test's clock.
			server.Start()
			t.Cleanup(server.Close)
			story(t, func(t *testing.T) {
				b := ready(t, nodetest.Options{})
				b.atBoot = func() { down.Store(b.Info().Boot.Trial || !comesBack) }
				order := upgradetest.OrderFor(t, nodetest.Release(revision, nodetest.EtcdVersion))
				info, err := image.Inspect(t.Context(), order.Source, nil)
				file.Store(order.Source)
				order.Source, order.Checksum, order.HealthTimeout =
					server.URL+"/release?token=planted", info.Checksum, 3*time.Minute
				_, failure := b.Local().Upgrade(t.Context(), order, local.TrialOptions{}, func(image.Progress) {})
				require.NoError(t, errors.Join(err, failure))
				assert.Contains(t, b.outcome(), want)
				assert.NotContains(t, b.status().Upgrade+b.ReadFile(paths.Baseline), "planted")
			})
		})
	}
}

func TestRemoteControlMustAnswerInATrialIfItDidBefore(t *testing.T) {
	site := httptest.NewTLSServer(nil)
	site.Close() // Only its certificate is used.
	for breaks, want := range map[bool]string{true: "remote control doesn't answer, and it did before", false: committed} {
		t.Run(want, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := install(t, nodetest.Options{Spec: "remoteControlAddress: ':50000'"})
				b.Serve = func(address string, conn net.Conn) bool {
					answers := strings.HasSuffix(address, ":50000") && (!breaks || !b.Info().Boot.Trial)
					if answers {
						go io.Copy(io.Discard, tls.Server(conn, site.TLS)) //nolint:errcheck // It ends with the client.
					}
					return answers
				}
				b.switchOn()
				b.awaitReady()
				b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
				assert.Contains(t, b.outcome(), want)
			})
		})
	}
}

func TestAConfigMakesTheClusterFollowAChannelUntilItNoLongerAsks(t *testing.T) {
	story(t, func(t *testing.T) {
		// The Secret can't be read, so the controller asks no server.
		const spec = "updates: {catalogURL: 'http://127.0.0.1:1/', channel: beta, catalogLogin: 'shop:planted'}"
		b := install(t, nodetest.Options{Spec: spec})
		client := b.Cluster.API.Client()
		b.Cluster.API.Fail(func(r *http.Request) error {
			return errorIf(r.Method == http.MethodGet &&
				r.URL.Path == "/api/v1/namespaces/kube-system/secrets/monok8s-updates", "away")
		})
		b.switchOn()
		b.awaitProblem("OSUpgrade kube-system/monok8s-updates: its catalog can't be read: credentialsSecretRef")
		u, err := client.Upgrades("kube-system").Get(t.Context(), "monok8s-updates", metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, "beta", u.Spec.DesiredVersion)
		secrets, err := client.Secrets("kube-system").List(t.Context(),
			metav1.ListOptions{FieldSelector: "metadata.name=" + u.Name})
		require.NoError(t, err)
		assert.Equal(t, "planted", string(secrets.Items[0].Data["password"]))
		assert.Empty(t, b.published().Spec.Updates.CatalogLogin)

		b.Apply("")
		b.awaitReady()
		upgrades, err := client.Upgrades("").List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		assert.Empty(t, upgrades.Items)
	})
}

func TestManifestsThatBreakAClusterAreUndoneOnceAndStayUndone(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		boxes := []*box{site.controlPlane(1), site.controlPlane(2), site.controlPlane(3)}
		api := site.cluster.API.Client()
		for _, b := range boxes {
			b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
			b.WriteFile(paths.SlotManifests+"/shop.yaml",
				"{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}}")
			b.awaitUpgrade(upgrade.Committed)
		}
		first, second := boxes[0], boxes[1]
		first.awaitSaid("Trying the release's manifests")
		time.Sleep(10 * time.Second)
		_, err := api.Pods("shop").Get(t.Context(), "web", metav1.GetOptions{})
		require.NoError(t, err)

		// Another control plane ends the trial, as when this one has been away.
		manifests := workload.Manifests{Client: api, Dir: second.Path(paths.SlotManifests), Namespace: "kube-system"}
		require.NoError(t, manifests.Undo(t.Context(), workload.Failure{Release: revision, Reason: "it crashed"}))
		// The stand-in for the API server records no field managers, so the undo doesn't know the pod as its own.
		require.NoError(t, api.Pods("shop").Delete(t.Context(), "web", metav1.DeleteOptions{}))
		time.Sleep(5 * time.Minute)
		for _, b := range boxes {
			b.awaitProblem("the manifests of " + revision + " were undone: it crashed")
			assert.Equal(t, "it crashed", b.published().Status.ControlPlane.Manifests.Failure)
		}
		_, err = api.Pods("shop").Get(t.Context(), "web", metav1.GetOptions{})
		assert.ErrorContains(t, err, "not found")
	})
}
