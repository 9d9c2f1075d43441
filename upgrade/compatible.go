package upgrade

import (
	"errors"
	"fmt"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/text"
)

// incompatibleError means that a release is intact, but this node can't run it.
type incompatibleError struct{ error }

func incompatible(format string, args ...any) error {
	return incompatibleError{fmt.Errorf(format, args...)}
}

// checkCompatible returns an error if next can't replace running, or isn't the release that order asks for.
func checkCompatible(running, next manifest.Manifest, order Order) error {
	older := next.Version.Compare(running.Version) < 0
	switch {
	case next.Verity == nil || next.Board == "":
		return incompatible("it holds a plain block image, which no node can boot")
	case next.Board != running.Board || next.Arch != running.Arch:
		return incompatible("it is for the board %s (%s), and this is %s (%s)", next.Board,
			next.Arch, running.Board, running.Arch)
	case !order.Version.IsZero() && next.Version != order.Version:
		return incompatible("the file holds %s, not %s", next.Version, order.Version)
	case older && !next.Version.SameMinor(running.Version):
		return incompatible("%s is older than the running %s, by a minor; going back that far takes ctl install --restore",
			next.Version, running.Version)
	case older && !order.AllowDowngrade:
		return incompatible("%s is older than the running %s, and no downgrade was allowed", next.Version, running.Version)
	// An upgrade never changes the partitions or the boot script.
	case next.Formats.Disk != running.Formats.Disk || next.Formats.BootState != running.Formats.BootState:
		return incompatible("it needs disk format %d and boot state format %d, and this node has %d and %d",
			next.Formats.Disk, next.Formats.BootState, running.Formats.Disk, running.Formats.BootState)
	case next.Formats.Journal < running.Formats.Journal:
		return incompatible("it can't read this node's journal, of format %d", running.Formats.Journal)
	case running.Kubernetes == nil:
		return nil
	case next.Kubernetes == nil:
		return incompatible("it has no Kubernetes, and this node runs a cluster")
	case next.Version.Major != running.Version.Major || next.Version.Minor > running.Version.Minor+1:
		return incompatible("Kubernetes moves one minor at a time; go from %s to v%d.%d first",
			running.Version, running.Version.Major, running.Version.Minor+1)
	case next.Kubernetes.Version.Compare(running.Kubernetes.Version) > 0 && next.Formats.HandOver < formats.HandOver:
		return incompatible("it has a later Kubernetes, and a ctl that can't take over a control plane; " +
			"build it from a later checkout")
	}
	return nil
}

// checkClusterFormat refuses a release that doesn't know something about the node's cluster that can't be undone.
func checkClusterFormat(next manifest.Manifest, cluster ClusterState) error {
	const advice = "; build it from a later checkout"
	switch {
	case next.Formats.Cluster < formats.Cluster && cluster.HasOthers:
		return incompatible("its ctl knows only clusters of one, and this node is one of several" + advice)
	case next.Formats.Backup < formats.Backup && cluster.Encrypts:
		return incompatible("this cluster's Secrets are encrypted, and its ctl would make backups without their key" + advice)
	case next.Formats.Backup < formats.Backup && cluster.Retired:
		return incompatible("this cluster has retired its shared credentials, and its ctl would admit only those" + advice)
	}
	return nil
}

// checkQuotas refuses a release that could not mount the data partition.
func checkQuotas(next manifest.Manifest, layout disk.Layout) error {
	if !next.Quotas && layout.NeedsQuotas() {
		return incompatible("its kernel has no quotas, which this node's data partition has for the sizes of volumes; " +
			"build it from a later checkout, with CONFIG_QFMT_V2")
	}
	return nil
}

// checkFreeSpace refuses a release that may not fit in the free bytes of the data partition. Its container images are
// about half of a slot, and are stored three times: by the seed registry, and by the runtime both packed and unpacked.
// The etcd database is backed up, and may be restored.
func checkFreeSpace(next manifest.Manifest, cluster ClusterState, free int64) error {
	if next.Kubernetes == nil {
		return nil
	}
	if need := 2*next.Verity.DataSize + 3*cluster.EtcdSize; free < need {
		return incompatible("the data partition has %s free, and the upgrade needs %s; "+
			"free some space, and retry the upgrade",
			text.Bytes(free), text.Bytes(need))
	}
	return nil
}

// Off returns the reason why upgrades are turned off in this boot, or nil if they are on.
func Off(b boot.Record) error {
	if err := checkBootScript(b); err != nil {
		return err
	}
	if b.DataError != "" {
		return errors.New("upgrades are off: there is no data partition to keep their journal")
	}
	return nil
}

// checkBootScript returns an error if no boot script acts on the boot state.
func checkBootScript(b boot.Record) error {
	if b.Slot == bootenv.NoSlot {
		return errors.New("upgrades are off: ctl is not this machine's init, so it has no slots")
	}
	for _, note := range b.Notes {
		if note.UpgradesOff() {
			return errors.New(note.Explain())
		}
	}
	return nil
}

// checkSlotUnused returns an error if the inactive slot must not be written. It checks both copies of the boot state,
// because either can be damaged later.
func checkSlotUnused(running bootenv.Slot, copies []bootenv.State) error {
	if len(copies) == 0 {
		return errors.New("there is no valid boot state, so a new release could not be tried")
	}
	for _, state := range copies {
		switch {
		case state.Trial == running:
			return fmt.Errorf("slot %s is on trial and slot %s is its fallback; wait for the trial to end",
				running, running.Other())
		case state.Trial != bootenv.NoSlot:
			return fmt.Errorf("slot %s is waiting for its trial, or for the record of how that ended", state.Trial)
		case state.Reason == bootenv.ReasonGuessed:
			return errors.New("the boot state is a guess until this boot is Ready")
		case state.Committed != running:
			return fmt.Errorf("slot %s is the committed one, though slot %s is running", state.Committed, running)
		}
	}
	return nil
}
