//go:build e2e && soak

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/status"
)

func TestSoakDataOutlivesOutagesPowerCutsAndTheBox(t *testing.T) {
	release := firstRelease(t)
	t.Parallel()
	c := bootLone(t, release)
	network, offsite := c.network, newOffsite(t, c.network)
	c.startLedger(t)
	volume := paths.Volumes + "/" + c.k.get(t, "pvc/data-ledger-0", ".spec.volumeName")
	offsite.schedule(c.Node, sqliteFolder)
	awaitBackup(c.Node, time.Time{})
	var lastSale string
	// backUpAgain waits for a scheduled backup, and notes the last row from before it.
	backUpAgain := func(t *testing.T) {
		lastSale = c.awaitSales(t, 1)
		awaitBackup(c.Node, time.Now().Add(time.Second))
	}
	awaitFault := func(words string) {
		c.WaitUntil(func(r status.Report) bool {
			return slices.ContainsFunc(r.Faults, func(f status.Fault) bool { return strings.Contains(f.Detail, words) })
		})
		assert.Contains(t, c.Shell("ctl doctor -o json || true"), words)
	}

	network.Case("a destination that is away is named, and the next backup succeeds", func(t *testing.T) {
		c.Shell(fmt.Sprintf("nft add table ip away; nft add chain ip away out '{type filter hook output priority 0;}'; "+
			"nft add rule ip away out ip daddr %s tcp dport 9000 reject", network.Gateway().Addr()))
		awaitFault("doesn't answer")
		c.Shell("nft delete table ip away")
		backUpAgain(t)
	})

	network.Case("power cuts in backups lose none, and retention holds", func(t *testing.T) {
		for _, delay := range []time.Duration{300 * time.Millisecond, time.Second, 2 * time.Second} {
			c.Shell("dd if=/dev/urandom bs=1M count=150 of=" + volume + "/scans; sync -f " + volume)
			c.Shell("ctl backup create >/dev/null 2>&1 &")
			time.Sleep(delay)
			c.PowerCycle()
			_, err := offsite.ctl(t, "backup", "verify", offsite.Place, "--key", offsite.keyFile)
			require.NoError(t, err)
			c.WaitForReady()
		}
		backUpAgain(t)
		c.Eventually(func() error {
			if list, err := offsite.ctl(t, "backup", "list", offsite.Place); err != nil || strings.Count(list, "whole") != 2 {
				return errors.Join(err, errors.New(list))
			}
			return nil
		})
	})

	network.Case("a pod's hooks stand in for the pause, and one that fails is named", func(t *testing.T) {
		c.k.run(t, "", "annotate", "pod/ledger-0", `monok8s.io/backup-pre=["/site", "nonsense"]`)
		awaitFault("monok8s.io/backup-pre of the pod default/ledger-0 has failed")
		c.k.run(t, "", "annotate", "--overwrite", "pod/ledger-0",
			`monok8s.io/backup-pre=["/site", "write", "/data/dump", "dumped"]`,
			`monok8s.io/backup-post=["/site", "write", "/data/dump", "removed"]`)
		backUpAgain(t)
		to := filepath.Join(t.TempDir(), "volume")
		_, err := offsite.ctl(t, "backup", "restore", offsite.Place, "--key", offsite.keyFile, "--volume",
			"default/data-ledger-0", "--to", to)
		require.NoError(t, err)
		dump, err := os.ReadFile(to + "/dump")
		require.NoError(t, err)
		assert.Equal(t, "dumped", string(dump))
		c.k.run(t, "", "annotate", "pod/ledger-0", "monok8s.io/backup-pre-", "monok8s.io/backup-post-")
		backUpAgain(t)
	})

	network.Case("one volume is restored alone, once no pod uses it", func(t *testing.T) {
		c.Shell(`echo 'spec: {backup: {schedule: 24h}}' > /tmp/daily.yaml; ctl config patch /tmp/daily.yaml`)
		key, err := os.ReadFile(offsite.keyFile)
		require.NoError(t, err)
		restore := fmt.Sprintf("echo %s > /tmp/key; ctl backup restore --key /tmp/key --volume default/data-ledger-0", key)
		_, err = c.Try(restore)
		assert.ErrorContains(t, err, "the pod default/ledger-0 uses the volume")
		c.k.run(t, "", "scale", "statefulset/ledger", "--replicas=0")
		c.k.run(t, "", "wait", "--for=delete", "pod/ledger-0", "--timeout=2m")
		c.Shell("rm " + volume + "/ledger.db*; " + restore)
		c.k.run(t, "", "scale", "statefulset/ledger", "--replicas=1")
		c.checkLedgerHas(t, lastSale)
	})

	network.Case("a wrong key installs nothing", func(t *testing.T) {
		stranger, err := age.GenerateHybridIdentity()
		require.NoError(t, err)
		disk := filepath.Join(t.TempDir(), "disk")
		_, err = offsite.ctl(t, "install", "--yes", "--disk", disk, "--image", release.File(t),
			"--restore", offsite.Place, "--key", writeTemp(t, "key.txt", stranger.String()))
		assert.ErrorContains(t, err, "the key doesn't open")
		assert.NoFileExists(t, disk)
	})

	network.Case("a replacement box finishes its restore after a power cut, "+
		"and names the volume that it lacks", func(t *testing.T) {
		c.k.run(t, latecomer, "apply", "-f", "-")
		c.k.awaitOutput("", "exec", "--namespace=late", "latecomer", "--", "/site", "write", "/data/note", "unsaved")
		lastSale = c.awaitSales(t, 1)
		_, err := c.Try("ctl backup create")
		require.ErrorContains(t, err, "it lacks the volume late/data")

		c = c.replaceBox(t, offsite, release, 2)
		c.PowerOn()
		c.await("a volume that is half restored", func() bool {
			unfinished, _ := filepath.Glob(c.Path(volume + ".restoring*/scans")) // The pattern is well-formed.
			return unfinished != nil
		})
		c.PowerCycle()
		c.WaitUntil(status.Report.Booted)
		c.takeKubeconfig(t)
		c.checkLedgerHas(t, lastSale)
		awaitFault("late/data")
		_, err = c.k.try("", "exec", "--namespace=late", "latecomer", "--", "/site", "write", "/data/note", "new")
		require.Error(t, err, "the pod must wait for a decision")
		assert.Empty(t, c.Shell("grep -rls AGE-SECRET-KEY /var/lib/monok8s/*.json || true"))

		c.k.run(t, "", "annotate", "pv", c.k.get(t, "--namespace=late pvc/data", ".spec.volumeName"), "monok8s.io/created-")
		c.k.awaitOutput("", "exec", "--namespace=late", "latecomer", "--", "/site", "write", "/data/note", "new")
	})
}

// checkStoredWithKey looks in etcd's log for a write of a Secret with a key, or with "" any. A value follows its name.
func checkStoredWithKey(t *testing.T, node *nstest.Node, secret, key string) {
	logs, err := filepath.Glob(node.Path(state.EtcdDir + "/member/wal/*.wal"))
	require.NoError(t, err)
	write := regexp.MustCompile(`(?s)secrets/default/` + secret + `.{1,8}k8s:enc:secretbox:v1:` + key)
	assert.True(t, slices.ContainsFunc(logs, func(file string) bool {
		log, err := os.ReadFile(file)
		return err == nil && write.Match(log)
	}), "%s has not stored the Secret %s with the key %q", node.Name, secret, key)
}

// latecomer has a volume that no backup can save, because its hook fails.
const latecomer = `{apiVersion: v1, kind: Namespace, metadata: {name: late}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: latecomer, namespace: late}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: late}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: latecomer, namespace: late, annotations: {monok8s.io/backup-pre: '["/site", "nonsense"]'}}
spec:
  serviceAccountName: latecomer
  containers:
    - {name: site, image: "registry.example.test/shop/site:1", args: [wait], volumeMounts: [{name: data, mountPath: /data}]}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
`

func TestSoakDataOfAClusterIsForItsNamedUsersOnly(t *testing.T) {
	release := firstRelease(t)
	t.Parallel()
	g := installGroup(t, release, 1)
	first, last, worker := g.nodes[0], g.nodes[2], g.nodes[3]
	early := []*nstest.Node{first, g.nodes[1], worker}
	for _, node := range early {
		node.PowerOn()
	}
	g.awaitReady(early...)
	var owner, contractor *group

	g.network.Case("the shared credentials are retired with no outage", func(t *testing.T) {
		_, err := g.ctl("user", "revoke", "kubernetes-admin")
		assert.ErrorContains(t, err, "without an admin")
		owner = g.addUser(t, "owner", "admin")
		checkWrites := keepWriting(t, &owner.k, owner.client)
		_, err = owner.ctl("user", "revoke", "kubernetes-admin")
		require.NoError(t, err)
		g.awaitRefused(t, "are retired", early...)
		_, err = owner.on(first, "kubeconfig")
		assert.ErrorContains(t, err, "is retired")
		owner.k.awaitPage("first", "web")
		checkWrites(t)
	})

	g.network.Case("a control plane joins afterwards, and reads the Secrets", func(t *testing.T) {
		plantSecret(t, owner.k, "safe")
		last.PowerOn()
		owner.awaitReady(g.nodes...)
		assert.Contains(t, owner.k.run(t, "", "get", "secrets", "--server=https://"+last.Address.String()+":6443"), "safe")
		g.awaitRefused(t, "are retired", g.nodes...)
	})

	g.network.Case("the key is rotated while clients write", func(t *testing.T) {
		checkWrites, start := keepWriting(t, &owner.k, owner.client), time.Now()
		_, err := owner.ctl("secrets", "rotate")
		require.NoError(t, err)
		t.Logf("rotated in %s", time.Since(start).Round(time.Second))
		checkWrites(t)
		var now struct{ Key string }
		require.NoError(t, json.Unmarshal([]byte(owner.must(t, last, "secrets", "status", "-o", "json")), &now))
		checkSecretIsReadable(t, owner.k, "safe")
		for _, node := range g.nodes[:3] {
			checkEtcdHidesSecret(t, node)
			checkStoredWithKey(t, node, "safe", now.Key)
		}
	})

	g.network.Case("the CAs' keys leave the boot partition", func(t *testing.T) {
		assert.Contains(t, last.Shell("ctl doctor -o json || true"), "ctl config remove-keys")
		owner.must(t, last, "config", "remove-keys")
		last.Reboot("ctl reboot")
		owner.awaitReady(g.nodes...)
		assert.NotContains(t, last.Shell("ctl doctor -o json || true"), "remove-keys")
	})

	g.network.Case("a revoked admin stays out after a reboot, while the API is down", func(t *testing.T) {
		contractor = owner.addUser(t, "contractor", "admin")
		owner.checkRevocation(t, contractor, "contractor")
		for _, node := range g.nodes {
			node.PowerCut()
		}
		for _, node := range []*nstest.Node{first, worker} {
			node.PowerOn()
			owner.must(t, node, "status")
			_, err := contractor.on(node, "status")
			assert.ErrorContains(t, err, "is revoked")
			_, err = g.on(node, "status")
			assert.ErrorContains(t, err, "are retired")
		}
	})

	g.network.Case("the owner of secrets.yaml gets back in", func(t *testing.T) {
		last.PowerOn()
		kubeconfig, err := g.ctl("create", "kubeconfig", "--secrets", g.dir+"/secrets.yaml", "--recovery")
		require.NoError(t, err)
		recovery := g.withKubeconfig(t, kubeconfig)
		first.WaitUntil(status.Report.Booted)
		assert.Contains(t, recovery.must(t, first, "user", "add", "heir", "--role", "admin"), "client-key-data")
		contractor.awaitRefused(t, "is revoked", first, last, worker)
	})
}
