package kubeadm

import "monok8s.io/monok8s/kubeadm/state"

// This file has the settings that spare an idle node's flash and CPU.

var (
	// etcd syncs its log before it answers a write. Its database only spares it the replay of that log, and by default
	// takes ten times the bytes, in a commit after each write.
	rareCommits = arg{"backend-batch-interval", "30s"}
	// loneLeaderElection marks a pod whose Election the node may turn off. The default is 2 s. The election must not get
	// much slower than that: a controller manager that outlasts a restart of the API server marks all pods as not ready.
	loneLeaderElection = arg{"leader-elect-retry-period", "2001ms"}
	// kubeadm asks every second. No Service depends on these pods' readiness, and the agent asks the servers itself.
	rareReadiness = probe{PeriodSeconds: 10, TimeoutSeconds: 15}
)

// spare adds the flags.
func (r runner) spare(config *clusterConfiguration) {
	spec := r.cluster.Spec
	if spec.SlowHardware { // That has its own values.
		return
	}
	r.addFlags(&config.Etcd.Local, "etcd's "+rareCommits.Name, rareCommits)
	if !r.elects && spec.VirtualIP == "" && len(spec.ControlPlaneAddresses) < 2 {
		r.addFlags(&config.ControllerManager, "controllerManager's leader-elect", loneLeaderElection)
		r.addFlags(&config.Scheduler, "scheduler's leader-elect", loneLeaderElection)
	}
}

func leanPodPatches() map[string]any {
	patches := map[string]any{}
	for _, name := range []string{state.EtcdPod, state.APIServerPod, state.SchedulerPod} {
		var pod podPatch
		pod.Spec.Containers = []containerPatch{{Name: name, Readiness: rareReadiness}}
		patches[name] = pod
	}
	return patches
}
