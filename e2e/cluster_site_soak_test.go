//go:build e2e && soak

package e2e

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/provision"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/status"
)

const plantedKey = "5ec2e7" + "0123456789abcdef0123456789abcdef0123456789abcdef0123456789"

const plantedInPatch = "words-in-a-patch"

// volumes stands for local-path-provisioner's helper and a CSI driver, and a pod that uses both.
const volumes = `apiVersion: v1
kind: Pod
metadata: {name: volumes}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: driver
      image: example.com/shop/site:1
      args: [wait]
      securityContext: {privileged: true}
      volumeMounts: [{name: plugins, mountPath: /plugins, mountPropagation: Bidirectional}]
    - name: user
      image: mirrored.example.test/shop/site:1
      args: [wait]
      volumeMounts:
        - {name: plugins, mountPath: /plugins, mountPropagation: HostToContainer}
        - {name: local, mountPath: /local}
  volumes:
    - {name: plugins, hostPath: {path: /var/lib/kubelet/plugins/shop, type: DirectoryOrCreate}}
    - {name: local, hostPath: {path: /opt/local-path-provisioner/pvc-1, type: DirectoryOrCreate}}
`

const overIPv6 = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web6"},
	"spec": {"ipFamilies": ["IPv6"], "selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}}`

func TestSoakClusterAtARemoteSite(t *testing.T) {
	old, revised := firstRelease(t), revisedRelease(t)
	t.Parallel()
	g := newGroup(t, 2)
	node, worker := g.nodes[0], g.nodes[1]
	outside, lease := serveOutside(t, g.network), serveDHCP(t, g.network, 11)
	serveNTP(t, g.network)
	outside.serveImage(t, "shop/site", buildSite(t, "amd64"))
	outside.serveImage(t, "cache/shop/site", buildSite(t, "amd64"))
	g.installFirst(t, old, func(s *spec) {
		s.Network.ManagementCIDR, s.Network.ManagementGateway, s.Network.Firewall = "", "", true
		s.Network.ManagementIPv6CIDR = "2001:db8::11/64"
		s.PodSubnetIPv6, s.ServiceSubnetIPv6 = "fd00:10:244::/56", "fd00:10:96::/112"
		s.Network.HTTPProxy, s.ExtraCAs = outside.proxyURL, []string{outside.ca}
		s.ControlPlaneCertKey, s.MetricsAddress = plantedKey, ":9100"
		s.KubeadmPatch = "kind: ClusterConfiguration\napiServer: {extraArgs: [{name: event-ttl, value: 3h}]} # " +
			plantedInPatch
	})
	node.PowerOn()
	g.awaitReady(node)
	fetch := func(service string) { g.k.awaitPage("first", service) }

	g.network.Case("it forms a dual-stack cluster behind its firewall, with a kubeadm patch", func(t *testing.T) {
		g.k.run(t, overIPv6, "apply", "-f", "-")
		fetch("web")
		fetch("web6")
		assert.Contains(t, g.k.get(t, "service/web6", ".spec.clusterIP"), "fd00:10:96::")
		assert.Regexp(t, "(?s)--shutdown-watch.*--event-ttl=3h",
			node.Shell("cat /etc/kubernetes/manifests/kube-apiserver.yaml"))
		assert.Contains(t, g.must(t, node, "doctor"), "as 192.0.2.1 says", "DHCP's time server")
		awaitText(node, `monok8s_certificate_expiry_timestamp_seconds{name="apiserver.crt"}`, func() (string, error) {
			return g.get("http://192.0.2.11:9100/metrics")
		})
	})

	g.network.Case("a mirror with a login restarts only the runtime, and images come through the proxy", func(t *testing.T) {
		kubelet, etcd, runtime := pidOf(t, node, "kubelet"), pidOf(t, node, "etcd"), pidOf(t, node, "containerd")
		g.change(t, node, func(s *spec) {
			s.RegistryMirrors = map[string]string{"mirrored.example.test": "https://example.com/cache"}
			s.RegistryAuth = `{"auths": {"example.com": {"username": "shop", "password": "` + registryPassword + `"}}}`
			s.RuntimePatch = "[debug]\nformat = 'json' # " + plantedInPatch
		})
		awaitShell(node, `"level":"info"`, "ctl logs containerd")
		g.k.run(t, volumes, "apply", "-f", "-")
		g.k.awaitOutput("Running", "get", "pod/volumes", "-o", "jsonpath={.status.phase}")
		assert.Equal(t, kubelet, pidOf(t, node, "kubelet"))
		assert.Equal(t, etcd, pidOf(t, node, "etcd"))
		assert.NotEqual(t, runtime, pidOf(t, node, "containerd"))
	})

	g.network.Case("a pod uses local-path-provisioner's folder, and a mount that a driver shares", func(t *testing.T) {
		for _, line := range []string{
			"driver -- /site mount /plugins/v", "user -- /site write /plugins/v/f shared",
			"user -- /site write /local/f local",
		} {
			g.k.run(t, "", strings.Fields("exec volumes -c "+line)...)
		}
		assert.Equal(t, "shared", node.Shell("cat /var/lib/kubelet/plugins/shop/v/f"))
		assert.Equal(t, "local", node.Shell("cat /data/opt/local-path-provisioner/pvc-1/f"))
		assert.Equal(t, "1", node.Shell("grep -c shop/v /proc/mounts"))
		g.k.run(t, "", "delete", "pod/volumes", "--wait=false")
	})

	g.network.Case("a kubelet that a patch crashes is named, and the next patch fixes it", func(t *testing.T) {
		g.change(t, node, func(s *spec) { s.KubeletPatch = "featureGates: {NoSuchGate: true}" })
		awaitCause(node, "services", "NoSuchGate")
		awaitShell(node, "Problem   kubelet ", "ctl status --brief")
		g.change(t, node, func(s *spec) { s.KubeletPatch, s.NodeLabels = "maxPods: 77", map[string]string{"shelf": "3"} })
		g.k.awaitOutput("77 3", "get", "node", node.Name, "-o", "jsonpath={.status.capacity.pods} {.metadata.labels.shelf}")
	})

	g.network.Case("what can't change is refused, and so is a kubelet's certificate", func(t *testing.T) {
		otherSubnet := edited(t, g.must(t, node, "config", "get"), func(s *spec) { s.PodSubnet = "10.1.0.0/16" })
		_, err := g.on(node, "config", "apply", otherSubnet)
		assert.ErrorContains(t, err, "spec.podSubnet: can't change")
		assert.ErrorContains(t, err, "ctl reset")
		kubelets := node.Shell("kubectl --kubeconfig " + state.KubeletKubeconfig + " config view --flatten")
		_, err = g.on(node, "status", "--kubeconfig", writeTemp(t, "kubeconfig", kubelets))
		assert.ErrorContains(t, err, "system:node:node-1 is not in the group")
	})

	g.network.Case("DHCP gives it another address, and the cluster follows", func(t *testing.T) {
		mentionsOldAddress := `grep -rl '192\.0\.2\.11\b' /etc/kubernetes || [ $? = 1 ]` // 1 is for no match.
		require.NotEmpty(t, node.Shell(mentionsOldAddress))
		lease.Store(21)
		awaitConsole(node, "The cluster now knows this node by 192.0.2.21")
		node.Address = netip.MustParseAddr("192.0.2.21")
		require.NoError(t, os.WriteFile(g.kubeconfig, []byte(g.must(t, node, "kubeconfig")), 0o600))
		g.awaitReady(node)
		g.k.awaitOutput("192.0.2.21", "get", "node", node.Name, "-o", "jsonpath={.status.addresses[0].address}")
		g.k.run(t, strings.ReplaceAll(overIPv6, "web6", "after"), "apply", "-f", "-")
		fetch("after")
		assert.Empty(t, node.Shell(mentionsOldAddress))
	})

	g.network.Case("with no API, it gives logs and a bundle, and takes a config and a release", func(t *testing.T) {
		node.Shell("mv /etc/kubernetes/manifests/kube-apiserver.yaml /var")
		awaitCause(node, "api", "doesn't answer")
		assert.Contains(t, g.must(t, node, "logs", "-n", "-1"), "agent started")
		g.must(t, node, "support", filepath.Join(g.dir, "bundle.tar.gz"))
		g.must(t, node, "etcd", "snapshot", filepath.Join(g.dir, "backup"))
		_, err := backup.Read(filepath.Join(g.dir, "backup"), new(strings.Builder))
		assert.NoError(t, err)
		g.change(t, node, func(s *spec) { s.Network.DNSSearchDomains = []string{"shop.example"} })
		awaitShell(node, "shop.example", "cat /etc/resolv.conf")
		assert.Contains(t, g.must(t, node, "upgrade", "apply", revised.File(t), "--profile", "fast"), "rebooting")
		node.WaitUntil(func(s status.Report) bool { return s.Version == revised.Version && !s.Trial })
	})

	g.network.Case("it comes back with certificates that have expired, and renews them", func(t *testing.T) {
		signalAgent(t, node, "STOP") // Or it would renew them at once.
		ageCertificates(t, node, 400, "")
		node.PowerCycle()
		node.WaitForReady()
		assert.Regexp(t, "Renewed for a year: admin.conf, controller-manager.conf, .*apiserver.crt, .*etcd/server.crt",
			node.Console())
		awaitCause(node, "", "")
	})

	g.network.Case("it renews them while it runs, months before they end", func(t *testing.T) {
		etcd := pidOf(t, node, "etcd")
		ageCertificates(t, node, 300, "scheduler.conf")
		awaitConsole(node, "Renewed for a year: scheduler.conf")
		awaitConsole(node, "its credentials are new")
		awaitShell(node, "running", "ctl status | grep 'WatchCertificates *Done'; pidof kube-scheduler; echo running")
		assert.Equal(t, etcd, pidOf(t, node, "etcd"))
	})

	g.network.Case("a worker's token has expired, and a config with a new one is enough", func(t *testing.T) {
		invitation := func(ttl string) string {
			text, err := g.ctl("join-config", "--role", "worker", "--ttl", ttl, "--for", g.describe(worker))
			require.NoError(t, err)
			return edited(t, text, func(s *spec) {
				s.SharedKernel, s.Network.ManagementIface = true, "eth0"
				s.Network.ManagementIPv6CIDR, s.Network.Firewall = "2001:db8::12/64", true
			})
		}
		worker.Install(revised, "--config", invitation("1s"))
		worker.PowerOn()
		awaitCause(worker, "boot", "spec.bootstrapToken: it has expired")
		text, err := os.ReadFile(invitation("1h"))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(worker.Path("/tmp/monok8s.yaml"), text, 0o600))
		worker.Shell("ctl config apply /tmp/monok8s.yaml")
		g.awaitReady(node, worker)
		assert.Contains(t, g.must(t, worker, "doctor"), "192.0.2.21:6443 is ready")
	})

	g.network.Case("a worker whose certificate expires under it joins again", func(t *testing.T) {
		secrets, err := provision.ReadSecrets(filepath.Join(g.dir, provision.SecretsFile))
		require.NoError(t, err)
		ca, err := keys.Parse(secrets.ClusterKeys)
		require.NoError(t, err)
		cert, key, err := ca.Sign(keys.Node(worker.Name), -time.Second)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(worker.Path("/tmp/expired"), append(cert, key...), 0o600))
		worker.Shell("cat /tmp/expired >/var/lib/kubelet/pki/kubelet-client-current.pem")
		awaitConsole(worker, "has expired, so the node joins its cluster again")
		g.awaitReady(node, worker)
		awaitCause(worker, "", "")
	})

	g.network.Case("pods reach each other across nodes, in both families", func(t *testing.T) {
		g.k.run(t, "", "patch", "deploy/client", "-p", `{"spec": {"template": {"spec": {"nodeName": "node-2"}}}}`)
		g.k.awaitOutput(worker.Name, "get", "pods", "-l", "app=client", "-o", "jsonpath={.items[*].spec.nodeName}")
		fetch("web")
		fetch("web6")
		assert.Equal(t, []string{"example.com:443"}, outside.hosts(), "the cluster's own traffic took the proxy")
	})

	g.network.Case("no secret is in a log, a status, an event, a command line or the bundle", func(t *testing.T) {
		secrets, err := provision.ReadSecrets(filepath.Join(g.dir, provision.SecretsFile))
		require.NoError(t, err)
		bundle, err := command.Run(t.Context(), "tar", "-xzOf", filepath.Join(g.dir, "bundle.tar.gz"))
		require.NoError(t, err)
		require.Contains(t, string(bundle), "agent started")
		texts := map[string]string{
			"the bundle": string(bundle),
			"the API":    g.k.run(t, "", "get", "events,monoksconfigs,nodes,pods,configmaps", "-A", "-o", "yaml"),
		}
		for _, n := range g.nodes {
			awaitCause(n, "", "")
			texts[n.Name+"'s console"] = n.Console()
			texts[n.Name+"'s reports"] = n.Shell("ctl status -o json; ctl doctor; ctl config get")
			// A log or a process may go while it is read, so these are tried until one pass has read them all.
			for where, source := range map[string]struct{ script, known string }{
				"logs":          {"find " + paths.Logs + " /var/log/pods -type f -exec cat {} +", "agent started"},
				"command lines": {"cat /proc/[0-9]*/cmdline", "kubelet"},
			} {
				awaitText(n, source.known, func() (string, error) {
					text, err := n.Try(source.script)
					texts[n.Name+"'s "+where] = text
					return text, err
				})
			}
		}
		workerToken := worker.Shell("ctl config get --secrets | sed -n 's/.*bootstrapToken: //p'")
		require.Regexp(t, `^\w{6}\.\w{16}$`, workerToken)
		for _, secret := range []string{
			proxyPassword, registryPassword, plantedKey, plantedInPatch, secrets.BootstrapToken[7:], workerToken[7:],
			secrets.ClusterKeys[1000:1040], node.Shell("sed -n 2p /etc/kubernetes/pki/ca.key"),
		} {
			for where, text := range texts {
				assert.False(t, strings.Contains(text, secret), "%s has %s", where, secret)
			}
		}
	})

	g.network.Case("with a worker, the control plane can't follow another address, and says so", func(*testing.T) {
		lease.Store(31)
		awaitCause(node, "address", "the cluster knows this node by 192.0.2.21, but eth0 now has 192.0.2.31/24, "+
			"and the cluster's other nodes know only the old one")
	})
}
