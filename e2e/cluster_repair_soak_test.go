//go:build e2e && soak

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/kubeadm/state"
)

// damageImages cuts a seeded image short, and leaves the runtime's store beyond use.
const damageImages = `
truncate -s 1000000 $(ls -S /var/lib/monok8s/images/blobs/sha256/* | head -n 1)
head -c 65536 /dev/urandom >/tmp/noise; mv /tmp/noise /var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db
sync -f /data`

func TestSoakClusterOfOneRepairsItself(t *testing.T) {
	r := buildReleases(t)
	t.Parallel()
	c := installLone(t, r.old)
	c.PowerOn()
	for _, step := range []string{"RepairFiles", "WaitForAPIServer"} {
		c.awaitConsole("ok    " + step)
		c.PowerCycle()
	}
	c.connect(t)
	formed := c.k.clusterID(t)

	c.Case("the power went twice in kubeadm init, and the cluster serves", func(*testing.T) { c.awaitSite("first") })

	c.Case("pods don't notice that the agent is killed", c.checkPodsOutliveTheAgent)

	c.Case("half-written files are repaired, and that is logged", func(t *testing.T) {
		c.Shell(damageFiles + damageImages)
		c.PowerCycle()
		c.WaitForReady()
		c.checkFilesWereRepaired(t)
		assert.True(t, c.logged("agent", "repairing an image's blob"))
		assert.Contains(t, c.Console(), "its store is wiped")
		assert.Equal(t, formed, c.k.clusterID(t))
		c.awaitSite("first")
	})

	c.Case("images that were collected come back with no network", func(t *testing.T) {
		release, err := image.Peek(t.Context(), r.old.File(t))
		require.NoError(t, err)
		runtime, err := cri.NewClient("unix://"+c.Path("/run/containerd/containerd.sock"), c.Name)
		require.NoError(t, err)
		for _, ref := range release.Kubernetes.Images.All() {
			require.NoError(t, runtime.RemoveImage(t.Context(), ref))
		}
		require.NoError(t, runtime.StopStaticPod(t.Context(), "kube-scheduler"))
		c.Eventually(func() error { return runtime.StaticPodRuns(t.Context(), "kube-scheduler") })
		c.k.awaitOutput("Pulling", "get", "events", "-n", "kube-system",
			"--field-selector", "reason=Pulling,involvedObject.name=kube-scheduler-"+c.Name,
			"-o", "jsonpath={.items[0].reason}")
	})

	c.Case("an upgrade without room is refused before it starts", func(t *testing.T) {
		fill(t, c.Path("/var/filler"), 700<<20)
		_, err := c.Try(applyLine(t, c.network, r.next))
		assert.ErrorContains(t, err, "free, and the upgrade needs")
		c.Shell("rm /var/filler")
		assert.Empty(t, c.Status().SlotB)
	})

	c.Case("a kubeadm step that keeps crashing is undone, and the API serves again", func(t *testing.T) {
		c.Shell(`echo 'if [ "$4" = control-plane ]; then
				sed -i s/--secure-port/--no-such-flag/ /etc/kubernetes/manifests/kube-apiserver.yaml
			fi
			if [ "$4" = preflight ] && [ $(wc -l </var/tries) != 2 ]; then echo >>/var/tries; kill -SEGV $PPID; exit; fi
			if [ "$4" = control-plane ]; then kill -KILL $PPID; exit; fi' >/var/sabotage; : >/var/tries`)
		c.order(t, "crashes", r.broken)
		require.Equal(t, "Failed", c.k.outcome(t, "crashes"))
		assert.Contains(t, c.k.get(t, "osu/crashes", ".status.message"),
			"failed 3 times, and was undone: ctl: signal: killed")
		assert.Contains(t, c.Shell("cat /etc/kubernetes/manifests/kube-apiserver.yaml"), "--secure-port")
		c.awaitTag("component=kube-apiserver", r.old.Version)
		c.awaitTag("component=etcd", r.nextEtcd)
		c.awaitSite("first")
	})

	newest := paths.Backups + "/000002-upgrade.tar.zst"
	c.Case("a corrupt database is not replaced by an empty one, and the console names the backup", func(t *testing.T) {
		c.k.run(t, "", "create", "configmap", "after-the-backup")
		revision := c.k.get(t, "configmap/after-the-backup", ".metadata.resourceVersion")
		c.Shell("head -c 1000000 /dev/urandom >/var/noise; mv /var/noise /var/lib/etcd/member/snap/db; sync -f /data")
		c.PowerCycle()
		c.awaitConsole("etcd keeps stopping")
		c.Shell("rm -r /var/lib/etcd/member; sync -f /data")
		c.PowerCycle()
		c.awaitConsole("FAIL  CheckEtcdData: etcd's database /var/lib/etcd/member/snap/db is missing or empty")
		assert.GreaterOrEqual(t, strings.Count(c.Console(), "run: ctl etcd restore "+newest), 2)
		assert.NotContains(t, c.Shell("ls /var/lib/etcd"), "member")

		_, err := c.Try("ctl etcd restore /etc/passwd")
		require.ErrorContains(t, err, "nothing was changed")
		c.Reboot("ctl etcd restore " + newest)
		c.WaitForReady()
		assert.Equal(t, formed, c.k.clusterID(t))
		c.k.run(t, "", "create", "configmap", "after-the-backup")
		restored := c.k.get(t, "configmap/after-the-backup", ".metadata.resourceVersion")
		assert.Greater(t, number(t, restored), number(t, revision)+1e8)
		c.k.awaitOutput("Paused", "get", "osu/crashes", "-o", "jsonpath={.status.reason}")
	})

	c.Case("a backup brings the cluster back on a blank disk", func(t *testing.T) {
		c.restoreOnBlankDisk(t, r.next)
		assert.Equal(t, formed, c.k.clusterID(t), "the kubeconfig from before still works")
		c.k.run(t, "", "get", "configmap", "after-the-backup")
		assert.Contains(t, c.kubeadmConfig(t), "kubernetesVersion: "+r.nextKubernetes)
		assert.False(t, backup.RestorePending(state.Root(c.Path("/"))))
		c.awaitSite("next")
	})
}

// fill takes all but so many bytes of a file system, and writes none.
func fill(t *testing.T, path string, leave int64) {
	file, err := os.Create(path)
	require.NoError(t, err)
	defer file.Close()
	var stat unix.Statfs_t
	require.NoError(t, unix.Fstatfs(int(file.Fd()), &stat))
	require.NoError(t, unix.Fallocate(int(file.Fd()), 0, 0, int64(stat.Bavail)*stat.Bsize-leave))
}
