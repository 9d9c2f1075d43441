//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/paths"
)

// receipt is what the chart's pod keeps in its volume.
const receipt = "two coffees"

// installChart installs testdata/chart with real helm, and has its pod store the receipt.
func (g *group) installChart(t *testing.T) {
	words := append(g.network.Enter(), "helm", "install", "till", "testdata/chart", "--wait", "--timeout=5m")
	out, err := command.Command{
		Name: words[0], Args: words[1:], Env: []string{"KUBECONFIG=" + g.kubeconfig, "HOME=" + t.TempDir()},
	}.Run(t.Context())
	require.NoError(t, err, "%s", out)
	g.k.run(t, "", "exec", "till-0", "--", "/site", "write", "/data/receipt", receipt)
}

// hostOfChart returns the node that has the chart's volume.
func (g *group) hostOfChart(t *testing.T) *nstest.Node {
	name := g.k.get(t, "pod/till-0", ".spec.nodeName")
	return g.nodes[slices.IndexFunc(g.nodes, func(node *nstest.Node) bool { return node.Name == name })]
}

// awaitReceipt waits until the chart's Service has every node's address, and serves the receipt to the gateway at each.
func (g *group) awaitReceipt() {
	var addresses []string
	for _, node := range g.nodes {
		addresses = append(addresses, node.Address.String())
	}
	g.k.awaitOutput(strings.Join(addresses, " "), "get", "service/till", "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")
	for i, address := range addresses {
		awaitText(g.nodes[i], receipt, func() (string, error) { return g.get("http://" + address + "/receipt") })
	}
}

// checkChartIsIsolated checks that of the site's two pods only the client reaches the chart's.
func (g *group) checkChartIsIsolated(t *testing.T) {
	const url = "http://till.default.svc.cluster.local./receipt"
	g.k.awaitOutput(receipt, "exec", "deploy/client", "--", "/site", "get", url)
	g.k.awaitOutput("", "exec", "deploy/web", "--", "/site", "reach", "web.default.svc.cluster.local.:80")
	_, err := g.k.try("", "exec", "deploy/web", "--", "/site", "reach", g.k.get(t, "service/till", ".spec.clusterIP")+":80")
	assert.ErrorContains(t, err, "i/o timeout")
}

func (g *group) checkChart(t *testing.T) {
	g.awaitReceipt()
	g.checkChartIsIsolated(t)
	volume := g.k.get(t, "pvc/data-till-0", ".spec.volumeName")
	assert.Equal(t, "1001:2002", g.hostOfChart(t).Shell("stat -c %u:%g "+paths.Volumes+"/"+volume+"/receipt"))
	assert.Contains(t, g.hostOfChart(t).Shell("ctl status"), "localStorage (sizes are not enforced: this kernel has no quotas)")
	for _, node := range g.nodes {
		awaitText(node, node.Name, func() (string, error) { return g.k.try("", "top", "node", node.Name) })
	}
	// The node tier shows an autoscaler with figures.
	awaitText(g.nodes[0], "pods have no figures of their own",
		func() (string, error) { return g.k.try("", "describe", "hpa/till") })
}
