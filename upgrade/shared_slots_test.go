package upgrade_test

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/share"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

// sharer is a machine that serves its neighbours on loopback, with an order for the next release.
type sharer struct {
	*upgradetest.Machine
	order upgrade.Order
}

// newSite also returns the count of requests that the release's server has had.
func newSite(t *testing.T, count int) ([]sharer, *atomic.Int32) {
	program, requests := make([]byte, 900<<10), new(atomic.Int32)
	_, _ = rand.Read(program)
	next := upgradetest.Manifest("v1.36.3-r1")
	file := disktest.Release(t, next, disk.File{Name: "/program", Data: program})
	info, err := image.Inspect(t.Context(), file, nil)
	require.NoError(t, err)
	uplink := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.FileServer(http.Dir(filepath.Dir(file))).ServeHTTP(w, r)
	}))
	t.Cleanup(uplink.Close)
	order := upgradetest.OrderFor(t, next)
	order.Source, order.IndexChecksum = uplink.URL+"/"+filepath.Base(file), strings.ToUpper(info.IndexChecksum)

	ca, err := keys.New()
	require.NoError(t, err)
	var nodes []sharer
	var all []share.Neighbour
	for i := range count {
		name, m := fmt.Sprint("node-", i), upgradetest.Install(t, "v1.36.3")
		cert, key, err := ca.Sign(keys.Node(name), keys.Year)
		require.NoError(t, err)
		order.Site = &share.Site{
			NodeName: func() string { return name }, Dial: new(net.Dialer).DialContext,
			Slots: func() []share.Slot { return m.SharedSlots() },
			Credential: func() ([]byte, tls.Certificate, error) {
				own, err := tls.X509KeyPair(cert, key)
				return ca.CA(), own, err
			},
		}
		server := httptest.NewUnstartedServer(order.Site.Handler())
		server.Listener = tls.NewListener(server.Listener, order.Site.ServerTLS())
		server.Start()
		t.Cleanup(server.Close)
		nodes = append(nodes, sharer{m, order})
		all = append(all, share.Neighbour{Name: name, Address: server.Listener.Addr().String()})
	}
	for i, n := range nodes {
		n.order.Site.SetNeighbours(slices.Concat(all[:i], all[i+1:]))
	}
	return nodes, requests
}

func TestFourNodesAskTheirServerNoMoreThanOne(t *testing.T) {
	t.Parallel()
	alone, requestsOfOne := newSite(t, 1)
	require.NoError(t, alone[0].Stage(t.Context(), alone[0].order, nil))

	nodes, requests := newSite(t, 4)
	var staging sync.WaitGroup
	for _, n := range nodes {
		staging.Go(func() { assert.NoError(t, n.Stage(t.Context(), n.order, nil)) })
	}
	staging.Wait()
	assert.LessOrEqual(t, requests.Load(), requestsOfOne.Load()+1, "the releases differ, and so may their requests")
	copied := 0
	for _, n := range nodes {
		if strings.Contains(n.LastAttempt().String(), "is staged in slot B (from node-") {
			copied++
		}
		assert.Len(t, n.SharedSlots(), 1)
	}
	assert.Equal(t, 3, copied)
}

func TestANodeSharesTheReleaseThatItRunsButNoneThatWasOverwritten(t *testing.T) {
	t.Parallel()
	nodes, requests := newSite(t, 2)
	first, second := nodes[0], nodes[1]
	require.NoError(t, first.Stage(t.Context(), first.order, nil))
	require.NoError(t, first.BeginTrial(t.Context(), first.order, true))
	first.Reboot()
	requests.Store(0)
	require.NoError(t, second.Stage(t.Context(), second.order, nil))
	assert.Zero(t, requests.Load())

	layout := second.Boot.Disk
	path, offset := layout.Extent(layout.Slot(second.Boot.Slot.Other()))
	other := disktest.Release(t, upgradetest.Manifest("v1.36.3-r2"))
	_, err := image.Flash(t.Context(), image.FlashOptions{Source: other, Dest: path, Offset: offset})
	require.NoError(t, err)
	assert.Empty(t, second.SharedSlots())
}

func TestANeighboursRottenSlotIsNotCopied(t *testing.T) {
	t.Parallel()
	nodes, _ := newSite(t, 2)
	first, second := nodes[0], nodes[1]
	require.NoError(t, first.Stage(t.Context(), first.order, nil))
	first.Overwrite(first.SharedSlots()[0].Offset+600<<10, []byte("rot"))

	require.NoError(t, second.Stage(t.Context(), second.order, nil))
	assert.Regexp(t, `is staged in slot B \(from its server, because the copy from node-0 failed: .* doesn't match its checksum`,
		second.LastAttempt().String())
}
