package share

import (
	"context"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/test/bufconn"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/kubeadm/keys"
)

const index = "sha256:1234"

// node is a Site on a network in memory. Its flash takes a minute, and writes nothing.
type node struct {
	Site
	listener *bufconn.Listener
	has, off atomic.Bool
	note     string
	logged   lines
}

// lines takes a server's log. It drops what doesn't fit.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

type lan struct {
	nodes []*node
	// downloads counts the flashes from the release's server.
	downloads atomic.Int32
}

func credentialOf(t *testing.T, ca keys.Set, subject pkix.Name) func() ([]byte, tls.Certificate, error) {
	cert, key, err := ca.Sign(subject, keys.Year)
	require.NoError(t, err)
	own, err := tls.X509KeyPair(cert, key)
	require.NoError(t, err)
	return func() ([]byte, tls.Certificate, error) { return ca.CA(), own, nil }
}

func newCA(t *testing.T) keys.Set {
	ca, err := keys.New()
	require.NoError(t, err)
	return ca
}

func newLAN(t *testing.T, ca keys.Set, count int) *lan {
	l := &lan{}
	for i := range count {
		name, n := fmt.Sprint("node-", i), &node{listener: bufconn.Listen(64 << 10), logged: make(lines, 1)}
		n.NodeName, n.Credential, n.Dial = func() string { return name }, credentialOf(t, ca, keys.Node(name)), l.dial
		n.Slots = func() []Slot {
			if !n.has.Load() {
				return nil
			}
			return []Slot{{Release: image.Unpacked{IndexChecksum: index}}}
		}
		for other := range count {
			if other != i {
				n.neighbours = append(n.neighbours, Neighbour{fmt.Sprint("node-", other), fmt.Sprint("lan:", other)})
			}
		}
		n.listed = true
		server := &http.Server{ErrorLog: log.New(n.logged, "", 0)}
		server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if n.off.Load() {
				panic(http.ErrAbortHandler)
			}
			n.Handler().ServeHTTP(w, r)
		})
		go func() { _ = server.Serve(tls.NewListener(n.listener, n.ServerTLS())) }()
		t.Cleanup(func() { server.Close() })
		l.nodes = append(l.nodes, n)
	}
	return l
}

func (l *lan) dial(ctx context.Context, _, address string) (net.Conn, error) {
	var i int
	if _, err := fmt.Sscanf(address, "lan:%d", &i); err != nil || l.nodes[i].off.Load() {
		return nil, syscall.ECONNREFUSED
	}
	return l.nodes[i].listener.DialContext(ctx)
}

// fetch runs a node's Fetch. Each flash ends with the error that outcome gives for its source.
func (l *lan) fetch(ctx context.Context, n *node, outcome func(Source) error) error {
	return n.Fetch(ctx, Download{
		IndexChecksum: index, Note: func(note string) { n.note = note },
		Flash: func(_ context.Context, from Source, progress func(image.Progress)) error {
			if from.Client == nil {
				l.downloads.Add(1)
			}
			for second := range int64(60) {
				time.Sleep(time.Second)
				progress(image.Progress{Done: second})
			}
			err := outcome(from)
			n.has.Store(err == nil)
			return err
		},
	})
}

func succeed(Source) error { return nil }

func TestOneNodeDownloadsHoweverTheirOrdersArrive(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			l, random := newLAN(t, newCA(t), 4), rand.New(rand.NewPCG(seed, 0))
			var fetching sync.WaitGroup
			for _, n := range l.nodes {
				// With the first seeds, all begin at the same instant.
				delay := time.Duration(random.Uint64N(1+seed/4*seed)) * time.Second
				fetching.Go(func() {
					time.Sleep(delay)
					assert.NoError(t, l.fetch(t.Context(), n, succeed))
				})
			}
			fetching.Wait()
			assert.EqualValues(t, 1, l.downloads.Load(), "seed %d", seed)
		})
	}
}

func TestACopyOutlastsTheRebootOfItsNeighbour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, copies := newLAN(t, newCA(t), 2), 0
		l.nodes[0].has.Store(true)
		require.NoError(t, l.fetch(t.Context(), l.nodes[1], func(Source) error {
			if copies++; copies > 1 {
				return nil
			}
			l.nodes[0].off.Store(true)
			time.AfterFunc(8*time.Minute, func() { l.nodes[0].off.Store(false) })
			return image.Unserved(syscall.ECONNRESET)
		}))
		assert.Zero(t, l.downloads.Load())
		assert.Equal(t, "from node-0", l.nodes[1].note)
	})
}

func TestANodeTurnsToTheServerWhenItsNeighbourIsOfNoUse(t *testing.T) {
	failCopies := func(err error) func(Source) error {
		return func(from Source) error {
			if from.Client == nil {
				return nil
			}
			return err
		}
	}
	for name, c := range map[string]struct {
		prepare func(*node)
		outcome func(Source) error
		note    string
		within  time.Duration
	}{
		"it is off": {func(n *node) { n.off.Store(true) }, succeed, "", time.Minute},
		"its download hangs": {
			func(n *node) { n.setClaim(claim{index, 5}) }, succeed,
			"from its server, because node-0 has made no progress for 10m0s", 12 * time.Minute,
		},
		"its download never ends": {
			func(n *node) {
				n.Slots = func() []Slot {
					time.Sleep(askTimeout - time.Second) // Fewer questions keep the test short.
					n.setClaim(claim{index, time.Now().Unix()})
					return nil
				}
				n.setClaim(claim{index, 5})
			}, succeed,
			"from its server, because its neighbours have not supplied it in 6h0m0s", siteLimit + 2*time.Minute,
		},
		"its error would control a terminal": {
			func(n *node) { n.has.Store(true) }, failCopies(errors.New("\x1b[2J")),
			`from its server, because the copy from node-0 failed: \x1b[2J`, 2 * time.Minute,
		},
		"its copy is damaged": {
			func(n *node) { n.has.Store(true) }, failCopies(errors.New("rot")),
			"from its server, because the copy from node-0 failed: rot", 2 * time.Minute,
		},
		"its copies keep breaking off": {
			func(n *node) { n.has.Store(true) }, failCopies(image.Unserved(errors.New("reset"))),
			"from its server, because the copy from node-0 failed: reset", 4 * time.Minute,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, start := newLAN(t, newCA(t), 2), time.Now()
				c.prepare(l.nodes[0])
				require.NoError(t, l.fetch(t.Context(), l.nodes[1], c.outcome))
				assert.EqualValues(t, 1, l.downloads.Load())
				assert.Equal(t, c.note, l.nodes[1].note)
				assert.LessOrEqual(t, time.Since(start), c.within)
			})
		})
	}
}

func TestADownloadWaitsBrieflyForTheListOfNeighbours(t *testing.T) {
	for delay, downloads := range map[time.Duration]int{5 * time.Second: 0, time.Hour: 1} {
		synctest.Test(t, func(t *testing.T) {
			l := newLAN(t, newCA(t), 2)
			l.nodes[0].has.Store(true)
			restarted, neighbours := l.nodes[1], l.nodes[1].neighbours
			restarted.neighbours, restarted.listed = nil, false
			defer time.AfterFunc(delay, func() { restarted.SetNeighbours(neighbours) }).Stop()
			require.NoError(t, l.fetch(t.Context(), restarted, succeed))
			assert.EqualValues(t, downloads, l.downloads.Load())
		})
	}
}

func TestACopyThatNeverEndsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLAN(t, newCA(t), 2)
		l.nodes[0].has.Store(true)
		require.NoError(t, l.nodes[1].Fetch(t.Context(), Download{
			IndexChecksum: index, Note: func(string) {},
			Flash: func(ctx context.Context, from Source, _ func(image.Progress)) error {
				if from.Client != nil {
					<-ctx.Done()
				}
				return ctx.Err()
			},
		}))
	})
}

func TestADownloadKeepsItsClaimOnlyThroughAShortOutage(t *testing.T) {
	for outage, kept := range map[time.Duration]bool{3 * time.Minute: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			l, start := newLAN(t, newCA(t), 2), time.Now()
			var first sync.WaitGroup
			first.Go(func() {
				err := l.fetch(t.Context(), l.nodes[1], func(Source) error {
					if time.Since(start) < outage {
						return image.Unserved(syscall.ENETUNREACH)
					}
					return nil
				})
				assert.Equal(t, kept, err == nil, "%v", err)
			})
			time.Sleep(time.Second)
			require.NoError(t, l.fetch(t.Context(), l.nodes[0], succeed))
			first.Wait()
			assert.Equal(t, kept, l.nodes[0].note == "from node-1", l.nodes[0].note)
			assert.Less(t, time.Since(start), stallLimit)
		})
	}
}

func TestQuestionsToAFrozenNeighbourLeaveNoConnectionsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLAN(t, newCA(t), 3)
		l.nodes[0].setClaim(claim{index, 5})
		var open atomic.Int32
		l.nodes[1].Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != "lan:2" {
				return l.dial(ctx, network, address)
			}
			assert.Less(t, open.Add(1), int32(5))
			near, far := net.Pipe()
			go func() {
				_, _ = io.Copy(io.Discard, far)
				open.Add(-1)
			}()
			return near, nil
		}
		require.NoError(t, l.fetch(t.Context(), l.nodes[1], succeed))
	})
}

func TestOnlyNeighboursTalkToEachOther(t *testing.T) {
	ca := newCA(t)
	l := newLAN(t, ca, 2)
	holder := Neighbour{"node-0", "lan:0"}
	l.nodes[0].has.Store(true)
	askAs := func(credential func() ([]byte, tls.Certificate, error), whom Neighbour) (answer, error) {
		client := (&Site{Credential: credential, Dial: l.dial}).clientFor(whom)
		defer client.CloseIdleConnections()
		return ask(t.Context(), client, "https://"+whom.Address+releasesPath+index)
	}
	a, err := askAs(l.nodes[1].Credential, holder)
	require.NoError(t, err)
	assert.True(t, a.Has)

	_, foreign, _ := credentialOf(t, newCA(t), keys.Node("node-1"))()
	for reason, credential := range map[string]func() ([]byte, tls.Certificate, error){
		`the node "node-9" is not expected here`: credentialOf(t, ca, keys.Node("node-9")),
		"its certificate is not a node's":        credentialOf(t, ca, pkix.Name{CommonName: "system:node:node-1"}),
		"signed by unknown authority":            func() ([]byte, tls.Certificate, error) { return ca.CA(), foreign, nil },
	} {
		// A client may write its request before it reads the refusal, so only the server knows the reason for sure.
		_, err := askAs(credential, holder)
		require.Error(t, err, reason)
		assert.Contains(t, <-l.nodes[0].logged, reason)
	}
	_, err = askAs(l.nodes[1].Credential, Neighbour{"node-2", holder.Address})
	assert.ErrorContains(t, err, `the node "node-0" is not expected here`)
}

func TestAnAnswerKeepsItsFormat(t *testing.T) {
	golden, err := os.ReadFile("testdata/answer-v1.json")
	require.NoError(t, err)
	var a answer
	require.NoError(t, json.Unmarshal(golden, &a))
	assert.Equal(t, answer{Has: true, Claims: true, Progress: 4096}, a)
}
