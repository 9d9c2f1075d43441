package kubeadm

import (
	"bytes"
	"context"
	"os"

	"monok8s.io/monok8s/kubeadm/state"
)

// ElectedPods are the static pods that elect a leader. Each uses the Lease of its own name.
var ElectedPods = []string{state.ControllerManagerPod, state.SchedulerPod}

// Election says whether one of the ElectedPods takes part in an election.
type Election int

// The only control plane of a cluster can do without elections, and so without the writes that renew a Lease. That is
// an edit of its own manifests. The cluster's settings, from which kubeadm makes all manifests, always have them on.
const (
	// ElectionFixed is for a pod without loneLeaderElection. Its flags are the user's, or those of several control planes.
	ElectionFixed Election = iota
	ElectionOn
	ElectionOff
)

var electionFlags = map[Election][]byte{
	ElectionOn: []byte("--leader-elect=true\n"), ElectionOff: []byte("--leader-elect=false\n"),
}

// Election returns what a pod's manifest says.
func (c Cluster) Election(pod string) Election {
	manifest, _ := os.ReadFile(c.Root.Path(state.Manifest(pod))) // A missing manifest has no flags.
	return electionIn(manifest)
}

func electionIn(manifest []byte) Election {
	if !bytes.Contains(manifest, []byte("--"+loneLeaderElection.Name+"="+loneLeaderElection.Value+"\n")) {
		return ElectionFixed
	}
	if bytes.Contains(manifest, electionFlags[ElectionOff]) {
		return ElectionOff
	}
	return ElectionOn
}

// withElection returns a manifest with the election on or off, unless that is fixed.
func withElection(manifest []byte, to Election) []byte {
	from := electionIn(manifest)
	if from == ElectionFixed || to == ElectionFixed {
		return manifest
	}
	return bytes.Replace(manifest, electionFlags[from], electionFlags[to], 1)
}

// SetElections turns the elections on or off. It stops a pod before it changes the pod's manifest.
func (c Cluster) SetElections(ctx context.Context, to Election) error {
	var names []string
	for _, pod := range ElectedPods {
		names = append(names, state.Manifest(pod))
	}
	manifests, err := c.Root.ReadFiles(names...)
	if err != nil {
		return err
	}
	for name, manifest := range manifests {
		manifests[name] = withElection(manifest, to)
	}
	return c.Repair().replace(ctx, manifests)
}

// stopPod is how this package calls StopPod. A controller manager without an election stops before the API server. If it
// ran on, it would take the API server's absence for that of every node, and mark all pods as not ready. One with an
// election exits when it loses its Lease.
func (c Cluster) stopPod(ctx context.Context, pod string) error {
	if pod == state.APIServerPod && c.Election(state.ControllerManagerPod) == ElectionOff {
		if err := c.StopPod(ctx, state.ControllerManagerPod); err != nil {
			return err
		}
	}
	return c.StopPod(ctx, pod)
}
