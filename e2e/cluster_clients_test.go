//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
)

// clientOn returns a client at the gateway, with connections of its own.
func clientOn(network *nstest.Network, kubeconfig string) (*kube.Client, error) {
	config, err := kube.ReadKubeconfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.Dial, config.Timeout = network.Dial, 3*time.Second
	return kube.New(config)
}

// gaps keeps the longest time between two successes.
type gaps struct {
	last, end time.Time
	longest   time.Duration
}

func (g *gaps) success() {
	now := time.Now()
	if gap := now.Sub(g.last); !g.last.IsZero() && gap > g.longest {
		g.longest, g.end = gap, now
	}
	g.last = now
}

func (g *gaps) String() string {
	return fmt.Sprintf("%.1f s, until %s", g.longest.Seconds(), g.end.Format(time.TimeOnly))
}

// keepWriting creates objects whenever the API lets it. Its result stops that,
// and checks that each one that was acknowledged is there.
func keepWriting(t *testing.T, k *kubectl, connect func() (*kube.Client, error)) (check func(*testing.T)) {
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	var acknowledged []string
	var done sync.WaitGroup
	between := gaps{last: time.Now()}
	prefix := fmt.Sprint("write-", time.Now().UnixNano(), "-")
	done.Go(func() {
		for number := 0; retry.Sleep(ctx, 200*time.Millisecond) == nil; {
			client, err := connect()
			for ; err == nil && retry.Sleep(ctx, 200*time.Millisecond) == nil; number++ {
				object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(prefix, number)}}
				if _, err = client.ConfigMaps("kube-public").Create(ctx, object, metav1.CreateOptions{}); err == nil {
					acknowledged = append(acknowledged, object.Name)
					between.success()
				}
			}
		}
	})
	return func(t *testing.T) {
		t.Helper()
		stop()
		done.Wait()
		require.NotEmpty(t, acknowledged)
		between.success() // A gap may still be open.
		there := map[string]bool{}
		for name := range strings.FieldsSeq(k.get(t, "configmaps --namespace=kube-public", ".items[*].metadata.name")) {
			there[name] = true
		}
		lost := slices.DeleteFunc(slices.Clone(acknowledged), func(name string) bool { return there[name] })
		assert.Empty(t, lost, "acknowledged writes are lost")
		t.Logf("%d writes were acknowledged; the API's longest gap was %s", len(acknowledged), &between)
	}
}

// pair is a service of two replicas with a budget. They start on one node if they can, which is the hard case.
const pair = `apiVersion: v1
kind: Service
metadata: {name: pair}
spec: {type: NodePort, selector: {app: pair}, ports: [{port: 80, targetPort: 8080, nodePort: 30080}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: pair}
spec: {minAvailable: 1, selector: {matchLabels: {app: pair}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pair}
spec:
  replicas: 2
  selector: {matchLabels: {app: pair}}
  template:
    metadata: {labels: {app: pair}}
    spec:
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: pair}}}
      containers:
        - name: web
          image: registry.example.test/shop/site:1
          args: [serve, ":8080", /, /edition]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, timeoutSeconds: 10}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
`

// callPair calls the service through one node.
func (g *group) callPair(ctx context.Context, node *nstest.Node) error {
	transport := &http.Transport{DialContext: g.network.Dial, DisableKeepAlives: true}
	client := http.Client{Timeout: 3 * time.Second, Transport: transport}
	url := "http://" + net.JoinHostPort(node.Address.String(), "30080") + "/edition"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	return nil
}

// keepCalling starts the pair, and calls it as a load balancer would: through
// one node, and if that fails the next. Its result stops that, and checks that
// some node always answered, and that the API always showed a ready replica.
func (g *group) keepCalling(t *testing.T, nodes ...*nstest.Node) (check func(*testing.T)) {
	g.k.run(t, pair, "apply", "-f", "-")
	g.k.awaitOutput("2", "get", "deploy/pair", "-o", "jsonpath={.status.readyReplicas}")
	for _, node := range nodes {
		node.Eventually(func() error { return g.callPair(t.Context(), node) })
	}
	ctx, stop := context.WithCancel(context.Background())
	g.t.Cleanup(stop)
	var done sync.WaitGroup
	var between gaps
	var unanswered, unready []string
	calls, looks := 0, 0
	done.Go(func() {
		for through := 0; retry.Sleep(ctx, 200*time.Millisecond) == nil; calls++ {
			err := retry.Backoff{Attempts: 2 * len(nodes)}.Do(ctx, func() error {
				err := g.callPair(ctx, nodes[through%len(nodes)])
				if err != nil {
					through++
				}
				return err
			})
			if err == nil {
				between.success()
			} else if ctx.Err() == nil {
				unanswered = append(unanswered, time.Now().Format(time.TimeOnly))
			}
		}
	})
	done.Go(func() {
		for retry.Sleep(ctx, 500*time.Millisecond) == nil {
			client, err := g.client()
			for err == nil && retry.Sleep(ctx, 500*time.Millisecond) == nil {
				var pods *corev1.PodList
				if pods, err = client.Pods("default").List(ctx, metav1.ListOptions{LabelSelector: "app=pair"}); err == nil {
					looks++
					if !slices.ContainsFunc(pods.Items, isReady) {
						unready = append(unready, time.Now().Format(time.TimeOnly))
					}
				}
			}
		}
	})
	return func(t *testing.T) {
		t.Helper()
		stop()
		done.Wait()
		require.NotZero(t, calls*looks)
		assert.Empty(t, unanswered, "no node answered for the service")
		assert.Empty(t, unready, "the service had no ready replica")
		t.Logf("%d calls to the service; its longest gap was %s", calls, &between)
	}
}

func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
