//go:build linux

package controlplane_test

import (
	"context"
	"net"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/node/controlplane"
)

func TestWhatCountsAsAClusterThatExists(t *testing.T) {
	apiServer := httptest.NewTLSServer(nil)
	defer apiServer.Close()
	balancer, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer balancer.Close()
	go func() {
		for conn, err := balancer.Accept(); err == nil; conn, err = balancer.Accept() {
			_ = conn.Close()
		}
	}()
	finder := controlplane.Finder{Dial: new(net.Dialer).DialContext}
	for endpoint, want := range map[string]bool{
		apiServer.Listener.Addr().String(): true, balancer.Addr().String(): false, "": false,
	} {
		exists, err := finder.ClusterExists(t.Context(), v1alpha1.MonoKSConfigSpec{APIServerEndpoint: endpoint})
		require.NoError(t, err)
		assert.Equal(t, want, exists, endpoint)
	}
}

func TestNoClusterIsFormedWhileTheEndpointsNameDoesNotResolve(t *testing.T) {
	finder := controlplane.Finder{Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.DNSError{Err: "server misbehaving"}
	}}
	_, err := finder.ClusterExists(t.Context(), v1alpha1.MonoKSConfigSpec{APIServerEndpoint: "api.example.com"})
	assert.ErrorContains(t, err, "can't be told whether a cluster exists")
}
