package election

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// server has one Lease, and fails the test if two lead at once.
type server struct {
	t       *testing.T
	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
	leader  string
	// While fallback is set, the server refuses all writes, and the candidate of that name may lead without them.
	fallback string
}

// runner is a candidate with a link to the server that can be cut.
type runner struct {
	*server
	cut, unfit atomic.Bool
	rank       atomic.Int32
	stop       context.CancelFunc
	reported   atomic.Pointer[error]
}

func (r *runner) Get(ctx context.Context, name string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	if r.cut.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lease == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return r.lease.DeepCopy(), nil
}

func (r *runner) Create(ctx context.Context, lease *coordinationv1.Lease,
	_ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return r.Update(ctx, lease, metav1.UpdateOptions{})
}

func (r *runner) Update(_ context.Context, lease *coordinationv1.Lease,
	_ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fallback != "" {
		return nil, errors.New("database space exceeded")
	}
	if r.lease != nil && r.lease.ResourceVersion != lease.ResourceVersion {
		return nil, apierrors.NewConflict(schema.GroupResource{}, lease.Name, errors.New("it has changed"))
	}
	r.version++
	r.lease = lease.DeepCopy()
	r.lease.ResourceVersion = fmt.Sprint(r.version)
	return r.lease.DeepCopy(), nil
}

func (s *server) run(name string) *runner {
	ctx, stop := context.WithCancel(s.t.Context())
	r := &runner{server: s, stop: stop}
	swap := func(from, to string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		assert.Equal(s.t, from, s.leader, "two lead at once")
		s.leader = to
	}
	c := Candidate{
		Leases: r, Name: name, Duration: 6 * time.Second,
		Rank: func() int { return int(r.rank.Load()) }, Fit: func(context.Context) bool { return !r.unfit.Load() },
		Fallback: func(context.Context) bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.fallback == name
		},
		Report: func(err error) { r.reported.Store(&err) },
	}
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait) // One that is cut off takes time to resign.
	running.Go(func() {
		assert.NoError(s.t, c.Run(ctx, func(ctx context.Context) error {
			swap("", name)
			<-ctx.Done()
			swap(name, "")
			return nil
		}))
	})
	time.Sleep(300 * time.Millisecond)
	return r
}

func (s *server) change(how func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	how()
}

func (s *server) leaderAfter(seconds time.Duration) string {
	time.Sleep(seconds * time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leader
}

func TestALeaderThatIsCutOffStopsBeforeAnotherStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{t: t}
		a, b := s.run("a"), s.run("b")
		assert.Equal(t, "a", s.leaderAfter(60))
		a.cut.Store(true)
		assert.Equal(t, "a", s.leaderAfter(3), "one lost renewal is no reason to stop")
		assert.Equal(t, "b", s.leaderAfter(5))
		a.cut.Store(false)
		assert.Equal(t, "b", s.leaderAfter(60))
		b.stop()
		assert.Equal(t, "a", s.leaderAfter(1), "one that leaves makes nobody wait")
	})
}

func TestAHigherRankGetsTheLeaseOnceItIsFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{t: t}
		_, b := s.run("a"), s.run("b")
		b.unfit.Store(true)
		b.rank.Store(1)
		assert.Equal(t, "a", s.leaderAfter(60))
		b.unfit.Store(false)
		assert.Equal(t, "b", s.leaderAfter(3))
		b.cut.Store(true)
		assert.Equal(t, "a", s.leaderAfter(8), "a lower one is better than none")
	})
}

func TestADeletedLeaseMakesNoSecondLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{t: t}
		a, _ := s.run("a"), s.run("b")
		a.cut.Store(true)
		s.change(func() { s.lease = nil })
		assert.Equal(t, "b", s.leaderAfter(10))
	})
}

func TestTheFallbackLeadsWhileNobodyCanWrite(t *testing.T) {
	for name, c := range map[string]struct {
		fallback string
		change   func(*server)
	}{
		"it is the holder":        {"a", func(*server) {}},
		"it is another":           {"b", func(*server) {}},
		"it was due to hand over": {"a", func(s *server) { s.lease.Annotations[successorKey] = "b" }},
		"the Lease is deleted":    {"a", func(s *server) { s.lease = nil }},
		"deleted, and another":    {"b", func(s *server) { s.lease = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{t: t}
				s.run("a")
				s.run("b")
				s.change(func() { s.fallback = c.fallback; c.change(s) })
				assert.Equal(t, c.fallback, s.leaderAfter(8))
				for range 60 {
					assert.Equal(t, c.fallback, s.leaderAfter(1))
				}
			})
		})
	}
}

func TestAnUnfitFallbackDoesNotLeadWithoutALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{t: t}
		s.run("a")
		b := s.run("b")
		b.unfit.Store(true)
		s.change(func() { s.fallback, s.lease = "b", nil })
		assert.Empty(t, s.leaderAfter(60))
		b.unfit.Store(false)
		assert.Equal(t, "b", s.leaderAfter(2))
	})
}

func TestWritesThatStayRefusedAreReported(t *testing.T) {
	for name, change := range map[string]func(*server){
		"the Lease exists":     func(*server) {},
		"the Lease is deleted": func(s *server) { s.lease = nil },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{t: t}
				a, b, c := s.run("a"), s.run("b"), s.run("c")
				c.cut.Store(true)
				s.change(func() { s.fallback = "b"; change(s) })
				time.Sleep(20 * time.Second)
				assert.NoError(t, *a.reported.Load(), "too early")
				time.Sleep(20 * time.Second)
				assert.ErrorContains(t, *a.reported.Load(), "database space exceeded")
				assert.NoError(t, *b.reported.Load(), "it leads")
				assert.NoError(t, *c.reported.Load(), "its API server doesn't answer at all")

				b.stop()
				time.Sleep(time.Second)
				s.change(func() { s.fallback = "" })
				assert.Equal(t, "a", s.leaderAfter(10))
				assert.NoError(t, *a.reported.Load())
			})
		})
	}
}
