//go:build e2e && bench

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/testkit/released"
)

// wholeNode compares an idle lone node with one of the last release. Both run at the same time.
func (b *bench) wholeNode(t *testing.T) {
	release, last, old := loneRelease(t, ""), buildLastRelease(t), newGroup(t, 1)
	last.install(t, old, last.buildWithKubernetes(t, release.Version))
	nodes := [2]*lone{bootLone(t, release), {Node: old.nodes[0], network: old.network, k: old.k}}
	old.awaitReady(old.nodes...)
	time.Sleep(settling)

	pair := func(name, unit string) *[2]figure {
		return &[2]figure{{name: name, unit: unit}, {name: released.Commit[:7], unit: unit}}
	}
	memory := pair("PSS of every process on an idle lone node", "MiB")
	anonymous := pair("Of that, anonymous memory", "MiB")
	written, flushes := pair("Written to its disk", "GB a day"), pair("Flushes of its disk", "a second")
	cpu := pair("Its CPU", "% of a core")
	// Together, the parts hold three of etcd's compactions.
	const parts, part = 6, 150 * time.Second
	before := [2]nodeCounters{nodes[0].counters(t), nodes[1].counters(t)}
	for range parts {
		time.Sleep(part)
		for i, c := range nodes {
			now := c.counters(t)
			memory[i].add(c.sumOverAll(t, "smaps_rollup", "Pss") / 1024)
			anonymous[i].add(c.sumOverAll(t, "smaps_rollup", "Pss_Anon") / 1024)
			written[i].add((now.written - before[i].written) / 1e9 / part.Hours() * 24)
			flushes[i].add((now.flushes - before[i].flushes) / part.Seconds())
			cpu[i].add((now.cpuSeconds - before[i].cpuSeconds) / part.Seconds() * 100)
			before[i] = now
		}
	}
	latency := pair("Its API, for a write, a read and a list", "ms")
	for range 5 * *benchRuns {
		for i, c := range nodes {
			latency[i].add(c.apiLatency(t))
		}
	}
	b.alone(memory[0], 550)
	b.beside(memory[0], memory[1], 0)
	b.beside(anonymous[0], anonymous[1], 0)
	b.beside(latency[0], latency[1], 1.2)
	b.alone(written[0], 1)
	b.beside(written[0], written[1], 0)
	b.beside(flushes[0], flushes[1], 0)
	b.beside(cpu[0], cpu[1], 0.5)
}

// nodeCounters only ever rise.
type nodeCounters struct{ written, flushes, cpuSeconds float64 }

func (c *lone) counters(t *testing.T) (n nodeCounters) {
	var data unix.Stat_t
	require.NoError(t, unix.Stat(c.Path(paths.DataMount), &data))
	// The kernel counts flushes only for a whole disk.
	stat, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/../stat", unix.Major(data.Dev), unix.Minor(data.Dev)))
	require.NoError(t, err)
	const sectorsWritten, flushesDone = 6, 15
	fields := strings.Fields(string(stat))
	n.written, n.flushes = 512*float64(number(t, fields[sectorsWritten])), float64(number(t, fields[flushesDone]))

	proc, err := procfs.NewFS(c.Path("/proc"))
	require.NoError(t, err)
	processes, err := proc.AllProcs()
	require.NoError(t, err)
	for _, process := range processes {
		if s, err := process.Stat(); err == nil { // It may have ended. Its parent then has its time.
			n.cpuSeconds += s.CPUTime() + float64(s.CUTime+s.CSTime)/100
		}
	}
	return n
}

// apiLatency returns the mean of some rounds, in milliseconds.
func (c *lone) apiLatency(t *testing.T) float64 {
	const rounds = 25 // The client would slow down more requests.
	client, err := c.client()
	require.NoError(t, err)
	configMaps := client.ConfigMaps("default")
	_, err = client.Get(t.Context(), "/version") // This opens the connection.
	require.NoError(t, err)
	start := time.Now()
	for range rounds {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}
		object, err := configMaps.Create(t.Context(), object, metav1.CreateOptions{})
		require.NoError(t, err)
		_, err = configMaps.Get(t.Context(), object.Name, metav1.GetOptions{})
		require.NoError(t, err)
		_, err = client.Pods("").List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
	}
	return time.Since(start).Seconds() * 1000 / rounds
}
