package upgrade_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	. "monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

// served returns an order for a release that doesn't compress, from a server that wrap may spoil.
func served(t *testing.T, wrap func(http.ResponseWriter) http.ResponseWriter) Order {
	content := make([]byte, 800<<10)
	_, _ = rand.Read(content)
	order := upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1"))
	path := disktest.Release(t, upgradetest.Manifest("v1.36.3-r1"), disk.File{Name: "/content", Data: content})
	info, err := image.Inspect(t.Context(), path, nil)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if spoiled := wrap(w); spoiled != nil {
			http.ServeFile(spoiled, r, path)
		}
	}))
	t.Cleanup(server.Close)
	order.Source, order.Checksum = server.URL, info.Checksum
	return order
}

func TestDownloadGoesOnAfterAReboot(t *testing.T) {
	m, order := upgradetest.Install(t, "v1.36.3"), served(t, func(w http.ResponseWriter) http.ResponseWriter { return w })
	ctx, cancel := context.WithCancel(t.Context())
	var before int64
	require.Error(t, m.Stage(ctx, order, func(p image.Progress) {
		if before = p.Done; p.Done > 600<<10 {
			cancel()
		}
	}))
	m.Reboot()
	require.NoError(t, m.Stage(t.Context(), order, nil))
	attempt := m.LastAttempt()
	assert.Positive(t, attempt.Reused)
	assert.Less(t, attempt.Reused, before)
	assert.Zero(t, attempt.Resume)
}

// rationed ends a response for good once so many bytes have gone.
type rationed struct {
	http.ResponseWriter
	left *atomic.Int64
}

func (r rationed) Write(p []byte) (int, error) {
	if r.left.Add(-int64(len(p))) < 0 {
		panic(http.ErrAbortHandler)
	}
	return r.ResponseWriter.Write(p)
}

func TestOutageCostsNoAttemptIfTheDownloadHadComeFurther(t *testing.T) {
	var left, refused atomic.Int64
	left.Store(750 << 10)
	m, order := upgradetest.Install(t, "v1.36.3"), served(t, func(w http.ResponseWriter) http.ResponseWriter {
		// More refusals than one flash puts up with.
		if left.Load() < 0 && refused.Add(1) <= 6 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return nil
		} else if left.Load() < 0 {
			return w
		}
		return rationed{w, &left}
	})
	require.NoError(t, m.Journal().Save(Attempt{
		Phase: Interrupted, Resume: image.Checkpoint{Head: "of another release", Chunks: 900},
	}))
	require.Equal(t, 1, order.Retry.Attempts)
	require.NoError(t, m.Stage(t.Context(), order, nil))
	assert.EqualValues(t, 1, m.LastAttempt().Retries)
}

func TestNodeWithKeysTakesNothingUnsigned(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	key, err := image.GenerateKey()
	require.NoError(t, err)
	m.Trusted = []image.PublicKey{key.Public()}
	require.ErrorContains(t, m.Stage(t.Context(), upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1")), nil),
		"not signed")
	assert.Equal(t, Failed, m.LastAttempt().Phase)
}

func TestDowngradeNeedsLeaveAndStaysInItsMinor(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3-r2")
	order := upgradetest.OrderFor(t, upgradetest.Manifest("v1.35.4"))
	order.AllowDowngrade = true
	require.ErrorContains(t, m.Stage(t.Context(), order, nil), "by a minor")
	order = upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1"))
	require.ErrorContains(t, m.Stage(t.Context(), order, nil), "no downgrade was allowed")
	order.AllowDowngrade = true
	require.NoError(t, m.Stage(t.Context(), order, nil))
}
