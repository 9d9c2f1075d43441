package kubeadm

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
)

// lastReleaseFile holds the version of the release that last started the kubelet.
const lastReleaseFile = state.KubeletConfigDir + "/last-release"

// checkpoints are the patterns of the kubelet's records of an earlier boot's containers. The kubelet starts without
// them, but refuses to start with one that it can't read.
var checkpoints = []string{
	state.KubeletDir + "/*_state",
	state.KubeletDir + "/device-plugins/kubelet_internal_checkpoint",
	state.KubeletDir + "/image_manager/*/*",
}

// Repair removes or replaces the files that would stop the kubelet. Call it before the kubelet's first start in a
// boot, with the version of the running release and whether that is on trial.
func (k Kubelet) Repair(release version.Version, trial bool) error {
	lastPath := k.cluster.Root.Path(lastReleaseFile)
	text, _ := os.ReadFile(lastPath) // Parse refuses empty text.
	last, unknown := version.Parse(string(text))
	// Only an upgrade to a later release is sure to read the checkpoints of another release.
	isUpgrade := trial && last.Compare(release) <= 0
	err := k.discardCheckpoints(unknown == nil && last != release && !isUpgrade)
	if trial {
		err = errors.Join(err, k.removeConfigs()) // They belong to the release that had the slot before.
	}
	if err != nil {
		return err
	}
	if err := durable.WriteFile(lastPath, []byte(release.String()), 0o644); err != nil {
		slog.Warn("recording the kubelet's release", "cause", err) // A full disk must not keep the kubelet from starting.
	}
	return errors.Join(k.repairServingCertificate(), k.RepairClientCertificate())
}

// discardCheckpoints removes the checkpoints that are half written, or all of them.
func (k Kubelet) discardCheckpoints(all bool) (err error) {
	for _, path := range k.cluster.Root.Glob(checkpoints...) {
		switch data, unreadable := os.ReadFile(path); {
		case unreadable != nil:
			continue
		case all:
			slog.Info("discarding a checkpoint of another release", "file", path)
		case !json.Valid(data):
			k.cluster.Say("Discarded %s, which was half written", path)
		default:
			continue
		}
		err = errors.Join(err, durable.RemoveAll(path))
	}
	return err
}
