//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/rootfs/payload"
)

// etcdTrio is three real members on loopback, with a quota of 8 MiB. Their peer addresses are 127.0.0.11 and up.
type etcdTrio struct {
	t *testing.T
	// clientURLs has each member's real address, by its peer's host.
	clientURLs map[string]string

	mu sync.Mutex
	// defragmenting counts the calls under way, and defragmented has their hosts in order.
	defragmenting int
	defragmented  []string
}

func startEtcdTrio(t *testing.T) *etcdTrio {
	program, err := payload.Builder{Source: ".."}.Etcd(t.Context(), apiMinor)
	require.NoError(t, err)
	trio, free := &etcdTrio{t: t, clientURLs: map[string]string{}}, apiFreeAddresses(t, 6)
	var peers []string
	for i := range 3 {
		_, port, _ := strings.Cut(free[3+i], ":")
		host := fmt.Sprint("127.0.0.1", i+1)
		trio.clientURLs[host], peers = free[i], append(peers, fmt.Sprintf("%s=http://%[1]s:%s", host, port))
	}
	for _, peer := range peers {
		host, peerURL, _ := strings.Cut(peer, "=")
		clientURL := "http://" + trio.clientURLs[host]
		(&apiCluster{t: t}).run(program, "--name="+host, "--data-dir="+t.TempDir(), "--unsafe-no-fsync",
			"--quota-backend-bytes=8388608", "--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL,
			"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster="+strings.Join(peers, ","))
	}
	return trio
}

// etcdNode is the etcd.Client of the node at one host.
type etcdNode struct {
	etcd.Network
	trio *etcdTrio
	host string
}

func (n etcdNode) Connect(_ state.Root, address string) (etcd.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if host == "127.0.0.1" {
		host = n.host
	}
	require.NoError(n.trio.t, err)
	return grpc.NewClient(n.trio.clientURLs[host], grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
			invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			if path.Base(method) == "Defragment" {
				defer n.trio.beginDefragmenting(host)()
			}
			return invoke(ctx, method, request, reply, conn, options...)
		}))
}

func (n etcdNode) Probe(ctx context.Context, _ string) error {
	return n.Network.Probe(ctx, n.trio.clientURLs[n.host])
}

func (e *etcdTrio) beginDefragmenting(host string) (end func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	assert.Zero(e.t, e.defragmenting, "two members are defragmented at once")
	e.defragmenting++
	e.defragmented = append(e.defragmented, host)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.defragmenting--
	}
}

func (e *etcdTrio) member(host string) etcd.Member {
	return etcd.Member{Root: state.Root(e.t.TempDir()), Name: host, Address: host, Client: etcdNode{trio: e, host: host}}
}

func (e *etcdTrio) awaitLeader() (leader etcd.Member) {
	first := e.member("127.0.0.11")
	apiWait(e.t, func(ctx context.Context) error {
		members, err := first.Usage(ctx)
		i := slices.IndexFunc(members, func(u etcd.Usage) bool { return u.Leader })
		if i < 0 || slices.ContainsFunc(members, func(u etcd.Usage) bool { return u.Error != "" }) {
			return fmt.Errorf("the members are %+v: %w", members, err)
		}
		leader = e.member(members[i].Address)
		return nil
	})
	return leader
}

func TestAPIEtcdThatIsFullIsReclaimed(t *testing.T) {
	trio := startEtcdTrio(t)
	leader := trio.awaitLeader()
	conn, err := leader.Client.Connect("", "127.0.0.1:"+etcd.ClientPort)
	require.NoError(t, err)
	defer conn.Close()
	store := pb.NewKVClient(conn)
	put := func(key string) error {
		_, err := store.Put(t.Context(), &pb.PutRequest{Key: []byte(key), Value: bytes.Repeat([]byte("x"), 64<<10)})
		return err
	}
	fill := func(key func(int) string) {
		var err error
		for i := 0; err == nil; i++ {
			err = put(key(i))
			if i%8 == 0 { // The quota counts only what is committed, and a snapshot commits.
				require.NoError(t, leader.Snapshot(t.Context(), io.Discard))
			}
		}
		require.ErrorContains(t, err, "database space exceeded")
	}
	// Each run has a new Maintenance, so that it needs no rest.
	maintainUntilWritable := func() {
		apiWait(t, func(ctx context.Context) error {
			_, _, err := new(etcd.Maintenance).Run(ctx, trio.awaitLeader())
			require.NoError(t, err)
			return put("kept")
		})
	}

	require.NoError(t, put("kept"))
	// A database has some unused pages at first, and giving those back makes room for a while.
	var after []etcd.Usage
	for round := 0; after == nil || !after[0].Full(); round++ {
		require.Less(t, round, 20, "the alarm is cleared though nothing was deleted")
		trio.defragmented = nil
		fill(func(i int) string { return fmt.Sprint("junk/", round, "/", i) })
		_, after, err = new(etcd.Maintenance).Run(t.Context(), leader)
		require.NoError(t, err)
		require.Len(t, after, 3)
	}
	assert.EqualValues(t, 8<<20, after[0].Quota)
	assert.Len(t, trio.defragmented, 3)
	assert.Equal(t, leader.Address, trio.defragmented[2], "the leader goes last")
	_, err = leader.Healthy(t.Context())
	assert.NoError(t, err, "a backup asks this first")
	peers, err := leader.Members(t.Context())
	require.NoError(t, err)
	assert.False(t, slices.ContainsFunc(peers, func(p etcd.Peer) bool { return !p.Healthy }), "a full member votes")

	_, err = store.DeleteRange(t.Context(), &pb.DeleteRangeRequest{Key: []byte("junk/"), RangeEnd: []byte("junk0")})
	require.NoError(t, err)
	maintainUntilWritable()

	// Now only one key's history fills it, and a user doesn't wait.
	fill(func(int) string { return "busy" })
	after, err = trio.member("127.0.0.12").Reclaim(t.Context())
	require.NoError(t, err)
	assert.Empty(t, after[1].Alarms)
	require.NoError(t, put("busy"))
	found, err := store.Range(t.Context(), &pb.RangeRequest{Key: []byte("a"), RangeEnd: []byte("z"), KeysOnly: true})
	require.NoError(t, err)
	assert.EqualValues(t, 2, found.Count)
}
