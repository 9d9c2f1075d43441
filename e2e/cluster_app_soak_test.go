//go:build e2e && soak

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

func adding(objects string) func(string) string {
	return func(manifests string) string { return manifests + "---\n" + objects + "\n" }
}

func neverReady(manifests string) string {
	const args = `args: [serve, ":8080", /www, /edition]`
	return strings.Replace(nextObjects(manifests), args, args+"\n          readinessProbe: {httpGet: {port: 9}}", 1)
}

// openShop returns a cluster whose site has data of its own.
func openShop(t *testing.T, release qemutest.Release, size sandbox.Size) *group {
	g := upGroup(t, release, size)
	g.awaitReady(g.nodes...)
	for _, node := range g.nodes {
		node.Shell("mkdir -p /var/www; echo stock >/var/www/data; sync")
	}
	g.k.awaitPage("first", "web")
	return g
}

// orderFromHost applies an OSUpgrade that fetches a release from updateHost. more is YAML of further fields.
func (g *group) orderFromHost(t *testing.T, name string, release qemutest.Release, more string) {
	t.Helper()
	url := strings.Replace(g.network.Serve(release.File(t)), sandbox.Gateway.Addr().String(), updateHost, 1)
	g.k.run(t, fmt.Sprintf(`{apiVersion: monok8s.io/v1alpha1, kind: OSUpgrade, metadata: {name: %s}, spec: {
		desiredVersion: %s, imageURL: %q, checksum: %q, healthTimeout: 3m, flashProfile: fast, %s}}`,
		name, release.Version, url, release.Checksum(t), more), "apply", "-f", "-")
}

// awaitShop waits until the cluster has one edition of the site's image and objects, and no pod of another.
func (g *group) awaitShop(edition, objects string) {
	configMaps := map[string]string{"first": "retired settings first first", "next": "added settings next next"}
	g.k.awaitOutput(configMaps[objects], "get", "configmaps", "--selector=app=web",
		"-o", "jsonpath={.items[*].metadata.name} {..data.edition}")
	awaitObject(g.k, "pods --all-namespaces", func(pods corev1.PodList) error {
		for _, pod := range pods.Items {
			if !isReady(pod) && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && pod.Namespace != "broken" {
				return fmt.Errorf("%s is not ready", pod.Name)
			}
		}
		return nil
	})
	g.k.awaitOutput("", "get", "secrets", "--namespace=kube-system", "--field-selector=type=Opaque", "-o", "name")
	g.k.awaitPage(edition, "web")
	g.k.awaitOutput("stock", "exec", "deploy/client", "--", "/site", "get", "http://web.default.svc.cluster.local./data")
}

func TestSoakAppThatAReleaseBreaksGoesBack(t *testing.T) {
	first := shop{}.build(t)
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			t.Parallel()
			g := openShop(t, first, sandbox.Size{ControlPlanes: size})
			for i, c := range []struct {
				name  string
				shop  shop
				cause string
			}{
				{"an object is refused", shop{change: refusedObject}, `refuses ConfigMap typo .*dtaa`},
				{"the app crashes", shop{edition: "crashing"}, `Deployment default/web is not ready: .*the till is on fire`},
				{"the update server is lost", shop{lostHost: true}, `can't reach its update server.*` + updateHost},
				{"the app never becomes ready", shop{change: neverReady},
					`Deployment default/web is not ready: .*running, but not ready`},
				{"CoreDNS is broken", shop{change: adding(`{apiVersion: v1, kind: ConfigMap,
  metadata: {name: coredns, namespace: kube-system}, data: {Corefile: ".:53 {\n nonsense\n}"}}`)},
					`Deployment kube-system/coredns is not ready: .*nonsense`},
				{"kube-proxy is broken", shop{change: adding(`{apiVersion: apps/v1, kind: DaemonSet,
  metadata: {name: kube-proxy, namespace: kube-system},
  spec: {template: {spec: {containers: [{name: kube-proxy, args: [--nonsense]}]}}}}`)},
					`DaemonSet kube-system/kube-proxy is not ready: .*nonsense`},
			} {
				g.network.Case(c.name, func(t *testing.T) {
					c.shop.revision = i + 1
					release, name := c.shop.build(t), fmt.Sprint("broken-", i)
					g.orderFromHost(t, name, release, "")
					require.Equal(t, "Failed", g.follow(t, name, ends...))
					assert.Regexp(t, c.cause, g.k.get(t, "osu/"+name, ".status.message"))
					assert.Regexp(t, c.cause, g.k.run(t, "", "events", "--for=osu/"+name))
					if size == 1 {
						assert.Regexp(t, c.cause, g.k.get(t, "osup", ".items[*].status.failureReason"))
						assert.Regexp(t, c.cause, g.nodes[0].Shell("ctl logs --failed"))
						assert.Equal(t, first.Version, g.nodes[0].Status().Version)
					}
					g.awaitOneRelease()
					g.awaitShop("first", "first")
					g.k.run(t, "", "delete", "osu/"+name, "--cascade=foreground")
				})
			}
		})
	}
}

// awaitOneRelease waits until every node has committed the same release.
func (g *group) awaitOneRelease() {
	g.k.machine.Eventually(func() error {
		out, err := g.k.try("", "get", "monoksconfigs", "-A", "-o", "jsonpath={.items[*].status.version}")
		if versions := strings.Fields(out); err == nil && strings.Count(out+" ", versions[0]+" ") != len(g.nodes) {
			err = fmt.Errorf("the nodes have %s", out)
		}
		return err
	})
	g.awaitReady(g.nodes...)
}

const bystanders = `
{apiVersion: v1, kind: Namespace, metadata: {name: broken}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: crashing, namespace: broken}, spec: {selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: "registry.example.test/shop/site:1"}]}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: done}, spec: {template: {spec: {restartPolicy: Never,
  containers: [{name: a, image: "registry.example.test/shop/site:1", args: [write, /done, "yes"]}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: visitor}, spec: {serviceAccountName: default,
  containers: [{name: a, image: "registry.example.test/shop/site:1", args: [wait]}]}}`

// till is a workload that holds a port of the node.
const till = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME}, spec: {selector: {matchLabels: {app: NAME}},
  template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: a, image: "registry.example.test/shop/site:1",
    args: [serve, ":8080", /, /edition], ports: [{containerPort: 8080, hostPort: 8088}]}]}}}}`

func TestSoakAppFaultsThatAreNotTheReleasesFailNoTrial(t *testing.T) {
	withTill := func(name string) func(string) string {
		return adding(bystanders[1:] + "\n---\n" + strings.ReplaceAll(till, "NAME", name))
	}
	first := shop{change: withTill("old-till")}.build(t)
	next := shop{revision: 1, edition: "next",
		change: func(m string) string { return withTill("till")(nextObjects(m)) }}.build(t)
	third := shop{revision: 2, edition: "next", change: nextObjects}.build(t)
	t.Parallel()
	g := openShop(t, first, sandbox.Size{ControlPlanes: 1})
	node := g.nodes[0]

	g.network.Case("a broken app, a finished Job, deleted pods and a workload that the release removes",
		func(t *testing.T) {
			g.k.awaitOutput("1", "get", "job/done", "-o", "jsonpath={.status.succeeded}")
			g.orderFromHost(t, "next", next, `healthChecks: [{workload: {name: till}},
				{workload: {selector: {matchLabels: {app: web}}}},
			{condition: {apiVersion: batch/v1, kind: Job, name: done, type: Complete}},
				{http: {url: "http://192.0.2.11:8088/edition"}}]`)
			g.follow(t, "next", "verifying")
			g.k.run(t, "", "delete", "pods", "--selector=app!=till,!job-name", "--wait=false")
			require.Equal(t, "Completed", g.follow(t, "next", ends...))
			g.awaitShop("next", "next")
			g.k.awaitOutput("", "get", "deployment/old-till", "--ignore-not-found", "-o", "name")
		})

	g.network.Case("an update server that is down for both releases", func(t *testing.T) {
		const server = "192.0.2.99"
		takeDown := g.network.Claim(t, server+"/24")
		node.Reboot(strings.Replace(applyLine(t, g.network, third), sandbox.Gateway.Addr().String(), server,
			1) + " --health-timeout 3m")
		takeDown()
		awaitCommitted(node, third.Version, "A")
		assert.Contains(t, node.Console(), "the old release could not reach the update server either")
	})
}

var (
	inTrial = []moment{
		{"the images", "ok    SeedImages", 4 * time.Second},
		{"the manifests", "ok    WaitForNodeReady", 2 * time.Second},
		{"the rollout", "ok    WaitForNodeReady", 20 * time.Second},
	}
	inFallback = []moment{
		{"the reboot", "Rebooting to change slots", 5 * time.Second},
		{"the old images", "ok    SeedImages", 4 * time.Second},
		{"the undo", "ok    WatchNodes", time.Second},
	}
	atCommit = moment{"the commit", "ok    VerifyAndCommit", time.Second}
)

// cutAt cuts the power at a moment that comes after the first seen bytes of the console, and returns their new number.
func cutAt(t *testing.T, node *nstest.Node, random *rand.Rand, m moment, seen int) int {
	await(node, m.name, func() bool { return strings.Contains(node.Console()[seen:], m.after) })
	delay := time.Duration(random.Int64N(int64(m.span)))
	time.Sleep(delay)
	node.PowerCut()
	t.Logf("Cut %s into %s", delay.Round(time.Millisecond), m.name)
	seen = len(node.Console())
	node.PowerOn()
	return seen
}

// Each round has five cuts: for a good release, two in its trial and three from its commit on. For a broken one, one in
// its trial and four in its fallback.
func TestSoakAppPowerCutsLeaveOneReleaseWhole(t *testing.T) {
	first := shop{}.build(t)
	withTill := adding(strings.ReplaceAll(till, "NAME", "till"))
	good := shop{revision: 1, edition: "next", change: func(m string) string { return withTill(nextObjects(m)) }}.build(t)
	broken := shop{revision: 1, edition: "next",
		change: func(m string) string { return withTill(neverReady(m)) }}.build(t)
	for round := range (*cutCount + 4) / 5 {
		seed := *firstSeed + round
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			g, random := openShop(t, first, sandbox.Size{ControlPlanes: 1}), rand.New(rand.NewPCG(seed, 0))
			node, pick := g.nodes[0], func(from []moment) moment { return from[random.IntN(len(from))] }
			release, ends, edition, deployments := good, good, "next", "client till web"
			moments := []moment{pick(inTrial), pick(inTrial), atCommit, pick(inTrial), pick(inFallback[1:])}
			if seed%2 == 1 {
				release, ends, edition, deployments = broken, first, "first", "client web"
				moments = []moment{pick(inTrial), inFallback[0], pick(inFallback[1:]), inFallback[2], inFallback[2]}
			}
			seen := len(node.Console())
			g.orderFromHost(t, "next", release, "")
			await(node, "the trial", func() bool { return strings.Contains(node.Console()[seen:], "(on trial)") })
			seen += strings.Index(node.Console()[seen:], "(on trial)")
			for _, m := range moments {
				seen = cutAt(t, node, random, m, seen)
			}
			node.WaitUntil(func(r status.Report) bool { return r.Booted() && !r.Trial && r.Version == ends.Version })
			g.awaitShop(edition, edition)
			g.k.awaitOutput(deployments, "get", "deployments", "-o", "jsonpath={.items[*].metadata.name}")
			assert.NotContains(t, g.k.run(t, "", "get", "deployment/web", "-o", "yaml"), "readinessProbe")
		})
	}
}
