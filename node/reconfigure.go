//go:build linux

package node

import (
	"slices"

	"monok8s.io/monok8s/config/field"
)

// needNoStep are the fields that take effect without a step, or that nothing reads once the cluster is formed.
var needNoStep = []field.Path{
	field.Name, field.ConsoleShell, field.NodeLabels, field.NodeAnnotations, field.NodeTaints,
	field.ExtraCAs, field.HTTPProxy, field.NoProxy, field.KubernetesVersion, field.IgnoreUSBSticks,
	field.CatalogURL, field.Channel, field.Follow, field.Window, field.HealthTimeout, field.ReportURL, field.CatalogLogin,
	field.BackupDestination, field.BackupLogin, field.BackupRegion, field.BackupRecipients, field.BackupSchedule,
	field.BackupRetention, field.BackupRetentionDays, field.BackupPaths, field.BackupMaxPause,
}

// onlyForKubernetes are the fields whose steps a release without Kubernetes lacks.
var onlyForKubernetes = []field.Path{
	field.RuntimePatch, field.RegistryMirrors, field.RegistryAuth, field.KubeletPatch, field.TrustedReleaseKeys,
	field.EnableControlAgent, field.ShutdownGracePeriod,
	field.LocalStorage, field.LocalStoragePath, field.LoadBalancer, field.LoadBalancerPool, field.NetworkPolicy, field.Metrics,
}

// needsRestart reports whether a field's change takes a new agent. That holds for every field that is named nowhere.
func (a *agent) needsRestart(changed field.Path) bool {
	return !slices.Contains(needNoStep, changed) && !slices.Contains(onlyForKubernetes, changed) &&
		len(a.steps.RerunOn(changed)) == 0
}

func (a *agent) rerunFor(changed []field.Path) { a.steps.Rerun(a.steps.RerunOn(changed...)...) }
