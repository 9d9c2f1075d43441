//go:build linux

package sandbox

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"monok8s.io/monok8s/status"
)

// Status describes a sandbox at one moment.
type Status struct {
	Running bool `json:"running"`
	// HolderPID is the process that keeps the sandbox running.
	HolderPID  int          `json:"holderPID,omitempty"`
	Kubeconfig string       `json:"kubeconfig"`
	Nodes      []NodeStatus `json:"nodes"`
}

// NodeStatus describes a node at one moment.
type NodeStatus struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	State
	// Ready means that the node has finished every step of this boot.
	Ready bool `json:"ready"`
	// Version, Kubernetes and Slot are the node's own report. They are empty until its agent answers.
	Version    string `json:"version,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	Slot       string `json:"slot,omitempty"`
	// WaitingFor says why a node that is on is not Ready.
	WaitingFor string `json:"waitingFor,omitempty"`
}

// Status describes the sandbox, also when it is not running.
func (s *Sandbox) Status(ctx context.Context) (Status, error) {
	pid, err := s.holderPID(ctx)
	if err != nil && !errors.Is(err, ErrStopped) {
		return Status{}, err
	}
	result := Status{Running: err == nil, HolderPID: pid, Kubeconfig: s.Kubeconfig(), Nodes: []NodeStatus{}}
	for _, n := range s.Nodes() {
		node, err := n.status(ctx)
		if errors.Is(err, ErrStopped) {
			result.Running, result.HolderPID = false, 0
		} else if err != nil {
			return Status{}, err
		}
		result.Nodes = append(result.Nodes, node)
	}
	return result, nil
}

func (n Node) status(ctx context.Context) (NodeStatus, error) {
	state, err := n.State(ctx)
	result := NodeStatus{Name: n.Name(), Address: n.Address(), State: state}
	if err != nil || !state.On {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if report, err := n.Report(ctx); err != nil {
		result.WaitingFor = "its agent to answer"
	} else {
		result.Version, result.Kubernetes, result.Slot = report.Version, report.Kubernetes, report.Slot
		result.Ready, result.WaitingFor = report.Booted(), firstOpenStep(report)
	}
	return result, nil
}

func firstOpenStep(report status.Report) string {
	for _, step := range report.Steps {
		switch {
		case step.State == status.Done:
		case step.Error != "":
			return step.Name + ": " + step.Error
		default:
			return step.Name
		}
	}
	return ""
}
