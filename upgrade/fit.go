package upgrade

import (
	"errors"
	"fmt"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/text"
)

// unfitError is a sound release that this node can't take.
type unfitError struct{ error }

func unfit(format string, args ...any) error { return unfitError{fmt.Errorf(format, args...)} }

// fit returns why next can't follow running, or isn't what order asks for.
func fit(running, next image.Manifest, order Order) error {
	older := next.Version.Compare(running.Version) < 0
	switch {
	case next.Verity == nil || next.Board == "":
		return unfit("it holds a plain block image, which no node can boot")
	case next.Board != running.Board || next.Arch != running.Arch:
		return unfit("it is for the board %s (%s), and this is %s (%s)", next.Board, next.Arch, running.Board, running.Arch)
	case !order.Version.IsZero() && next.Version != order.Version:
		return unfit("the file holds %s, not %s", next.Version, order.Version)
	case older && !next.Version.SameMinor(running.Version):
		return unfit("%s is older than the running %s, by a minor; going back that far takes ctl install --restore", next.Version, running.Version)
	case older && !order.AllowDowngrade:
		return unfit("%s is older than the running %s, and no downgrade was allowed", next.Version, running.Version)
	// The partitions and the boot script stay as they were installed.
	case next.Formats.Disk != running.Formats.Disk || next.Formats.BootState != running.Formats.BootState:
		return unfit("it needs disk format %d and boot state format %d, and this node has %d and %d",
			next.Formats.Disk, next.Formats.BootState, running.Formats.Disk, running.Formats.BootState)
	case next.Formats.Journal < running.Formats.Journal:
		return unfit("it can't read this node's journal, of format %d", running.Formats.Journal)
	case running.Kubernetes == nil:
		return nil
	case next.Kubernetes == nil:
		return unfit("it has no Kubernetes, and this node runs a cluster")
	case next.Version.Major != running.Version.Major || next.Version.Minor > running.Version.Minor+1:
		return unfit("Kubernetes moves one minor at a time; go from %s to v%d.%d first", running.Version, running.Version.Major, running.Version.Minor+1)
	case next.Kubernetes.Version.Compare(running.Kubernetes.Version) > 0 && next.Formats.HandOver < formats.HandOver:
		return unfit("it has a later Kubernetes, and a ctl that can't take over a control plane; build it from a later checkout")
	}
	return nil
}

// fitsCluster refuses a release that would treat a member of a multi-node cluster as a single node.
func fitsCluster(next image.Manifest, cluster ClusterState) error {
	if next.Formats.Cluster < formats.Cluster && cluster.HasOthers {
		return unfit("its ctl knows only clusters of one, and this node is one of several; " +
			"build it from a later checkout")
	}
	return nil
}

// fitsData refuses a release that may not fit in the free bytes of the data partition. Its container images are
// about half of a slot, and are stored three times: by the seed registry, and by the runtime both packed and
// unpacked. The etcd database is backed up, and may be restored.
func fitsData(next image.Manifest, cluster ClusterState, free int64) error {
	if next.Kubernetes == nil {
		return nil
	}
	if need := 2*next.Verity.DataSize + 3*cluster.EtcdSize; free < need {
		return unfit("the data partition has %s free, and the upgrade needs %s; make room, and order it again",
			text.Bytes(free), text.Bytes(need))
	}
	return nil
}

// Off returns why a boot can't upgrade at all, or nil.
func Off(b boot.Record) error {
	if err := scriptOff(b); err != nil {
		return err
	}
	if b.DataError != "" {
		return errors.New("upgrades are off: there is no data partition to keep their journal")
	}
	return nil
}

// scriptOff returns why no boot script acts on the boot state, or nil.
func scriptOff(b boot.Record) error {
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

// spare returns why the inactive slot may not be written. Either copy of the
// boot state counts, since the other may yet rot.
func spare(running bootenv.Slot, copies []bootenv.State) error {
	if len(copies) == 0 {
		return errors.New("there is no valid boot state, so a new release could not be tried")
	}
	for _, state := range copies {
		switch {
		case state.Trial == running:
			return fmt.Errorf("slot %s is on trial and slot %s is its fallback; wait for the trial to end", running, running.Other())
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
