package kubeadm

import "monok8s.io/monok8s/kubeadm/state"

// This file has the settings that spec.slowHardware turns on.

// slowEncryption replaces RSA. The API server opens a hundred connections to etcd as it starts, and gives up if their
// handshakes take too long.
const slowEncryption = "ECDSA-P256"

var (
	slowInitTimeouts = timeouts{
		ControlPlaneComponentHealthCheck: "15m", KubeletHealthCheck: "15m", KubernetesAPICall: "5m", EtcdAPICall: "5m",
	}
	slowUpgradeTimeouts = timeouts{KubernetesAPICall: "5m", UpgradeManifests: "15m"}

	// noLeaderElection is for a cluster that will have only one control plane.
	noLeaderElection   = arg{"leader-elect", "false"}
	slowLeaderElection = []arg{
		{"leader-elect-lease-duration", "3m"}, {"leader-elect-renew-deadline", "2m"}, {"leader-elect-retry-period", "20s"},
	}
	slowNodeMonitor = []arg{{"node-monitor-grace-period", "10m"}, {"node-startup-grace-period", "10m"}}

	// By default etcd wakes twenty times a second, and logs each request that takes 0.1 s, which slows the next one.
	slowEtcd = []arg{
		{"heartbeat-interval", "1000"}, {"election-timeout", "10000"}, {"backend-batch-interval", "1s"},
		{"log-level", "warn"}, {"warning-apply-duration", "10s"}, {"warning-unary-request-duration", "10s"},
	}
)

// podPatches returns the files of kubeadm's patch folder, by their targets.
func (r runner) podPatches() map[string]any {
	if !r.cluster.Spec.SlowHardware {
		return leanPodPatches()
	}
	// kubeadm's probes take a good part of a slow CPU, and restart servers that are only busy.
	liveness := probe{PeriodSeconds: 60, TimeoutSeconds: 60, FailureThreshold: 10}
	readiness := probe{PeriodSeconds: 15, TimeoutSeconds: 30}
	// The API server gives up if its start takes too long, so its clients get less of the CPU.
	smallShare := resources{Requests: map[string]string{"cpu": "25m"}}
	// With more threads, a Go program that is mostly idle spends its time waking them.
	// The images' smaller heap would take CPU too.
	usualHeap := arg{"GOGC", "100"}
	oneThread := []arg{{"GOMAXPROCS", "1"}, usualHeap}

	var coreDNS deploymentPatch
	coreDNS.Spec.Replicas = 1
	coreDNS.Spec.Template.Spec.Containers = []containerPatch{{Name: "coredns", Liveness: liveness, Readiness: readiness}}
	patches := map[string]any{"corednsdeployment": coreDNS}
	for _, container := range []containerPatch{
		{Name: state.EtcdPod, Liveness: liveness, Readiness: readiness, Env: oneThread},
		{Name: state.APIServerPod, Liveness: liveness, Readiness: readiness, Env: []arg{usualHeap}},
		{Name: state.SchedulerPod, Liveness: liveness, Readiness: readiness, Resources: smallShare, Env: oneThread},
		{Name: state.ControllerManagerPod, Liveness: liveness, Resources: smallShare, Env: oneThread},
	} {
		var pod podPatch
		pod.Spec.Containers = []containerPatch{container}
		patches[container.Name] = pod
	}
	return patches
}
