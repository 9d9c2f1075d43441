//go:build e2e && bench

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/qemu/qemutest"
)

var benchIdle = flag.Duration("idle", time.Hour, "how long the idle node is watched")

// settling lets a new node finish its first backup, and give back the memory of its boot.
const settling = 6 * time.Minute

func loneRelease(t *testing.T, revision string) qemutest.Release {
	release := quickRelease(t, revision)
	release.Board = nstest.Board
	release.File(t)
	return release
}

func (b *bench) outage(t *testing.T) {
	releases := []qemutest.Release{loneRelease(t, "-r1"), loneRelease(t, "-r2"), loneRelease(t, "-r3")}
	c := bootLone(t, loneRelease(t, ""))
	upgrade := figure{name: "A lone node without its API, in an OS-only upgrade", unit: "s"}
	reboot := figure{name: "A reboot", unit: "s"}
	for i, release := range releases {
		upgrade.add(c.longestGap(func() {
			url := c.network.Serve(release.File(t))
			require.Equal(t, "Completed", c.k.upgrade(t, fmt.Sprint("next-", i), release.Version, url, release.Checksum(t)))
		}))
		reboot.add(c.longestGap(func() {
			c.Reboot("ctl reboot")
			c.WaitForReady()
		}))
	}
	b.beside(upgrade, reboot, 1.1)
}

// longestGap returns for how many seconds the API server was not ready during work.
func (c *lone) longestGap(work func()) float64 {
	between := gaps{last: time.Now()}
	stop := apiBackground(func(ctx context.Context) {
		for retry.Sleep(ctx, 100*time.Millisecond) == nil {
			client, err := c.client()
			for err == nil && retry.Sleep(ctx, 100*time.Millisecond) == nil {
				asking, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
				if _, err = client.Get(asking, "/readyz"); err == nil {
					between.success()
				}
				cancel()
			}
		}
	})
	work()
	stop()
	between.success()
	return between.longest.Seconds()
}

func (b *bench) idleNode(t *testing.T) {
	c := bootLone(t, loneRelease(t, ""))
	time.Sleep(settling)
	const parts = 6
	memory := figure{name: "PSS of init, agent and console on an idle control plane", unit: "MiB"}
	written := figure{name: "What those write to the disk", unit: "MB an hour"}
	// The rest is pages of ctl's file, which come and go with the host's need for memory.
	own := figure{name: "Of that, the processes' own", unit: "MiB"}
	last := c.sumOverCtl(t, "io", "write_bytes")
	for range parts {
		// The heap rises and falls between collections.
		var whole, anonymous []float64
		for range 20 {
			time.Sleep(*benchIdle / parts / 20)
			whole = append(whole, c.sumOverCtl(t, "smaps_rollup", "Pss")/1024)
			anonymous = append(anonymous, c.sumOverCtl(t, "smaps_rollup", "Pss_Anon")/1024)
		}
		now := c.sumOverCtl(t, "io", "write_bytes")
		memory.add(quantile(whole, 0.5))
		own.add(quantile(anonymous, 0.5))
		t.Logf("PSS %.1f MiB, of which %.1f is the processes' own", quantile(whole, 0.5), quantile(anonymous, 0.5))
		written.add((now - last) / 1e6 / (*benchIdle / parts).Hours())
		last = now
	}
	b.alone(memory, 60)
	b.alone(own, 0)
	for _, f := range []figure{memory, own} {
		b.beside(once(fmt.Sprintf("%s, in the last sixth of %s", f.name, *benchIdle), "MiB", f.runs[parts-1]),
			once("The first", "MiB", f.runs[0]), 1.02)
	}
	b.alone(written, 1)
}

// sumOverCtl adds up a field of a file in /proc, for init and the agent. Nobody has typed, so no console runs.
func (c *lone) sumOverCtl(t *testing.T, file, field string) (sum float64) {
	lines, err := filepath.Glob(c.Path("/proc/[0-9]*/cmdline"))
	require.NoError(t, err)
	found := 0
	for _, path := range lines {
		dir := filepath.Dir(path)
		line, _ := os.ReadFile(path) // It may have ended.
		if filepath.Base(dir) != "1" && !strings.HasPrefix(string(line), "ctl\x00") {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, file))
		require.NoError(t, err)
		sum += float64(number(t, string(regexp.MustCompile(`(?m)^` + field + `:\s+(\d+)`).FindSubmatch(text)[1])))
		found++
	}
	require.Equal(t, 2, found)
	return sum
}

// sumOverAll is sumOverCtl for every process of the node.
func (c *lone) sumOverAll(t *testing.T, file, field string) (sum float64) {
	files, err := filepath.Glob(c.Path("/proc/[0-9]*/" + file))
	require.NoError(t, err)
	for _, path := range files {
		text, _ := os.ReadFile(path) // The process may have ended.
		if match := regexp.MustCompile(`(?m)^` + field + `:\s+(\d+)`).FindSubmatch(text); match != nil {
			sum += float64(number(t, string(match[1])))
		}
	}
	require.NotZero(t, sum)
	return sum
}
