//go:build linux

package nodetest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/supervise"
)

// Supervisor stands in for supervise.Supervisor. Its kubelet is that of kubeadmtest, and its other services do nothing.
type Supervisor struct {
	Idle atomic.Bool
	work atomic.Uint64

	calls      *Calls
	kubernetes *kubeadmtest.Node

	mu      sync.Mutex
	running []service
	// stuck is the service that freezes whenever it starts.
	stuck string
}

type service struct {
	args   []string
	state  supervise.State
	frozen bool
}

func (s *Supervisor) find(name string) int {
	return slices.IndexFunc(s.running, func(r service) bool { return r.state.Name == name })
}

func (s *Supervisor) Start(wanted supervise.Service) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(wanted.Name) >= 0 {
		return nil
	}
	if err := s.calls.record("start %s", wanted.Name); err != nil {
		return err
	}
	if wanted.Name == kubeadm.KubeletName {
		if err := s.kubernetes.StartKubelet(wanted); err != nil {
			return err
		}
	}
	s.running = append(s.running, service{args: wanted.Args, state: supervise.State{Name: wanted.Name, Running: true}})
	return nil
}

func (s *Supervisor) Ensure(wanted supervise.Service) error {
	s.mu.Lock()
	i := s.find(wanted.Name)
	differs := i >= 0 && !slices.Equal(s.running[i].args, wanted.Args)
	s.mu.Unlock()
	if differs {
		s.Stop(wanted.Name)
	}
	return s.Start(wanted)
}

func (s *Supervisor) Stop(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.find(name); i >= 0 {
		_ = s.calls.record("stop %s", name) // A stop can't fail.
		s.running = slices.Delete(s.running, i, i+1)
		if name == kubeadm.KubeletName {
			s.kubernetes.StopKubelet()
		}
	}
}

func (s *Supervisor) StopAll() {
	for _, state := range slices.Backward(s.States()) {
		s.Stop(state.Name)
	}
}

func (s *Supervisor) States() (states []supervise.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.running {
		states = append(states, r.state)
	}
	return states
}

func (s *Supervisor) Restart(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.calls.record("restart %s", name) // A restart can't fail.
	s.running[s.find(name)].frozen = false
}

// Activity is that of a process that works a little on an idle machine, until the test sets Idle.
func (s *Supervisor) Activity(int) supervise.Activity {
	if s.Idle.Load() {
		return supervise.Activity{}
	}
	return supervise.Activity{Work: s.work.Add(1)}
}

// Freeze makes a service answer nothing until it is restarted.
func (s *Supervisor) Freeze(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[s.find(name)].frozen = true
}

// FreezeForGood is Freeze where no restart or reboot helps. An empty name ends that.
func (s *Supervisor) FreezeForGood(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stuck = name
}

func (s *Supervisor) isFrozen(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.find(name)
	return i >= 0 && (s.running[i].frozen || s.stuck == name)
}

// Crash makes a service keep stopping, until it is stopped and started again.
func (s *Supervisor) Crash(name, how string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[s.find(name)].state = supervise.State{Name: name, Restarts: 2, Crashing: true, LastExit: how}
}

// Runtime stands in for both the container runtime's store and its client.
type Runtime struct {
	calls      *Calls
	name       string
	supervisor *Supervisor
	kubernetes *kubeadmtest.Node
}

func (r *Runtime) Connect(string, string) (containers.Client, error) { return r, nil }

func (r *Runtime) Recover() (string, error) { return "", r.calls.record("recover store") }

func (r *Runtime) Wipe() error { return r.calls.record("wipe store") }

func (r *Runtime) Flush() error { return r.calls.record("flush store") }

func (r *Runtime) Configure(settings cri.Settings) (supervise.Service, error) {
	return supervise.Service{Name: r.name}, r.calls.record("configure runtime proxy=%s", settings.Outbound.Proxy)
}

func (r *Runtime) Ready(ctx context.Context) error {
	if r.supervisor.isFrozen(r.name) {
		<-ctx.Done()
		return ctx.Err()
	}
	if !slices.ContainsFunc(r.supervisor.States(), func(s supervise.State) bool { return s.Name == r.name && s.Running }) {
		return errors.New("the runtime doesn't answer")
	}
	return r.calls.record("ask runtime")
}

func (r *Runtime) HasSandbox(context.Context) (bool, error) {
	return r.calls.record("find a sandbox") == nil, nil
}

func (r *Runtime) EnsureImage(_ context.Context, ref, _ string) error {
	return r.calls.record("pull %s", ref)
}

func (r *Runtime) RemoveImage(_ context.Context, ref string) error {
	return r.calls.record("remove %s", ref)
}

func (r *Runtime) StaticPodRuns(_ context.Context, name string) error {
	return r.kubernetes.PodRuns(name)
}

func (r *Runtime) StopStaticPod(ctx context.Context, name string) error {
	return r.kubernetes.StopPod(ctx, name)
}

func (r *Runtime) StopPods(_ context.Context, s cri.Shutdown) error {
	_ = r.calls.record("give %s to %d pods", s.Grace, len(s.Pods)) // Only the stop itself can fail.
	return r.calls.record("stop pods")
}

func (r *Runtime) RemoveFuturePods(context.Context, func() cri.Shutdown) (int, error) {
	return 0, r.calls.record("look for future pods")
}

// Outcome has the pod of that name end at once. The call "start a pod" keeps it from starting, and "run a pod" fails it.
func (r *Runtime) Outcome(context.Context, string) (bool, error) {
	if err := r.calls.record("start a pod"); err != nil {
		return false, nil
	}
	return true, r.calls.record("run a pod")
}

func (r *Runtime) Exec(_ context.Context, containerID string, command []string) error {
	return r.calls.record("exec %s %s", containerID, command)
}

func (r *Runtime) StopDNSPods(context.Context) (int, error) {
	return 1, r.calls.record("stop DNS pods")
}

func (r *Runtime) StopContainersUsing(_ context.Context, dir string) ([]string, error) {
	return []string{"default/writer"}, r.calls.record("stop containers using %s", dir)
}
