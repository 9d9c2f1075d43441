//go:build linux

package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/supervise"
)

// Supervisor runs programs, and starts each again when it exits.
type Supervisor interface {
	Start(supervise.Service) error
	Ensure(supervise.Service) error
	Stop(name string)
	States() []supervise.State
}

// Runtime is the container runtime, once its step has started it.
type Runtime interface {
	Client() containers.Client
}

// Kubelet owns the kubelet's process.
type Kubelet struct {
	Host       *host.Host
	Cluster    func() kubeadm.Cluster
	Supervisor Supervisor
	Runtime    Runtime
	Lock       Lock
	// Dial reaches the kubelet's health endpoint.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Ensure is the step that runs the kubelet with the config's settings. It restarts one that has other settings.
func (k *Kubelet) Ensure(ctx context.Context) error {
	return k.Lock.Do(ctx, func() error {
		if err := k.writeConfig(ctx); err != nil {
			return err
		}
		return k.start(k.Supervisor.Ensure)
	})
}

func (k *Kubelet) writeConfig(ctx context.Context) error {
	if err := k.Cluster().Kubelet().WriteConfig(ctx); err != nil {
		return fmt.Errorf("the kubelet's settings: %w", err)
	}
	return nil
}

// Start runs the kubelet, unless it runs already.
func (k *Kubelet) Start() error { return k.start(k.Supervisor.Start) }

func (k *Kubelet) start(run func(supervise.Service) error) error {
	// During a shutdown it would start the pods that the agent is about to stop.
	if k.Host.Stopping() {
		return errors.New("the kubelet is not started, because the agent is stopping")
	}
	if err := os.WriteFile(k.Host.Path(paths.KubeletRan), nil, 0o644); err != nil {
		return err
	}
	return run(k.Cluster().Kubelet().Service())
}

// Stop ends the kubelet. Its pods keep running.
func (k *Kubelet) Stop() { k.Supervisor.Stop(kubeadm.KubeletName) }

// StopPod stops a pod of the control plane, and first the kubelet, which would start it again.
func (k *Kubelet) StopPod(ctx context.Context, name string) error {
	k.Stop()
	return StopStaticPod(ctx, k.Runtime.Client(), name)
}

// StopStaticPod stops a pod of the control plane, within a deadline.
func StopStaticPod(ctx context.Context, runtime containers.Client, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*host.CallTimeout)
	defer cancel()
	return runtime.StopStaticPod(ctx, name)
}

// Probe fails if the kubelet has died. Its Node stays Ready for a while after that.
func (k *Kubelet) Probe(context.Context) error {
	for _, service := range k.Supervisor.States() {
		if service.Name == kubeadm.KubeletName && !service.Running {
			return fmt.Errorf("the kubelet is not running: %s", service.LastExit)
		}
	}
	return nil
}

// kubeletHealth is the endpoint that needs no credential. It only shows that the process works.
const kubeletHealth = "http://127.0.0.1:10248/healthz"

// Answers fails if the kubelet has hung. A closed port proves nothing: the kubelet may be starting, or kubeletPatch may
// have moved the endpoint.
func (k *Kubelet) Answers(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, kubeletHealth, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: k.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if ctx.Err() != nil {
		return errors.New("its health endpoint doesn't answer")
	} else if err != nil {
		return supervise.ErrNotListening
	}
	return response.Body.Close()
}
