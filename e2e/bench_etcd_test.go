//go:build e2e && bench

package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/rootfs/payload"
)

const (
	// sampleFor gives about a thousand syncs.
	sampleFor = 20 * time.Second
	// diskSettles keeps one load's aftermath out of the next one's sample.
	diskSettles = 3 * time.Second
)

func (b *bench) etcdLatency(t *testing.T) {
	r := newFlashRig(t)
	e := startEtcd(t)
	loads := []struct {
		name, script string
		limit        float64
		p99, took    figure
	}{
		{name: "Idle", script: "sleep 10"},
		{name: "`safe`", script: r.flash(t, "safe"), limit: 1.5},
		{name: "`balanced`", script: r.flash(t, "balanced"), limit: 3},
		{name: "`fast`", script: r.flash(t, "fast")},
		{name: "plain `dd`", script: "dd if=raw of=slot bs=4M conv=notrunc,fsync status=none"},
	}
	for range slowRuns() {
		for i := range loads {
			load := &loads[i]
			time.Sleep(diskSettles)
			load.p99.add(quantile(e.syncsDuring(t, func() {
				start, count := time.Now(), 0.0
				for ; time.Since(start) < sampleFor; count++ {
					bash(t, r.dir, "%s", load.script)
				}
				load.took.add(time.Since(start).Seconds() / count)
			}), 0.99))
		}
	}
	for _, load := range loads[1:] {
		b.beside(figure{"etcd's p99 sync during " + load.name, "ms", load.p99.runs},
			figure{loads[0].name, "ms", loads[0].p99.runs}, load.limit)
		b.alone(figure{"Its time", "s", load.took.runs}, 0)
	}
}

// realEtcd syncs to the disk of the test's folders.
type realEtcd struct {
	url        string
	connection *grpc.ClientConn
}

func startEtcd(t *testing.T) realEtcd {
	program, err := payload.Builder{Source: "..", Log: os.Stderr}.Etcd(t.Context(), payload.DefaultMinor)
	require.NoError(t, err)
	addresses := apiFreeAddresses(t, 2)
	e, peer := realEtcd{url: "http://" + addresses[0]}, "http://"+addresses[1]
	(&apiCluster{t: t}).run(program, "--data-dir="+t.TempDir(), "--listen-client-urls="+e.url, "--advertise-client-urls="+e.url,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	e.connection, err = grpc.NewClient(addresses[0], grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = e.connection.Close() })
	apiWait(t, func(ctx context.Context) error { return e.put(ctx, 0) })
	return e
}

func (e realEtcd) put(ctx context.Context, lease int64) error {
	request := &etcdserverpb.PutRequest{Key: []byte("key"), Value: make([]byte, 1024), Lease: lease}
	_, err := etcdserverpb.NewKVClient(e.connection).Put(ctx, request)
	return err
}

// syncsDuring writes while work runs, and returns each sync's milliseconds. The writes are on etcd's shortest
// lease, and fail if that is lost.
func (e realEtcd) syncsDuring(t *testing.T, work func()) (syncs []float64) {
	ctx := t.Context()
	leases := etcdserverpb.NewLeaseClient(e.connection)
	lease, err := leases.LeaseGrant(ctx, &etcdserverpb.LeaseGrantRequest{TTL: 2})
	require.NoError(t, err)
	renewals, err := leases.LeaseKeepAlive(ctx)
	require.NoError(t, err)
	working, stop := context.WithCancel(ctx)
	defer stop()
	var writer errgroup.Group
	writer.Go(func() error {
		// etcd's histogram is too coarse for a ratio, so its sum is read after each write.
		last, err := e.syncTotals(ctx)
		for err == nil && retry.Sleep(working, 10*time.Millisecond) == nil {
			var now syncTotals
			err = errors.Join(e.put(ctx, lease.ID), renewals.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: lease.ID}))
			if err == nil {
				_, err = renewals.Recv()
			}
			if err == nil {
				now, err = e.syncTotals(ctx)
			}
			if now.count > last.count {
				syncs = append(syncs, 1000*(now.seconds-last.seconds)/(now.count-last.count))
			}
			last = now
		}
		return err
	})
	work()
	stop()
	require.NoError(t, writer.Wait())
	require.Greater(t, len(syncs), 100)
	return syncs
}

type syncTotals struct{ seconds, count float64 }

var syncMetrics = regexp.MustCompile(`wal_fsync_duration_seconds_sum (\S+)\n\S+_count (\S+)`)

func (e realEtcd) syncTotals(ctx context.Context) (totals syncTotals, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url+"/metrics", nil)
	if err != nil {
		return totals, err
	}
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return totals, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	match := syncMetrics.FindSubmatch(text)
	if match == nil {
		return totals, errors.Join(err, errors.New("etcd's metrics have no sync times"))
	}
	if totals.seconds, err = strconv.ParseFloat(string(match[1]), 64); err == nil {
		totals.count, err = strconv.ParseFloat(string(match[2]), 64)
	}
	return totals, err
}
