package agent

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

// serveAfter returns an order from a server on which standIn answers until the order's release is let through.
func serveAfter(t *testing.T, standIn http.HandlerFunc) (order upgrade.Order, back *atomic.Bool) {
	order, back = upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1")), new(atomic.Bool)
	file := order.Source
	info, err := image.Inspect(t.Context(), file, nil)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if back.Load() {
			http.ServeFile(w, r, file)
		} else {
			standIn(w, r)
		}
	}))
	t.Cleanup(server.Close)
	order.Source, order.Checksum, order.OutlastsServer = server.URL, info.Checksum, true
	return order, back
}

func TestADownloadWaitsForItsServerAndSaysWhy(t *testing.T) {
	for cause, standIn := range map[string]http.HandlerFunc{
		"an HTML page": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in") },
		"is empty":     func(http.ResponseWriter, *http.Request) {},
		"404":          http.NotFound,
		"403":          func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
		"in a loop":    func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusFound) },
		"an answer":    func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			m := upgradetest.Install(t, "v1.36.3")
			order, back := serveAfter(t, standIn)
			var waits int
			var last error
			j := startJob(t.Context(), m.Updater, order, retry.Backoff{}, func(err error) {
				if last = err; err == nil {
					return
				}
				assert.ErrorContains(t, err, cause)
				assert.Contains(t, m.LastAttempt().String(), cause)
				assert.True(t, m.LastAttempt().AwaitsServer())
				waits++
				back.Store(waits > order.Retry.Attempts)
			})
			<-j.done
			require.NoError(t, j.err)
			assert.NoError(t, last)
			assert.Equal(t, upgrade.Staged, m.LastAttempt().Phase)
			assert.EqualValues(t, 2, m.LastAttempt().Retries)
		})
	}
}

func TestAFaultOfTheReleaseIsFinal(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	order, back := serveAfter(t, nil)
	back.Store(true)
	order.Checksum = order.Checksum[:len(order.Checksum)-8] + "00000000"
	j := startJob(t.Context(), m.Updater, order, retry.Backoff{}, func(err error) { require.NoError(t, err) })
	<-j.done
	assert.ErrorContains(t, j.err, "checksum")
	assert.Equal(t, upgrade.Failed, m.LastAttempt().Phase)
}

func TestTheSlotIsFreeWhileADownloadWaits(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	order, _ := serveAfter(t, http.NotFound)
	reports := make(chan error, 2)
	j := startJob(t.Context(), m.Updater, order, retry.Every(time.Hour), func(err error) { reports <- err })
	require.Error(t, <-reports)
	assert.NoError(t, m.Stage(t.Context(), upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r2")), nil))
	j.stop()
	assert.NoError(t, <-reports)
}
