//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/qemu/qemutest"
)

// sandboxUser types `ctl sandbox` commands for one folder.
type sandboxUser struct {
	t   *testing.T
	dir string
	// cgroups and processes are those that the sandbox has been seen to use.
	cgroups   []string
	processes []int
}

// commandResult is what the user sees of one command.
type commandResult struct {
	code           int
	stdout, stderr string
}

func newSandboxUser(t *testing.T) *sandboxUser {
	// The path is longer than a socket's may be.
	u := &sandboxUser{t: t, dir: filepath.Join(t.TempDir(), strings.Repeat("long name ", 10)+"sandbox")}
	before := nstest.HostSettings(t)
	t.Cleanup(func() {
		u.must("down")
		u.checkStopped()
		assert.Equal(t, before, nstest.HostSettings(t))
	})
	return u
}

func (u *sandboxUser) step(name string, test func(t *testing.T)) { qemutest.Case(&u.t, name, test) }

func (u *sandboxUser) try(verb string, args ...string) commandResult {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, qemutest.Ctl(u.t), slices.Concat([]string{"sandbox", verb, "--dir", u.dir}, args)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = &stdout, &stderr, append(os.Environ(), "KUBECONFIG=")
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(&stderr, err)
	}
	return commandResult{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (u *sandboxUser) must(verb string, args ...string) commandResult {
	u.t.Helper()
	got := u.try(verb, args...)
	require.Zero(u.t, got.code, "ctl sandbox %s %s: %s", verb, args, got.stderr)
	return got
}

func (u *sandboxUser) refused(cause, verb string, args ...string) {
	u.t.Helper()
	got := u.try(verb, args...)
	assert.Equal(u.t, 1, got.code, "ctl sandbox %s %s", verb, args)
	assert.Contains(u.t, got.stderr, cause)
}

func (u *sandboxUser) eventually(check func() error) {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	require.NoError(u.t, retry.Backoff{First: 50 * time.Millisecond, Max: time.Second}.Do(ctx, check))
}

// status also notes the sandbox's processes and cgroups, for checkStopped.
func (u *sandboxUser) status() (now sandbox.Status) {
	u.t.Helper()
	require.NoError(u.t, json.Unmarshal([]byte(u.must("status", "-o", "json").stdout), &now))
	if !now.Running {
		return now
	}
	u.processes = slices.Concat(u.processes, []int{now.HolderPID}, childrenOf(u.t, now.HolderPID))
	var state syscall.Stat_t
	require.NoError(u.t, syscall.Stat(filepath.Join(u.dir, "sandbox-state"), &state))
	name := fmt.Sprintf("monok8s-sandbox-%d-%d", state.Dev, state.Ino)
	found := slices.DeleteFunc([]string{"/sys/fs/cgroup/" + name, "/sys/fs/cgroup/unified/" + name}, isMissing)
	require.Len(u.t, found, 1)
	u.cgroups = append(u.cgroups, found[0])
	return now
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}

func childrenOf(t *testing.T, pid int) (children []int) {
	files, err := filepath.Glob("/proc/[0-9]*/status")
	require.NoError(t, err)
	for _, file := range files {
		// A process that has just ended has no file, and is no child.
		if text, _ := os.ReadFile(file); bytes.Contains(text, fmt.Appendf(nil, "\nPPid:\t%d\n", pid)) {
			children = append(children, int(number(t, filepath.Base(filepath.Dir(file)))))
		}
	}
	require.NotEmpty(t, children)
	return children
}

// leftovers returns the sandbox's processes, cgroups and loop devices that are still on the host.
func (u *sandboxUser) leftovers() []string {
	left := slices.DeleteFunc(slices.Clone(u.cgroups), isMissing)
	for _, pid := range u.processes {
		if program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); err == nil {
			left = append(left, fmt.Sprint(pid, " ", program))
		}
	}
	return append(left, u.loopDevices()...)
}

func (u *sandboxUser) loopDevices() []string {
	files, err := filepath.Glob("/sys/block/loop*/loop/backing_file")
	require.NoError(u.t, err)
	return slices.DeleteFunc(files, func(file string) bool {
		backing, _ := os.ReadFile(file) // Another test may have just freed the device.
		return !strings.HasPrefix(string(backing), u.dir+"/")
	})
}

func (u *sandboxUser) checkStopped() {
	u.t.Helper()
	assert.Empty(u.t, u.leftovers())
	u.cgroups, u.processes = nil, nil
}

func (u *sandboxUser) awaitStopped() {
	u.t.Helper()
	u.eventually(func() error {
		if left := u.leftovers(); len(left) > 0 {
			return fmt.Errorf("still on the host: %q", left)
		}
		return nil
	})
	u.checkStopped()
}

// awaitFirstNode waits until node-1 is in some state.
func (u *sandboxUser) awaitFirstNode(holds func(sandbox.NodeStatus) bool) {
	u.t.Helper()
	u.eventually(func() error {
		if node := u.status().Nodes[0]; !holds(node) {
			return fmt.Errorf("the node is %+v", node)
		}
		return nil
	})
}

func (u *sandboxUser) shell(node, script string) string {
	u.t.Helper()
	return strings.TrimSpace(u.must("exec", node, "--", "sh", "-ec", script).stdout)
}

// askToStop runs ctl reboot or ctl poweroff on node-1. The shutdown may kill that command before it has exited.
func (u *sandboxUser) askToStop(command string) {
	u.t.Helper()
	const killed = -1
	got := u.try("exec", "node-1", "--", "ctl", command)
	require.Contains(u.t, []int{0, killed}, got.code, got.stderr)
}

// pings reports whether node-1 gets an answer from node-2.
func (u *sandboxUser) pings() bool {
	u.t.Helper()
	out := u.try("exec", "node-1", "--", "busybox", "ping", "-c", "1", "-W", "1", "192.0.2.12")
	require.Contains(u.t, out.stdout, "1 packets transmitted", out.stderr)
	return out.code == 0
}

func (u *sandboxUser) awaitPing() {
	u.t.Helper()
	u.eventually(func() error {
		if !u.pings() {
			return errors.New("node-2 doesn't answer node-1")
		}
		return nil
	})
}

func TestClusterSandboxTakesItsCommandsInAnyOrder(t *testing.T) {
	release, other := bare("v1.36.3").File(t), bare("v1.36.3-r1").File(t)
	t.Parallel()
	u := newSandboxUser(t)
	config := writeTemp(t, "site.env", "MKS_DNS_SEARCH_DOMAINS=shop.example\n")
	up := []string{"--image", release, "--workers", "1", "--config", config}
	isReady := func(node sandbox.NodeStatus) bool { return node.Ready }

	u.step("before up, down does nothing and the others point to up", func(t *testing.T) {
		assert.Contains(t, u.must("down").stderr, "There is no sandbox")
		for _, line := range []string{"status", "run -- true", "exec node-1 -- true", "console node-1", "cut node-1"} {
			words := strings.Fields(line)
			u.refused("`ctl sandbox up --image FILE", words[0], words[1:]...)
		}
		assert.NoDirExists(t, u.dir)
	})

	u.step("up leaves the nodes running, with the user's config", func(t *testing.T) {
		got := u.must("up", up...)
		assert.Contains(t, got.stderr, "no security boundary")
		assert.Regexp(t, `node-1 +192.0.2.11 +connected +v1.36.3 +A +Ready\nnode-2 +192.0.2.12 .* Ready\n`, got.stdout)
		assert.Contains(t, u.shell("node-2", "cat /etc/resolv.conf"), "shop.example")
		assert.Len(t, u.loopDevices(), 2)
		u.awaitPing()
	})

	u.step("run and exec give the command's output and exit status", func(t *testing.T) {
		assert.Contains(t, u.must("run", "--", "ctl", "--node", "192.0.2.11", "net").stdout, "192.0.2.11/24")
		got := u.try("run", "--", "sh", "-c", `echo "$KUBECONFIG"; exit 7`)
		assert.Equal(t, []any{7, u.dir + "/kubeconfig\n"}, []any{got.code, got.stdout})
		got = u.try("exec", "node-2", "--", "sh", "-c", "cat /etc/hostname; exit 9")
		assert.Equal(t, []any{9, "node-2\n"}, []any{got.code, got.stdout})
		assert.Equal(t, u.shell("node-1", "grep CapBnd /proc/1/status"), u.shell("node-1", "grep CapBnd /proc/self/status"))
		u.refused("not found", "run", "--", "no-such-program")
		u.refused(`no node named "node-3"; it has node-1, node-2`, "cut", "node-3")
	})

	u.step("a second up changes nothing, and refuses another cluster", func(t *testing.T) {
		before := u.status()
		u.must("up", up...)
		u.must("up")
		u.refused("from another release", "up", "--image", other)
		u.refused("(control planes: 1, workers: 1); run `ctl sandbox down", "up", "--workers", "2")
		u.refused("with another config", "up", "--config", writeTemp(t, "site.env", "MKS_DNS_SEARCH_DOMAINS=a.example"))
		assert.Contains(t, u.must("start", "node-1").stderr, "node-1 is on already")
		assert.Contains(t, u.must("heal", "node-1").stderr, "node-1 is connected already")
		assert.Equal(t, before, u.status())
	})

	u.step("a cut loses what was not synced, and may be repeated", func(t *testing.T) {
		u.shell("node-1", "echo kept >/var/kept; sync -f /data; echo lost >/var/lost")
		assert.Contains(t, u.must("cut", "node-1").stderr, "node-1 is now off")
		assert.Contains(t, u.must("cut", "node-1").stderr, "node-1 is off already")
		u.refused("node-1 is off; `ctl sandbox start node-1", "exec", "node-1", "--", "true")
		assert.Regexp(t, "(?s)node-1 is Ready.*--- power cut ---\n$", u.must("console", "node-1").stdout)
		u.must("start", "node-1")
		u.must("cut", "node-1")
		u.must("start", "node-1")
		assert.Equal(t, "kept", u.shell("node-1", "touch /var/lost; cat /var/kept /var/lost"))
		u.awaitFirstNode(isReady)
	})

	u.step("a partition outlasts a reboot and a power cut, until heal", func(t *testing.T) {
		u.must("partition", "node-1")
		assert.Contains(t, u.must("partition", "node-1").stderr, "node-1 is partitioned already")
		assert.False(t, u.pings())
		boot := u.status().Nodes[0].PID
		u.askToStop("reboot")
		u.awaitFirstNode(func(node sandbox.NodeStatus) bool { return node.PID != boot && node.Ready })
		assert.False(t, u.pings())
		u.must("heal", "node-1")
		u.awaitPing()

		for _, verb := range []string{"cut", "partition", "start"} {
			u.must(verb, "node-1")
		}
		u.awaitFirstNode(isReady)
		assert.False(t, u.pings())
		assert.Regexp(t, "node-1 +192.0.2.11 +partitioned", u.must("status").stdout)
	})

	u.step("up brings back a node that is partitioned and has powered itself off", func(t *testing.T) {
		u.askToStop("poweroff")
		u.awaitFirstNode(func(node sandbox.NodeStatus) bool { return !node.On })
		assert.Empty(t, u.status().Nodes[0].Failure)
		u.must("up")
		u.awaitPing()
	})

	u.step("a node whose init is killed is off with the cause, and starts again", func(t *testing.T) {
		require.NoError(t, syscall.Kill(u.status().Nodes[0].PID, syscall.SIGKILL))
		u.awaitFirstNode(func(node sandbox.NodeStatus) bool { return !node.On })
		assert.Contains(t, u.must("status").stdout, "Off: the node's init ended: signal: killed")
		u.must("start", "node-1")
		u.awaitFirstNode(isReady)
	})

	u.step("commands that run at the same time all succeed", func(t *testing.T) {
		var running sync.WaitGroup
		for _, verb := range slices.Repeat([]string{"cut", "start", "partition", "heal"}, 3) {
			running.Go(func() {
				got := u.try(verb, "node-1")
				assert.Zero(t, got.code, got.stderr)
			})
		}
		running.Wait()
		u.must("up")
		u.awaitPing()
	})

	// A reboot of the host leaves the same: the files, with a socket that nobody listens on.
	u.step("a killed holder takes the nodes with it, and up boots them with their data", func(t *testing.T) {
		require.NoError(t, syscall.Kill(u.status().HolderPID, syscall.SIGKILL))
		u.awaitStopped()
		assert.False(t, u.status().Running)
		assert.Contains(t, u.must("console", "node-2").stdout, "node-2 is Ready")
		for _, line := range []string{"start node-1", "cut node-1", "heal node-1", "exec node-1 -- true", "run -- true"} {
			words := strings.Fields(line)
			u.refused("the sandbox is not running", words[0], words[1:]...)
		}
		u.must("up")
		assert.Equal(t, "kept", u.shell("node-1", "cat /var/kept"))
	})

	u.step("if the cleaner is killed too, up replaces the nodes that were left running", func(t *testing.T) {
		now := u.status()
		for _, pid := range childrenOf(t, now.HolderPID) {
			if pid != now.Nodes[0].PID && pid != now.Nodes[1].PID {
				require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
			}
		}
		require.NoError(t, syscall.Kill(now.HolderPID, syscall.SIGKILL))
		u.must("up")
		assert.Len(t, u.loopDevices(), 2)
		u.awaitPing()
	})

	u.step("down removes everything even if the holder hangs, and may be repeated", func(t *testing.T) {
		require.NoError(t, syscall.Kill(u.status().HolderPID, syscall.SIGSTOP))
		u.must("down")
		u.checkStopped()
		assert.NoDirExists(t, u.dir)
		assert.Contains(t, u.must("down").stderr, "There is no sandbox")
	})

	u.step("two ups at once make one sandbox, and down keeps the user's own files", func(t *testing.T) {
		notes := filepath.Join(u.dir, "notes")
		require.NoError(t, errors.Join(os.Mkdir(u.dir, 0o755), os.WriteFile(notes, nil, 0o644)))
		second := make(chan commandResult)
		go func() { second <- u.try("up", "--image", other) }()
		for _, got := range []commandResult{u.try("up", "--image", other), <-second} {
			require.Zero(t, got.code, got.stderr)
		}
		assert.Equal(t, "v1.36.3-r1", u.status().Nodes[0].Version)
		u.must("down")
		u.checkStopped()
		left, err := filepath.Glob(u.dir + "/*")
		require.NoError(t, err)
		assert.Equal(t, []string{notes}, left)
	})

	u.step("deleting the folder stops the sandbox", func(t *testing.T) {
		u.must("up", "--image", release)
		u.status()
		require.NoError(t, os.RemoveAll(u.dir))
		u.awaitStopped()
	})
}

func TestClusterSandboxRefusesBadInputAndLeavesNothing(t *testing.T) {
	release := bare("v1.36.3").File(t)
	t.Parallel()
	u := newSandboxUser(t)
	whole, err := os.ReadFile(release)
	require.NoError(t, err)
	damaged := slices.Clone(whole)
	damaged[len(damaged)/2]++
	for cause, args := range map[string][]string{
		"no such file":          {"--image", release + ".missing"},
		"not a release":         {"--image", "doc.go"},
		"installing node-1":     {"--image", writeTemp(t, "damaged.img.zst", string(damaged))},
		"is cut off":            {"--image", writeTemp(t, "half.img.zst", string(whole[:len(whole)/2]))},
		"spec.nodeNmae":         {"--image", release, "--config", writeTemp(t, "site.yaml", "spec: {nodeNmae: a}")},
		"spec.network.hostname": {"--image", release, "--config", writeTemp(t, "site.env", "MKS_HOSTNAME=mine")},
	} {
		u.refused(cause, "up", args...)
		assert.NoDirExists(t, u.dir, cause)
	}
	got := u.try("up")
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "name a release with --image")

	u.refused("doc.go is not a folder", "up", "--image", release, "--dir", "doc.go")

	kubeconfig := filepath.Join(u.dir, "kubeconfig")
	require.NoError(t, errors.Join(os.Mkdir(u.dir, 0o755), os.WriteFile(kubeconfig, []byte("mine"), 0o600)))
	u.refused("would be overwritten", "up", "--image", release)
	u.must("down")
	assert.FileExists(t, kubeconfig)
}
