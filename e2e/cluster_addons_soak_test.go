//go:build e2e && soak

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/qemu/qemutest"
)

// everywhere has a pod on each node, and a load balancer that sends no traffic on to another node.
const everywhere = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: everywhere}
spec:
  selector: {matchLabels: {app: everywhere}}
  template:
    metadata: {labels: {app: everywhere}}
    spec:
      containers:
        - {name: web, image: "registry.example.test/shop/site:1", args: [serve, ":8080", /, /edition]}
---
apiVersion: v1
kind: Service
metadata: {name: everywhere}
spec:
  type: LoadBalancer
  loadBalancerIP: 192.0.2.59
  externalTrafficPolicy: Local
  ipFamilyPolicy: RequireDualStack
  selector: {app: everywhere}
  ports: [{port: 80, targetPort: 8080}]
`

// onHostNetwork is behind the node's firewall, and only for clients at 192.0.2.1.
const onHostNetwork = `apiVersion: v1
kind: Pod
metadata: {name: on-host, labels: {app: on-host}}
spec:
  hostNetwork: true
  containers:
    - {name: web, image: "registry.example.test/shop/site:1", args: [serve, ":8099", /, /edition]}
---
apiVersion: v1
kind: Service
metadata: {name: on-host}
spec:
  type: LoadBalancer
  loadBalancerIP: 192.0.2.58
  loadBalancerSourceRanges: [192.0.2.1/32]
  selector: {app: on-host}
  ports: [{port: 80, targetPort: 8099}]
`

const onlyClients = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-clients}
spec:
  podSelector: {matchLabels: {app: everywhere}}
  ingress: [{from: [{podSelector: {matchLabels: {app: client}}}]}]
`

// joinWorker installs and starts a dual-stack worker with its firewall on.
func (g *group) joinWorker(t *testing.T, node *nstest.Node, release qemutest.Release, address, gateway, address6 string) {
	text, err := g.ctl("join-config", "--role", "worker")
	require.NoError(t, err)
	node.Install(release, "--config", edited(t, text, func(s *spec) {
		s.SharedKernel = true
		s.Network = v1alpha1.NetworkSpec{
			Hostname: node.Name, ManagementIface: "eth0", ManagementCIDR: address, ManagementGateway: gateway,
			ManagementIPv6CIDR: address6, Firewall: true,
		}
	}))
	node.PowerOn()
}

// longestGaps calls each URL without pause during work, and returns the longest time between two answers.
func (g *group) longestGaps(urls []string, work func()) []time.Duration {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	transport := &http.Transport{DialContext: g.network.Dial, DisableKeepAlives: true}
	client := http.Client{Timeout: 300 * time.Millisecond, Transport: transport}
	longest := make([]time.Duration, len(urls))
	var calling sync.WaitGroup
	for i, url := range urls {
		calling.Go(func() {
			between := gaps{last: time.Now()}
			for retry.Sleep(ctx, 50*time.Millisecond) == nil {
				if response, err := client.Get(url); err == nil {
					response.Body.Close()
					between.success()
				}
			}
			between.success() // A gap may still be open.
			longest[i] = between.longest.Round(100 * time.Millisecond)
		})
	}
	work()
	stop()
	calling.Wait()
	return longest
}

func (g *group) awaitEdition(url string) {
	awaitText(g.nodes[0], "first", func() (string, error) { return g.get(url) })
}

func TestSoakAddonsWithAPoolAndAFarNode(t *testing.T) {
	release, revised := firstRelease(t), revisedRelease(t)
	t.Parallel()
	g := newGroup(t, 4)
	far := g.nodes[3]
	g.nodes = g.nodes[:3]
	g.network.Claim(t, "2001:db8::1/64")
	g.installFirst(t, release, func(s *spec) {
		s.Network.Firewall, s.Network.ManagementIPv6CIDR = true, "2001:db8::11/64"
		s.PodSubnetIPv6, s.ServiceSubnetIPv6 = "fd00:10:244::/56", "fd00:10:96::/112"
		s.Addons.LoadBalancerPool = []string{"192.0.2.50-192.0.2.59", "2001:db8::50"}
	})
	g.nodes[0].PowerOn()
	g.awaitReady(g.nodes[0])
	for i, node := range g.nodes[1:] {
		g.joinWorker(t, node, release, node.Address.String()+"/24", "192.0.2.1", fmt.Sprintf("2001:db8::%d/64", 12+i))
	}
	g.awaitReady(g.nodes...)
	local := []string{"http://192.0.2.59/edition", "http://[2001:db8::50]/edition"}
	const spread = "http://192.0.2.50/edition"

	g.network.Case("each Service gets an address of its own, behind the firewall", func(t *testing.T) {
		g.k.run(t, everywhere+"---\n"+onHostNetwork, "apply", "-f", "-")
		g.k.run(t, strings.Replace(pair, "NodePort", "LoadBalancer", 1), "apply", "-f", "-")
		for _, url := range append(local, spread, "http://192.0.2.58/edition") {
			g.awaitEdition(url)
		}
		_, err := g.get("http://192.0.2.50:10250/")
		assert.ErrorIs(t, err, context.DeadlineExceeded, "the node's own ports are closed at that address")
		g.k.run(t, "", "patch", "service/on-host", "--patch", `{"spec": {"loadBalancerSourceRanges": ["192.0.2.2/32"]}}`)
		awaitError(g.nodes[0], "deadline", func() (string, error) { return g.get("http://192.0.2.58/edition") })
		g.k.run(t, onHostNetwork, "delete", "-f", "-")
		g.k.awaitOutput("3", "get", "daemonset/everywhere", "-o", "jsonpath={.status.numberReady}")
	})

	g.network.Case("the addresses move in a rollout", func(t *testing.T) {
		longest := g.longestGaps(append(local, spread), func() { require.Equal(t, "Completed", g.upgrade(t, "next", revised)) })
		t.Logf("The longest gaps in a rollout, for IPv4, IPv6 and a Service with pods on other nodes: %s", longest)
		assert.Less(t, slices.Max(longest), 30*time.Second, "a reboot takes longer")
	})

	g.network.Case("the addresses move when each node loses power, also the control plane", func(t *testing.T) {
		for _, node := range slices.Backward(g.nodes) {
			held := strings.Contains(node.Shell("ip address"), "192.0.2.59/")
			longest := g.longestGaps(local, func() {
				node.PowerCut()
				for _, url := range local {
					awaitText(g.nodes[(slices.Index(g.nodes, node)+1)%3], "first", func() (string, error) { return g.get(url) })
				}
				time.Sleep(time.Second)
			})
			t.Logf("The longest gaps without %s, which held the IPv4 address (%t): %s", node.Name, held, longest)
			node.PowerOn()
			g.awaitReady(g.nodes...)
		}
	})

	g.network.Case("a node in another subnet reaches the pods, in both families and under their policy", func(t *testing.T) {
		g.network.Claim(t, "198.51.100.1/24")
		require.NoError(t, g.network.AtGateway(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }))
		g.joinWorker(t, far, revised, "198.51.100.14/24", "198.51.100.1", "2001:db8:2::14/64")
		g.awaitReady(append(g.nodes, far)...)
		g.k.run(t, onlyClients, "apply", "-f", "-")
		onFar := "pods --selector=app=everywhere --field-selector=spec.nodeName=" + far.Name
		g.k.awaitOutput("Running", append(strings.Fields("get "+onFar), "-o", "jsonpath={.items[0].status.phase}")...)
		addresses := strings.Fields(g.k.get(t, onFar, ".items[0].status.podIPs[*].ip"))
		require.Len(t, addresses, 2)
		for _, address := range addresses {
			target := net.JoinHostPort(address, "8080")
			// The program is far larger than a packet, so the tunnel's smaller MTU matters.
			g.nodes[0].Within(2*time.Minute, func() error {
				_, err := g.k.try("", "exec", "deploy/client", "--", "/site", "get", "http://"+target+"/site")
				return err
			})
			_, err := g.k.try("", "exec", "deploy/web", "--", "/site", "reach", target)
			assert.ErrorContains(t, err, "i/o timeout")
		}
		awaitText(far, "first", func() (string, error) {
			return g.k.try("", "exec", g.k.get(t, onFar, ".items[0].metadata.name"), "--", "/site", "get",
				"http://web.default/edition")
		})
		routes := g.nodes[0].Shell("ip route")
		assert.Equal(t, 1, strings.Count(routes, "mks-vxlan"), routes)
	})
}

func TestSoakAddonsOnALoneNode(t *testing.T) {
	release := firstRelease(t)
	t.Parallel()
	g := upGroup(t, release, sandbox.Size{ControlPlanes: 1})
	node := g.nodes[0]
	g.installChart(t)
	g.checkChart(t)
	folder := paths.Volumes + "/" + g.k.get(t, "pvc/data-till-0", ".spec.volumeName")

	g.network.Case("a port that is taken is reported on the Service", func(t *testing.T) {
		for port, user := range map[string]string{"80": "by the Service default/till", "6443": "on node-1 by the node itself"} {
			g.k.run(t, "", "create", "service", "loadbalancer", "second", "--tcp", port)
			awaitText(node, "TCP port "+port+" is taken "+user,
				func() (string, error) { return g.k.try("", "describe", "service/second") })
			g.k.run(t, "", "delete", "service/second")
		}
	})

	g.network.Case("a new pod is never open, and the rules hold without the agent", func(t *testing.T) {
		g.k.run(t, "", "create", "namespace", "locked")
		g.k.run(t, `{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "none"},
			"spec": {"podSelector": {}, "policyTypes": ["Egress"]}}`, "apply", "--namespace=locked", "-f", "-")
		g.k.awaitOutput("serviceaccount/default", "get", "--namespace=locked", "serviceaccount/default", "-o", "name")
		for namespace, phase := range map[string]string{"locked": "Failed", "default": "Succeeded"} {
			g.k.run(t, "", "run", "eager", "--namespace", namespace, "--restart=Never",
				"--image=registry.example.test/shop/site:1", "--", "reach", "192.0.2.1:80")
			g.k.awaitOutput(phase, "get", "pod/eager", "--namespace", namespace, "-o", "jsonpath={.status.phase}")
		}
		signalAgent(t, node, "STOP")
		g.checkChartIsIsolated(t)
		signalAgent(t, node, "KILL")
		node.WaitForReady()
		g.checkChartIsIsolated(t)
	})

	g.network.Case("a claim grows", func(t *testing.T) {
		g.k.run(t, "", "patch", "pvc/data-till-0", "--patch", `{"spec": {"resources": {"requests": {"storage": "9Gi"}}}}`)
		g.k.awaitOutput("9Gi", "get", "pvc/data-till-0", "-o", "jsonpath={.status.capacity.storage}")
	})

	g.network.Case("each service can be turned off, and the doctor says what turning it on would change", func(t *testing.T) {
		off := new(false)
		g.change(t, node, func(s *spec) {
			s.Addons = v1alpha1.AddonsSpec{LocalStorage: off, LoadBalancer: off, NetworkPolicy: off, Metrics: off}
		})
		g.k.awaitOutput("", "get", "storageclass/local", "apiservice/v1beta1.metrics.k8s.io", "--ignore-not-found",
			"-o", "name")
		g.k.awaitOutput("{}", "get", "service/till", "-o", "jsonpath={.status.loadBalancer}")
		g.k.awaitOutput(receipt, "exec", "deploy/web", "--", "/site", "get", "http://till/receipt")
		doctor := g.must(t, node, "doctor", "-o", "json")
		assert.Contains(t, doctor, "would open these Services to the nodes' network: default/till")
		assert.Contains(t, doctor, "would drop the traffic that these don't allow: default/till, locked/none")
		g.change(t, node, func(s *spec) { s.Addons = v1alpha1.AddonsSpec{} })
		g.checkChart(t)
	})

	g.network.Case("deleting the claim deletes its folder", func(t *testing.T) {
		g.k.run(t, "", "delete", "statefulset/till", "pvc/data-till-0")
		g.k.awaitOutput("", "get", "pv", "-o", "name")
		assert.NotContains(t, node.Shell("ls -d "+paths.Volumes+"/* || true"), folder)
	})
}
