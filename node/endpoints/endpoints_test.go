//go:build linux

package endpoints_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/node/endpoints"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
)

func TestMetricsAreServedUntilTheirAddressIsTakenAway(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true, Spec: "metricsAddress: ':9100'"})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	listenErr, h := errors.New("address already in use"), m.Host()
	e := endpoints.Endpoints{
		Host: h,
		Server: endpoints.Server{
			Tasks: h.Tasks, Listen: func(context.Context, string, string) (net.Listener, error) { return listener, listenErr },
		},
		Report:   func() status.Report { return status.Report{Version: nodetest.Version} },
		Expiries: func() map[string]time.Time { return nil },
	}
	assert.EqualError(t, e.ServeMetrics(t.Context()), "spec.metricsAddress: address already in use")

	listenErr = nil
	require.NoError(t, e.ServeMetrics(t.Context()))
	response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Contains(t, string(body), `version="`+nodetest.Version+`"`)

	require.NoError(t, e.Server.Serve(t.Context(), "spec.metricsAddress", "", nil))
	_, err = net.Dial("tcp", listener.Addr().String())
	assert.Error(t, err)
}
