//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/retry"
)

// loop is an image file as a block device. The kernel detaches it when its last user closes it.
type loop struct {
	*os.File
	layout disk.Layout
}

// attach adds the partitions itself, as the host's kernel may not read GPT.
func attach(image string) (loop, error) {
	backing, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return loop{}, err
	}
	defer backing.Close()
	var l loop
	// Another process may take the free device first.
	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: time.Second, Attempts: 10}
	err = backoff.Do(context.Background(), func() (err error) {
		l.File, err = configureFree(backing)
		return err
	})
	if err != nil {
		return l, fmt.Errorf("attaching a loop device: %w", err)
	}
	table, err := disk.Read(image)
	if err != nil {
		return l, errors.Join(err, l.Close())
	}
	for _, p := range []disk.Partition{table.Boot, table.BootState, table.SlotA, table.SlotB, table.Data} {
		err = errors.Join(err, l.add(p))
	}
	if err == nil {
		l.layout, err = disk.Read(l.Name())
	}
	if err != nil {
		return l, errors.Join(err, l.Close())
	}
	return l, nil
}

func configureFree(backing *os.File) (*os.File, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, retry.Permanent(err)
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, err
	}
	device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(backing.Fd())}
	config.Info.Flags = unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_PARTSCAN
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	return device, nil
}

func (l loop) add(p disk.Partition) error {
	if err := disk.ChangePartition(l.File, unix.BLKPG_ADD_PARTITION, p); !errors.Is(err, unix.EBUSY) {
		return err
	}
	return nil
}

func (l loop) devices() []string {
	p := l.layout
	return []string{p.Path, p.Boot.Device, p.BootState.Device, p.SlotA.Device, p.SlotB.Device, p.Data.Device}
}

// detach waits for the node's mounts to go, which outlast its last process.
func (l loop) detach() error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	err := retry.Every(20*time.Millisecond).Do(ctx, func() error {
		claim, err := os.OpenFile(l.Name(), os.O_RDONLY|unix.O_EXCL, 0)
		if err != nil {
			return err
		}
		return claim.Close()
	})
	return errors.Join(err, l.Close())
}

// awaitDetached waits until no loop device is backed by a file under dir. The kernel releases a killed node's mounts
// some time after its last process has ended.
func awaitDetached(ctx context.Context, dir string) error {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	return retry.Every(20*time.Millisecond).Do(ctx, func() error {
		devices, err := filepath.Glob("/sys/block/loop*")
		for _, device := range devices {
			backing, _ := os.ReadFile(device + "/loop/backing_file") // A free device has none.
			if strings.HasPrefix(string(backing), dir+"/") {
				return fmt.Errorf("/dev/%s still uses %s; close any file of that node which is open on the host",
					filepath.Base(device), strings.TrimSpace(string(backing)))
			}
		}
		return err
	})
}

// dropUnsynced stops the file system at dir without flushing its files or its
// journal, if it is the data partition's.
func (l loop) dropUnsynced(dir string) error {
	const shutdown, noLogFlush = 0x8004587d, 2
	file, err := os.Open(dir)
	if err != nil {
		return nil //nolint:nilerr // The node has not mounted it yet, or has unmounted it.
	}
	defer file.Close()
	var mounted, partition unix.Stat_t
	err = errors.Join(unix.Fstat(int(file.Fd()), &mounted), unix.Stat(l.layout.Data.Device, &partition))
	if err != nil || mounted.Dev != partition.Rdev {
		return err
	}
	return unix.IoctlSetPointerInt(int(file.Fd()), shutdown, noLogFlush)
}
