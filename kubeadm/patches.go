package kubeadm

import (
	"fmt"
	"strings"
)

// On slow hardware, kubeadm's probes take a good part of the CPU, and restart
// servers that are only busy.
const (
	slowLiveness  = `"livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60, "failureThreshold": 10}`
	slowReadiness = `"readinessProbe": {"periodSeconds": 15, "timeoutSeconds": 30}`
	// The API server gives up if its start takes too long, so its clients get less of the CPU.
	smallShare = `"resources": {"requests": {"cpu": "25m"}}`
	// With more, a mostly idle Go program spends its time waking its own threads.
	oneThread = `"env": [{"name": "GOMAXPROCS", "value": "1"}]`
)

type podPatch struct{ target, body string }

func (r runner) patches() []podPatch {
	if !r.cluster.Spec.SlowHardware {
		return nil
	}
	pod := func(container string, fields ...string) string {
		return fmt.Sprintf(`{"spec": {"containers": [{"name": %q, %s}]}}`, container, strings.Join(fields, ", "))
	}
	return []podPatch{
		{"etcd", pod("etcd", slowLiveness, slowReadiness, oneThread)},
		{"kube-apiserver", pod("kube-apiserver", slowLiveness, slowReadiness)},
		{"kube-scheduler", pod("kube-scheduler", slowLiveness, slowReadiness, smallShare, oneThread)},
		{"kube-controller-manager", pod("kube-controller-manager", slowLiveness, smallShare, oneThread)},
		{"corednsdeployment", `{"spec": {"replicas": 1, "template": ` + pod("coredns", slowLiveness, slowReadiness) + `}}`},
	}
}
