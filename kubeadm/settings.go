package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm/encryption"
	"monok8s.io/monok8s/kubeadm/patch"
	"monok8s.io/monok8s/kubeadm/state"
)

// SettingsChange gives a running control plane the subjectAltNames and the kubeadmPatch of its config, and the flags
// for the keys that it has got.
type SettingsChange struct {
	cluster Cluster
	// given is the config without what the node has from its cluster.
	given v1alpha1.MonoKSConfigSpec
}

// SettingsChange returns the part that brings the control plane in line with a config.
func (c Cluster) SettingsChange(given v1alpha1.MonoKSConfigSpec) SettingsChange {
	c.triesPatch = true
	return SettingsChange{c, given}
}

// UndoneError means that the control plane didn't work with the config's settings, and has its old ones again.
type UndoneError struct{ Reason string }

func (e UndoneError) Error() string { return e.Reason }

func (s SettingsChange) hash() string {
	settings := fmt.Sprintf("%q %q", s.given.SubjectAltNames, s.given.KubeadmPatch)
	if s.cluster.LacksProtection() {
		settings += encryption.Own(s.cluster.Root).Latest()
	}
	return state.HashOfPatch(settings)
}

// Due reports whether the config has other settings than the control plane. If they have been tried in vain, it
// returns an UndoneError.
func (s SettingsChange) Due() (bool, error) {
	journal := s.cluster.journal()
	record, err := journal.Load()
	if err != nil || record.Identity == nil {
		return false, err
	}
	if record.Undone.Hash == s.hash() {
		return false, UndoneError{record.Undone.Reason}
	}
	if record.Undone != (state.UndoneChange{}) { // So the user can try the same again, after changing it back.
		err = journal.Update(func(r *state.Record) { r.Undone = state.UndoneChange{} })
	}
	if s.patchDiffers(record) {
		return true, err
	}
	due := wasCutShort(record.Change) || !slices.Equal(record.Identity.SubjectAltNames, s.given.SubjectAltNames)
	return due, errors.Join(err, s.cluster.Root.SaveAppliedPatch(s.given.KubeadmPatch))
}

// wasCutShort means that the files may have settings which the journal doesn't know.
func wasCutShort(change state.Change) bool { return change.Begun && !change.Works }

func (s SettingsChange) patchDiffers(record state.Record) bool {
	return record.Identity.Patch != state.HashOfPatch(s.given.KubeadmPatch) || s.cluster.LacksProtection() ||
		wasCutShort(record.Change) && record.Change.OfPatch
}

// Check returns an error if the change must not be made now. Without a client, it doesn't ask the cluster.
func (s SettingsChange) Check(ctx context.Context, admin *kube.Client) error {
	c := s.cluster
	record, err := c.journal().Load()
	if err != nil || !s.patchDiffers(record) {
		return err
	}
	if running := c.Root.ControlPlaneVersion(); running != c.Release.Version {
		return fmt.Errorf("the control plane runs %s, and the release's kubeadm is %s; upgrade the node first",
			running, c.Release.Version)
	}
	if admin == nil || !c.journal().HasOthers() {
		return nil
	}
	// A node that joins gets the cluster's settings whatever its own patch says, and would now drop them for all.
	old := s.runner(record)
	old.cluster.Spec.KubeadmPatch = c.Root.AppliedPatch(s.given.KubeadmPatch)
	stored, storedErr := storedConfigKey.read(ctx, admin)
	before, beforeErr := old.render(initInput)
	after, afterErr := s.runner(record).render(initInput)
	// The flags of slowHardware come from no patch, and another node may have stored them.
	old.cluster.Spec.SlowHardware, old.elects = true, true
	slow, slowErr := old.render(initInput)
	if err := errors.Join(storedErr, beforeErr, afterErr, slowErr); err != nil {
		return err
	}
	known := slices.Concat(patch.Entries(before), patch.Entries(after), patch.Entries(slow),
		[]string{"controllerManager's " + noLeaderElection.Name, "scheduler's " + noLeaderElection.Name})
	if lost := slices.DeleteFunc(patch.Entries(stored), func(e string) bool { return slices.Contains(known, e) }); len(lost) > 0 {
		return fmt.Errorf("the cluster has settings that this node's kubeadmPatch lacks: %s; "+
			"give all control planes the same patch", strings.Join(lost, ", "))
	}
	return nil
}

// Run makes the change on this node. awaitHealth must start the kubelet, and return once the control plane works, or
// has had its time. If it doesn't work, Run undoes the change and returns an UndoneError.
func (s SettingsChange) Run(ctx context.Context, awaitHealth func() error) error {
	c := s.cluster
	record, err := c.journal().Load()
	if err != nil {
		return err
	}
	before, err := c.Root.ReadFiles(kubeManifests, state.Manifest(state.EtcdPod), serverCertificateFiles)
	if err != nil {
		return err
	}
	change := state.Change{Begun: true, OfPatch: record.Change.OfPatch || s.patchDiffers(record)}
	if err := c.journal().Update(func(r *state.Record) { r.Change = change }); err != nil {
		return err
	}
	if err := c.Root.SaveSet(state.BeforeChangeSet, before); err != nil {
		return err
	}
	if failure := s.try(ctx, record, before, awaitHealth); ctx.Err() != nil {
		return ctx.Err() // The next agent undoes it, and tries again.
	} else if failure != nil {
		return s.giveUp(ctx, record.Change, failure, awaitHealth)
	}
	return inOrder(
		func() error { return c.Root.Remove(state.BeforeChangeSet) },
		c.Repair().SaveGoodFiles,
		func() error { return c.Root.SaveAppliedPatch(s.given.KubeadmPatch) },
		func() error {
			return c.journal().Update(func(r *state.Record) {
				r.Identity.SetChangeable(s.given)
				r.Change.Works = true
			})
		},
	)
}

func (s SettingsChange) try(ctx context.Context, record state.Record, before state.FileSet, awaitHealth func() error) error {
	c := s.cluster
	var manifests state.FileSet
	if s.patchDiffers(record) {
		var err error
		if manifests, err = s.manifests(ctx, record, before[state.Manifest(state.EtcdPod)]); err != nil {
			return err
		}
	}
	return inOrder(
		// A running API server reads its new certificate by itself.
		func() error { return phaseLists{c}.serverCertificate().run(ctx, c.Root) },
		c.Root.Sync,
		func() error { return c.Repair().replace(ctx, manifests) },
		awaitHealth,
	)
}

// runner has kubeadm keep the cluster's leader election, which the node's own config may not imply.
func (s SettingsChange) runner(record state.Record) runner {
	return runner{cluster: s.cluster, elects: record.Joins || len(record.Peers) > 0}
}

// manifests has kubeadm make the four manifests. etcd keeps its version, and its place in its cluster. An election
// that is off stays off.
func (s SettingsChange) manifests(ctx context.Context, record state.Record, etcd []byte) (state.FileSet, error) {
	kubeadm := s.runner(record)
	kubeadm.cluster.Log = io.Discard // A dry run prints the manifests, and a flag may hold a secret.
	var err error
	if kubeadm.cluster.Release.Images.Etcd, err = state.ImageIn(etcd); err != nil {
		return nil, err
	}
	for _, word := range state.CommandIn(etcd) {
		if name, value, _ := strings.Cut(word, "="); strings.HasPrefix(name, "--initial-cluster") {
			kubeadm.etcdArgs = append(kubeadm.etcdArgs, arg{name[2:], value})
		}
	}
	files, err := kubeadm.dryRun(ctx, "control-plane all", "etcd local")
	if err != nil {
		return nil, err
	}
	manifests := state.FileSet{}
	for _, pod := range state.StaticPods {
		manifests[state.Manifest(pod)] = withElection(files[pod+".yaml"], s.cluster.Election(pod))
		if _, err := state.ImageIn(files[pod+".yaml"]); err != nil {
			return nil, fmt.Errorf("kubeadm's manifest of %s: %w", pod, err)
		}
	}
	return manifests, nil
}

func (s SettingsChange) giveUp(ctx context.Context, earlier state.Change, cause error, awaitHealth func() error) error {
	const limit = 400 // The journal is small.
	undone := state.UndoneChange{Hash: s.hash(), Reason: text.Truncate(cause.Error(), limit)}
	recordErr := s.cluster.journal().Update(func(r *state.Record) { r.Undone, r.Change = undone, earlier })
	if err := errors.Join(recordErr, s.Undo(ctx), awaitHealth()); err != nil {
		return fmt.Errorf("undoing the change, after %s: %w", undone.Reason, err)
	}
	return UndoneError{undone.Reason}
}

// Undo puts back the files from before a change that has not been found to work, if there is one.
func (s SettingsChange) Undo(ctx context.Context) error {
	root := s.cluster.Root
	if !root.Exists(state.BeforeChangeSet) {
		return nil
	}
	// A damaged set is of no use. So is one from before an upgrade, by a release that didn't know the set.
	before, _ := root.LoadSet(state.BeforeChangeSet)
	live, err := root.ReadFiles(kubeManifests, state.Manifest(state.EtcdPod))
	upgraded := slices.ContainsFunc(state.StaticPods, func(pod string) bool {
		return live.PodVersion(pod).Compare(before.PodVersion(pod)) > 0
	})
	if err == nil && !upgraded {
		err = s.cluster.Repair().replace(ctx, before)
	}
	if err != nil {
		return err
	}
	return root.Remove(state.BeforeChangeSet)
}

// Publish stores settings that work in the cluster, from where upgrades and joining control planes take them.
func (s SettingsChange) Publish(ctx context.Context, admin *kube.Client) error {
	record, err := s.cluster.journal().Load()
	if err != nil || !record.Change.Works {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	config, err := s.runner(record).render(initInput)
	if err != nil {
		return err
	}
	paths := []string{"apiServer.certSANs"}
	if record.Change.OfPatch {
		paths = patch.Changeable
	}
	var copyErr error
	err = editStoredConfig(ctx, admin, func(root *yaml.Node) { copyErr = patch.Copy(root, config, paths...) })
	if err := errors.Join(err, copyErr); err != nil {
		return fmt.Errorf("storing them in the cluster: %w", err)
	}
	return s.cluster.journal().Update(func(r *state.Record) { r.Change = state.Change{} })
}
