package health

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/status"
)

func TestCausesAreListedBeforeTheirEffects(t *testing.T) {
	var r Registry
	r.AddSource(Notice, func() []string { return []string{"no dm-verity"} })
	r.Set("the backup", errors.New("no room"))
	r.AddSource(Machine, func() []string { return []string{"the disk is full"} })
	assert.Equal(t, []string{"the disk is full", "the backup: no room", "no dm-verity"}, r.Problems())
}

func TestAProblemLastsUntilTheWorkSucceeds(t *testing.T) {
	var r Registry
	assert.False(t, r.Set("the backup", nil))
	assert.True(t, r.Set("the backup", errors.New("no room")))
	assert.False(t, r.Set("the backup", errors.New("no room")))
	assert.True(t, r.Set("the backup", errors.New("no etcd")))
	assert.Equal(t, []string{"the backup: no etcd"}, r.Problems())
	assert.True(t, r.Set("the backup", nil))
	assert.Empty(t, r.Problems())
}

func TestTheFirstProbeThatFailsIsAProblem(t *testing.T) {
	var r Registry
	kubelet, api := errors.New("no kubelet"), errors.New("no API")
	r.AddProbe(func(ctx context.Context) error { return errors.Join(ctx.Err(), kubelet) })
	r.AddProbe(func(context.Context) error { return api })
	require.ErrorIs(t, r.Probe(t.Context()), kubelet)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.Error(t, r.Probe(cancelled))
	assert.Equal(t, []string{"the health check: no kubelet"}, r.Problems())

	kubelet, api = nil, nil
	require.NoError(t, r.Probe(t.Context()))
	assert.Empty(t, r.Problems())
}

func TestAFaultComesBeforeTheStepsAndWorkThatItMakesFail(t *testing.T) {
	var r Registry
	full := status.Fault{Area: status.AreaEtcd, Detail: "etcd is full", Advice: "delete objects"}
	r.AddSource(Step, func() []string { return []string{"ApplyCRDs: no space"} })
	r.Set("a backup", errors.New("no space"))
	r.Set("maintaining etcd", full)
	assert.Equal(t, []string{"etcd is full; delete objects", "ApplyCRDs: no space", "a backup: no space"}, r.Problems())
	assert.Equal(t, []status.Fault{full}, r.Faults())
}
