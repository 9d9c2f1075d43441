//go:build linux

package node

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetSlogLogger(slog.Default())
	os.Exit(m.Run())
}

// story is a shortStory that -short leaves out. The race detector makes a story five times as slow, so `make test` gives
// it only the short ones, and `make soak-races` all.
func story(t *testing.T, test func(t *testing.T)) {
	if testing.Short() {
		t.Skip("it runs without -short")
	}
	shortStory(t, test)
}

// shortStory runs a test on the clock of testing/synctest. That starts at the real time, which files are stamped with.
func shortStory(t *testing.T, test func(t *testing.T)) {
	t.Parallel()
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now))
		test(t)
	})
}

// box is a machine whose init runs the real agent: it starts a new one when that ends, and reboots when asked to.
type box struct {
	*nodetest.Machine
	t *testing.T
	// configPaths are read in place of the boot partition's files.
	configPaths []string
	// atBoot, if set, runs before each agent. Set it only while no agent is about to start.
	atBoot func()

	// agents and boots count how many have begun.
	agents, boots atomic.Int32
	damaged       atomic.Bool
	report        atomic.Pointer[func() status.Report]
	// end stops init. It is nil while the box is off.
	end func(cause error)
}

var (
	errShutdown = errors.New("shutdown")
	errPowerCut = errors.New("power cut")
)

// install returns a box that is off.
func install(t *testing.T, options nodetest.Options) *box {
	t.Helper()
	b := &box{Machine: nodetest.Install(t, options), t: t}
	t.Cleanup(func() {
		if b.end != nil {
			b.cutPower()
		}
		if t.Failed() {
			t.Logf("the console:\n%s", b.Console.String())
		}
	})
	return b
}

// ready returns a box that has finished its first boot.
func ready(t *testing.T, options nodetest.Options) *box {
	t.Helper()
	b := install(t, options)
	b.switchOn()
	b.awaitReady()
	return b
}

func (b *box) switchOn() {
	if b.boots.Load() > 0 {
		b.PowerCycle()
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	b.end = func(cause error) {
		cancel(cause)
		<-done
		b.end = nil
	}
	go func() {
		defer close(done)
		for b.boots.Add(1); ctx.Err() == nil; time.Sleep(time.Second) {
			if rebootDue := b.runAgent(ctx); rebootDue {
				b.PowerCycle()
				b.boots.Add(1)
			}
		}
		b.Kubernetes.PowerOff()
	}()
}

func (b *box) runAgent(power context.Context) (rebootDue bool) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	ended, info := make(chan struct{}), b.Info()
	info.Tools.Run = b.withHandOver(info.Tools.Run)
	if b.atBoot != nil {
		b.atBoot()
	}
	b.agents.Add(1)
	go func() {
		defer close(ended)
		run(ctx, info, b.system(), Options{Console: &b.Console, ConfigPaths: b.configPaths})
	}()
	select {
	case <-ended:
	case <-b.Reboots:
		rebootDue = true
	case <-power.Done():
	}
	if rebootDue || errors.Is(context.Cause(power), errShutdown) {
		b.WriteFile(paths.ShuttingDown, "")
	}
	stop()
	<-ended
	b.report.Store(nil)
	return rebootDue
}

func (b *box) system() system {
	return system{
		network: b.Network, machine: b.Kernel, supervisor: b.Supervisor, activity: b.Supervisor.Activity,
		engine: b.Runtime, connectRuntime: b.Runtime.Connect, kubeadmLog: io.Discard,
		flushDisks: func() {}, slotDamaged: b.damaged.Load, mountInactive: b.mountInactive,
		listen: b.Network.Listen, dial: b.Dial, announce: b.Network.Announce, usb: b.USB, addons: b.Addons,
		serveStatus: func(ctx context.Context, report func() status.Report) error {
			b.report.Store(&report)
			<-ctx.Done()
			return nil
		},
	}
}

type mountedSlot string

func (s mountedSlot) Name() string { return string(s) }

func (s mountedSlot) Close() error { return os.RemoveAll(string(s)) }

func (b *box) mountInactive() (controlplane.Slot, error) {
	release, err := b.Disk.Manifest(b.Info().Boot.Slot.Other())
	if err != nil {
		return nil, err
	}
	b.FillSlot(b.Path("inactive"), release)
	return mountedSlot(b.Path("inactive")), nil
}

type runFunc = func(context.Context, command.Command) ([]byte, error)

// withHandOver runs the code of `ctl upgrade hand-over` in this process.
func (b *box) withHandOver(others runFunc) runFunc {
	return func(ctx context.Context, c command.Command) ([]byte, error) {
		if strings.HasSuffix(c.Name, paths.Ctl) {
			return nil, b.Local().TakeOver(ctx, c.Args[3], io.Discard)
		}
		return others(ctx, c)
	}
}

func (b *box) shutDown() { b.end(errShutdown) }

func (b *box) cutPower() { b.end(errPowerCut) }

// status is empty while no agent runs.
func (b *box) status() status.Report {
	if report := b.report.Load(); report != nil {
		return (*report)()
	}
	return status.Report{}
}

// await fails the test if something doesn't happen within 20 minutes.
func (b *box) await(what string, happened func() bool) {
	b.t.Helper()
	for start := time.Now(); ; time.Sleep(time.Second + time.Since(start)/10) {
		synctest.Wait()
		if happened() {
			return
		}
		if time.Since(start) > 20*time.Minute {
			b.t.Fatalf("waited in vain for %s; the problems are %q", what, b.status().Problems)
		}
	}
}

func (b *box) awaitReady() {
	b.t.Helper()
	b.await("Ready", func() bool { return b.status().Phase == status.Ready })
}

func (b *box) awaitProblem(text string) {
	b.t.Helper()
	b.await("the problem "+text, func() bool {
		return slices.ContainsFunc(b.status().Problems, func(p string) bool { return strings.Contains(p, text) })
	})
	require.Equal(b.t, status.Degraded, b.status().Phase)
}

func (b *box) awaitSaid(text string) {
	b.t.Helper()
	b.await("the message "+text, func() bool { return strings.Contains(b.Console.String(), text) })
}

// stepsRunBy returns the steps that succeed because of a change.
func (b *box) stepsRunBy(change func()) (names []string) {
	seen := len(b.Console.String())
	change()
	time.Sleep(5 * time.Second)
	for line := range strings.Lines(b.Console.String()[seen:]) {
		if _, rest, found := strings.Cut(line, "] ok    "); found {
			names = append(names, strings.Fields(rest)[0])
		}
	}
	return names
}

func (b *box) stepNames() (names []string) {
	for _, step := range b.status().Steps {
		names = append(names, step.Name)
	}
	return names
}

func (b *box) node() *corev1.Node {
	b.t.Helper()
	node, err := b.Cluster.API.Client().Nodes().Get(b.t.Context(), b.status().Node, metav1.GetOptions{})
	require.NoError(b.t, err)
	return node
}

// published returns the node's MonoKSConfig in the cluster, once the latest change has had time to reach it.
func (b *box) published() *v1alpha1.MonoKSConfig {
	b.t.Helper()
	time.Sleep(5 * time.Second)
	object, err := b.Cluster.API.Client().Configs("kube-system").Get(b.t.Context(), b.status().Node, metav1.GetOptions{})
	require.NoError(b.t, err)
	return object
}
