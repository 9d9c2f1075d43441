//go:build linux

// Package containers runs the container runtime, and keeps the images in it that the node needs.
package containers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/supervise"
)

// Engine is a runtime's own settings and store, as cri.Runtime has them.
type Engine interface {
	Recover() (cost string, err error)
	Configure(cri.Settings) (supervise.Service, error)
	Wipe() error
	Flush() error
}

// Client talks to a running runtime, as cri.Client does.
type Client interface {
	Ready(context.Context) error
	HasSandbox(context.Context) (bool, error)
	EnsureImage(ctx context.Context, ref, id string) error
	RemoveImage(ctx context.Context, ref string) error
	StaticPodRuns(ctx context.Context, name string) error
	StopStaticPod(ctx context.Context, name string) error
	StopContainersUsing(ctx context.Context, dir string) (pods []string, err error)
	StopDNSPods(context.Context) (int, error)
	StopPods(context.Context, cri.Shutdown) error
	RemoveFuturePods(ctx context.Context, plan func() cri.Shutdown) (stopped int, err error)
	Exec(ctx context.Context, containerID string, command []string) error
	Outcome(ctx context.Context, name string) (ended bool, err error)
}

// Connect returns a client of the runtime at an endpoint, which need not be running yet.
func Connect(endpoint, node string) (Client, error) { return cri.NewClient(endpoint, node) }

// Supervisor runs programs, and starts each again when it exits.
type Supervisor interface {
	Start(supervise.Service) error
	Stop(name string)
	States() []supervise.State
}

// Cluster gives the config, completed with the node's name and its cluster's settings.
type Cluster interface {
	Spec() v1alpha1.MonoKSConfigSpec
}

// Runtime owns the runtime's process.
type Runtime struct {
	Host       *host.Host
	Engine     Engine
	Supervisor Supervisor
	Cluster    Cluster
	Connect    func(endpoint, node string) (Client, error)

	client atomic.Pointer[Client]
	// running has the settings of the process, or nil if there is none. Only Start uses it and wiped.
	running *cri.Settings
	wiped   bool
	// closedSince is when Answers first found the socket of the process closedPID closed. Only Answers uses them.
	closedSince time.Time
	closedPID   int
}

// Client returns nil until the runtime has first been started.
func (r *Runtime) Client() Client {
	if client := r.client.Load(); client != nil {
		return *client
	}
	return nil
}

// Start is the step that runs the runtime with the config's settings. It fails until the runtime is ready.
func (r *Runtime) Start(ctx context.Context) error {
	if settings := r.settings(); !reflect.DeepEqual(r.running, &settings) {
		r.stop()
		if err := r.launch(ctx, settings); err != nil {
			return err
		}
	}
	limited, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	err := r.Client().Ready(limited)
	if err != nil && r.storeIsSuspect() {
		r.wiped = true
		r.Host.Detail("%s keeps stopping, so its store is wiped; the images will be pulled again", r.Host.Runtime.Name)
		r.stop()
		err = errors.Join(err, r.Engine.Wipe(), r.launch(ctx, r.settings()))
	}
	return err
}

// startTime is how long a process of the runtime may take to open its socket. It reads its whole store first.
const startTime = 10 * time.Minute

// Answers fails if the runtime has hung. An error that it gives in time is no hang.
func (r *Runtime) Answers(ctx context.Context) error {
	client := r.Client()
	if client == nil {
		return nil
	}
	switch err := client.Ready(ctx); {
	case err != nil && ctx.Err() != nil:
		return errors.New("its socket doesn't answer")
	case !errors.Is(err, cri.ErrUnreachable):
		r.closedSince = time.Time{}
		return nil
	case r.closedSince.IsZero() || r.closedPID != r.pid():
		r.closedSince, r.closedPID = time.Now(), r.pid()
	case time.Since(r.closedSince) > startTime:
		return errors.New("it doesn't open its socket")
	}
	return supervise.ErrNotListening
}

// StopContainersUsing stops the containers that have a folder as a volume, and returns their pods.
func (r *Runtime) StopContainersUsing(ctx context.Context, dir string) ([]string, error) {
	client := r.Client()
	if client == nil {
		return nil, errors.New("the runtime has not started yet")
	}
	return client.StopContainersUsing(ctx, dir)
}

func (r *Runtime) pid() int {
	for _, service := range r.Supervisor.States() {
		if service.Name == r.Host.Runtime.Name {
			return service.PID
		}
	}
	return 0
}

func (r *Runtime) stop() {
	r.Supervisor.Stop(r.Host.Runtime.Name)
	r.running = nil
}

// storeIsSuspect reports whether a damaged store is the likeliest reason why the runtime keeps stopping.
func (r *Runtime) storeIsSuspect() bool {
	switch {
	case r.wiped, r.Host.PodsMayRun():
		return false
	case r.Host.Hosted(): // The store may be the system's too.
		return false
	case r.running.Patch != "": // The patch is the likelier cause.
		return false
	case r.Host.Updater().Trial(): // The release is, and its fallback may need images that can't be had again.
		return false
	}
	return slices.ContainsFunc(r.Supervisor.States(), func(s supervise.State) bool {
		return s.Name == r.Host.Runtime.Name && s.Restarts >= 2
	})
}

func (r *Runtime) launch(ctx context.Context, settings cri.Settings) error {
	if r.Host.Hosted() {
		if err := checkUnserved(ctx, r.Host.Runtime.Name, settings.Endpoint); err != nil {
			return err
		}
	}
	cost, err := r.Engine.Recover()
	if err != nil {
		return err
	}
	if cost != "" {
		r.Host.Detail("%s", cost)
	}
	// Earlier releases' images may be named for other registries. There may be no such images.
	earlier, _ := seed.Layout(r.Host.Path(paths.Images)).Refs()
	withSeeds := settings
	withSeeds.Seeded = append(earlier, r.Host.Seeded...)
	service, err := r.Engine.Configure(withSeeds)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := r.Supervisor.Start(service); err != nil {
		return err
	}
	if r.Client() == nil {
		client, err := r.Connect(settings.Endpoint, r.Cluster.Spec().NodeName)
		if err != nil {
			return err
		}
		r.client.Store(&client)
		r.Host.Tasks.StartLoop(tasks.Loop{
			Name: "syncing container images", Every: cri.FlushEvery,
			Run: func(context.Context) error { return r.Engine.Flush() },
		})
	}
	r.running = &settings
	return nil
}

// settings returns those that come from the config.
func (r *Runtime) settings() cri.Settings {
	spec := r.Cluster.Spec()
	return cri.Settings{
		Endpoint: spec.ContainerRuntimeEndpoint, PauseImage: r.Host.Release.Kubernetes.Images.Pause,
		NoCgroups: spec.SharedKernel, Mirrors: spec.RegistryMirrors, Outbound: host.OutboundSettings(spec),
		Auth: spec.RegistryAuth, Patch: spec.RuntimePatch,
	}
}

// checkUnserved keeps the agent from starting a second runtime on the system's socket and store.
func checkUnserved(ctx context.Context, runtime, endpoint string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(endpoint, "unix://"))
	if err != nil {
		return ctx.Err()
	}
	defer conn.Close()
	return fmt.Errorf("%s is served already, and the agent runs its own %s; stop and disable the system's service",
		endpoint, runtime)
}
