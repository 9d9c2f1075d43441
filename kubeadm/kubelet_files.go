package kubeadm

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/keys"
)

const (
	// kubeletSettings has a file for each slot, so that a trial can't spoil its fallback's.
	kubeletSettings = paths.State + "/kubelet"
	// lastKubelet holds the version of the release that last started the kubelet.
	lastKubelet = kubeletSettings + "/last-release"
)

// checkpoints are the kubelet's notes on the containers of an earlier boot. It
// does without them, and refuses to start with one that it can't read.
var checkpoints = []string{kubeletDir + "/*_state", kubeletDir + "/device-plugins/kubelet_internal_checkpoint", kubeletDir + "/image_manager/*/*"}

// kubeletConfig is named for all that kubeadm makes it of.
func (c Cluster) kubeletConfig() string {
	input, _ := c.render(initInput) // WriteKubeletConfig reports that.
	return fmt.Sprintf("%s/slot%s-%.8x.yaml", kubeletSettings, c.Slot, sha256.Sum256(input))
}

// WriteKubeletConfig has this slot's kubeadm make this slot's settings, unless they are there.
func (c Cluster) WriteKubeletConfig(ctx context.Context) error {
	var have struct{ Kind string }
	if data, err := os.ReadFile(c.path(c.kubeletConfig())); err == nil && yaml.Unmarshal(data, &have) == nil && have.Kind == "KubeletConfiguration" {
		return nil
	}
	// A dry run is kubeadm's only way to write elsewhere. What it prints is of no use.
	dir := c.path(c.runDir() + "/dry-run")
	defer func() { _ = os.RemoveAll(dir) }() // It is in memory.
	if err := durable.MkdirAll(dir); err != nil {
		return err
	}
	if err := c.kubeadm(ctx, initInput, []string{"KUBEADM_INIT_DRYRUN_DIR=" + dir}, "init", "phase", "kubelet-start", "--dry-run"); err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(dir, "config.yaml"))
	if err := errors.Join(err, c.dropKubeletConfig()); err != nil {
		return err
	}
	return durable.WriteFile(c.path(c.kubeletConfig()), data, 0o644)
}

func (c Cluster) dropKubeletConfig() (err error) {
	for _, name := range c.glob(kubeletSettings + "/slot" + c.Slot + "-*") {
		err = errors.Join(err, durable.RemoveAll(name))
	}
	return err
}

// RepairKubelet is for before the kubelet's first start in a boot of a release.
func (c Cluster) RepairKubelet(release version.Version, trial bool) error {
	text, _ := os.ReadFile(c.path(lastKubelet)) // Parse refuses an empty one.
	last, err := version.Parse(string(text))
	// Only a later release is sure to read what another one wrote.
	foreign := err == nil && last != release && (!trial || last.Compare(release) > 0)
	err = nil
	if trial {
		err = c.dropKubeletConfig() // They are of whichever release had the slot before.
	}
	for _, name := range c.glob(checkpoints...) {
		switch data, unreadable := os.ReadFile(name); {
		case unreadable != nil:
			continue
		case foreign:
			slog.Info("discarding a checkpoint of another release", "file", name, "release", last)
		case !json.Valid(data):
			c.Say("Discarded %s, which was half written", name)
		default:
			continue
		}
		err = errors.Join(err, durable.RemoveAll(name))
	}
	if err != nil {
		return err
	}
	if err := durable.WriteFile(c.path(lastKubelet), []byte(release.String()), 0o644); err != nil {
		slog.Warn("noting the kubelet's release", "cause", err) // A full disk must not keep it from starting.
	}
	return errors.Join(c.repairServingCertificate(), c.RepairClientCertificate())
}

// repairServingCertificate leaves it to the kubelet to sign a new one for itself.
func (c Cluster) repairServingCertificate() error {
	const crt, key = kubeletDir + "/pki/kubelet.crt", kubeletDir + "/pki/kubelet.key"
	if _, err := tls.LoadX509KeyPair(c.path(crt), c.path(key)); err == nil || !c.exists(crt) && !c.exists(key) {
		return nil
	}
	c.Say("Discarded %s, which was half written", crt)
	return errors.Join(os.RemoveAll(c.path(crt)), os.RemoveAll(c.path(key)))
}

// RepairClientCertificate signs a new one, if the node has the CA. The kubelet renews it from
// there on, and wants a link. It must not be running.
func (c Cluster) RepairClientCertificate() error {
	r, err := journalAt(c.Root).Load()
	if err != nil {
		return err
	}
	current := c.path(kubeletCert)
	pair, err := tls.LoadX509KeyPair(current, current)
	if err == nil && time.Now().Before(pair.Leaf.NotAfter) || !c.exists(kubeletCert) && !slices.Contains(r.Done, kubeletFinalized) {
		return nil
	}
	if c.IsWorker() {
		c.Say("%s is damaged or has expired, so the node joins its cluster again", kubeletCert)
		return errors.Join(c.forget(kubeletPhase.name, kubeletFinalized), durable.RemoveAll(current))
	}
	cert, key, err := c.sign(keys.Node(c.Spec.NodeName), keys.Year)
	if err != nil {
		return err
	}
	c.Say("Repaired %s, which was missing, half written or expired", kubeletCert)
	const name = "kubelet-client-repaired.pem"
	dir := filepath.Dir(current)
	if err := durable.WriteFile(filepath.Join(dir, name), append(cert, key...), 0o600); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(current), os.Symlink(name, current), durable.Sync(dir))
}
