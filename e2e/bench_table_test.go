//go:build e2e && bench

package e2e

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
)

var benchRuns = flag.Int("runs", 5, "how often each timed row is measured; the slow ones take three runs at most")

// slowRuns is for rows that take minutes for each run.
func slowRuns() int { return min(3, *benchRuns) }

// TestBenchPeers prints one table. It fails if work goes wrong, and never for a missed target.
func TestBenchPeers(t *testing.T) {
	b := &bench{peers: t.TempDir()}
	defer func() {
		fmt.Println("| Work | monok8s | Beside | Ratio | Target | |\n|---|---|---|---|---|---|\n" + strings.Join(b.rows, "\n"))
	}()
	b.inBackground(t, "idle", (*bench).idleNode, func() {
		// The rows that are not timed come first, while the idle node still boots and upgrades.
		t.Run("size", b.sizes)
		t.Run("memory", b.flashMemory)
		t.Run("delta", b.deltas)
		t.Run("flash", b.flashTime)
		t.Run("patch", b.patches)
		t.Run("backup", b.backups)
		t.Run("addon-size", b.addonSize)
	})
	t.Run("uplink", b.uplink)
	t.Run("etcd", b.etcdLatency)
	t.Run("boot", b.bootTime)
	t.Run("app-start", b.appStart)
	t.Run("outage", b.outage)
	b.inBackground(t, "addon-footprint", (*bench).addonMemory, func() { t.Run("whole-node", b.wholeNode) })
	t.Run("addon-policy", b.policyChanges)
}

// inBackground measures a row that only watches idle nodes, while others are measured.
func (b *bench) inBackground(t *testing.T, name string, row func(*bench, *testing.T), others func()) {
	var own bench
	var watching sync.WaitGroup
	watching.Go(func() { t.Run(name, func(t *testing.T) { row(&own, t) }) })
	others()
	watching.Wait()
	b.rows = append(b.rows, own.rows...)
}

type bench struct {
	rows  []string
	peers string
}

// figure is one quantity in each of its runs.
type figure struct {
	name, unit string
	runs       []float64
}

func (f *figure) add(value float64) { f.runs = append(f.runs, value) }

func once(name, unit string, value float64) figure { return figure{name, unit, []float64{value}} }

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func (f figure) median() float64 { return quantile(f.runs, 0.5) }

func (f figure) String() string {
	text := digits(f.median()) + " " + f.unit
	if len(f.runs) > 1 {
		text += fmt.Sprintf(" (%s to %s)", digits(slices.Min(f.runs)), digits(slices.Max(f.runs)))
	}
	return text
}

// digits keeps three of them.
func digits(value float64) string {
	if value == 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', max(2-int(math.Floor(math.Log10(math.Abs(value)))), 0), 64)
}

// beside adds a row whose target is a ratio to a peer. A limit of 0 is no target.
func (b *bench) beside(ours, peer figure, limit float64) {
	ratio := ours.median() / peer.median()
	b.rows = append(b.rows, fmt.Sprintf("| %s | %s | %s: %s | %.2f | %s |",
		ours.name, ours, peer.name, peer, ratio, verdict(ratio, limit, "")))
}

// alone adds a row whose target is in its own unit.
func (b *bench) alone(ours figure, limit float64) {
	b.rows = append(b.rows, fmt.Sprintf("| %s | %s | | | %s |", ours.name, ours, verdict(ours.median(), limit, " "+ours.unit)))
}

func verdict(value, limit float64, unit string) string {
	switch {
	case limit == 0:
		return "|"
	case value <= limit:
		return fmt.Sprintf("%.3g%s | met", limit, unit)
	}
	return fmt.Sprintf("%.3g%s | **missed**", limit, unit)
}

// peer returns how to start one of Debian's programs. They are only unpacked: SWUpdate's package would start a server.
func (b *bench) peer(t *testing.T, name string) string {
	libraries := filepath.Join(b.peers, "usr/lib/x86_64-linux-gnu")
	if _, err := os.Stat(libraries); err != nil {
		packages := debianPackages(t, "amd64", "bsdiff,casync,cpio,swupdate,zchunk")
		_, err := command.Run(t.Context(), "tar", "-xf", packages, "-C", b.peers)
		require.NoError(t, err)
	}
	return fmt.Sprintf("%s/ld-linux-x86-64.so.2 --library-path %[1]s %s/usr/bin/%s", libraries, b.peers, name)
}

// debianPackages returns a tar of packages and all that they need.
func debianPackages(t *testing.T, arch, packages string) string {
	path := filepath.Join(t.TempDir(), "debian.tar")
	args := []string{
		"--variant=extract", "--skip=output/dev", "--architectures=" + arch, "--include=" + packages, "--", "trixie", path,
	}
	_, err := command.Run(t.Context(), "mmdebstrap", append(args, strings.Fields(os.Getenv("MONOK8S_MIRROR"))...)...)
	require.NoError(t, err)
	return path
}

// bash runs a script in dir, and returns its output.
func bash(t *testing.T, dir, format string, args ...any) string {
	t.Helper()
	script := fmt.Sprintf(format, args...)
	out, err := command.Command{Name: "bash", Args: []string{"-euo", "pipefail", "-c", script}, Dir: dir}.Run(t.Context())
	require.NoError(t, err, "%s\n%s", script, out)
	return strings.TrimSpace(string(out))
}

func megabytes(t *testing.T, path string) float64 {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return float64(info.Size()) / 1e6
}
