//go:build linux

package pid1

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/upgrade"
)

// prepareTime allows for a full check of a large, slow card.
const prepareTime = 30 * time.Minute

var errNoData = errors.New("the data partition can't be used")

var memoryData = mount{source: "tmpfs", target: paths.DataMount, kind: "tmpfs", options: "mode=0755"}

// mountData mounts the persistent folders, and updates record. If the data partition is unusable, a trial falls back.
// Any other boot uses a tmpfs instead, so that the user can still reach the node.
func mountData(s *screen, record *boot.Record) error {
	ctx, cancel := context.WithTimeout(context.Background(), prepareTime)
	defer cancel()
	slow := time.AfterFunc(5*time.Second, func() { s.say("monok8s: checking the data partition") })
	mayFallBack := upgrade.Updater{Boot: *record}.MayFallBack()
	layout, err := record.Disk.PrepareData(ctx, disk.DataOptions{Quotas: record.Manifest.Quotas, MayFallBack: mayFallBack})
	slow.Stop()
	if err == nil {
		record.Disk = layout
		// remount-ro stops writes to a damaged file system before the damage spreads. resuid names a user that no pod
		// can run as, so ext4's reserved blocks are only for the host's programs, and not for root in a container.
		options := "errors=remount-ro,resuid=4294967294"
		if layout.HasQuotas() {
			options += ",prjquota"
		}
		err = mountPersistent(mount{
			source: layout.Data.Device, target: paths.DataMount, kind: "ext4", flags: unix.MS_NOATIME, options: options,
		})
	}
	if err != nil && mayFallBack {
		return fmt.Errorf("%w: %w", errNoData, err)
	}
	if err != nil {
		record.DataError = err.Error()
		if err := mountPersistent(memoryData); err != nil {
			return err
		}
	}
	s.warn("filling /var", errors.Join(
		os.MkdirAll("/run/lock", 0o755),
		linkAll(link{"/var/run", "/run"}, link{"/var/lock", "/run/lock"}),
		durable.MkdirAll(paths.State),
		durable.MkdirAll("/var/tmp"),
		os.Chmod("/var/tmp", 0o777|os.ModeSticky),
	))
	return nil
}

// mountPersistent mounts data and each of its folders. If one mount fails, it undoes the others.
func mountPersistent(data mount) error {
	if err := data.apply(); err != nil {
		return err
	}
	mounted := []string{data.target}
	for _, dir := range paths.Persistent {
		bind := mount{source: data.target + dir, target: dir, flags: unix.MS_BIND}
		err := durable.MkdirAll(bind.source)
		if err == nil {
			err = bind.apply()
		}
		if err != nil {
			for _, target := range slices.Backward(mounted) {
				err = errors.Join(err, unix.Unmount(target, 0))
			}
			return err
		}
		mounted = append(mounted, dir)
	}
	return nil
}

var machineID = regexp.MustCompile(`^[0-9a-f]{32}\n$`)

// installMachineID copies the saved machine ID to where programs read it, and creates one if there is none. If a new
// ID can't be saved, this boot still uses it.
func installMachineID(kept, installed string) error {
	id, err := os.ReadFile(kept)
	if err != nil || !machineID.Match(id) {
		var random [16]byte
		_, _ = rand.Read(random[:]) // It never fails.
		id = fmt.Appendf(nil, "%x\n", random)
		err = durable.WriteFile(kept, id, 0o444)
	}
	return errors.Join(err, durable.WriteFile(installed, id, 0o444))
}

// nameInitiator gives the node a name for iSCSI that lasts as long as its machine ID. It leaves a release without
// iscsid's folder alone, and a name that the user has built in.
func nameInitiator(machineID, dir string) error {
	file := dir + "/initiatorname.iscsi"
	_, noFolder := os.Stat(dir)
	if _, noFile := os.Stat(file); noFolder != nil || noFile == nil {
		return nil
	}
	id, err := os.ReadFile(machineID)
	if err != nil {
		return err
	}
	// The name goes over the network, and the ID itself is private.
	return os.WriteFile(file, fmt.Appendf(nil, "InitiatorName=iqn.2026-01.io.monok8s:%.8x\n", sha256.Sum256(id)), 0o644)
}
