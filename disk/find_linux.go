package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/sysfs"
)

const findTimeout = time.Minute

// Find waits for the disk that this kernel was loaded from, and for its
// partitions' devices. The boot script names it in the kernel's command line;
// where it couldn't, there must be only one monok8s disk. After an error that wraps ErrRenamed, the machine must reboot.
func Find(ctx context.Context, commandLine string) (l Layout, err error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	err = retry.Backoff{First: 10 * time.Millisecond, Max: 250 * time.Millisecond}.Do(ctx, func() error {
		if l, err = choose(wholeDisks(), commandLine); errors.Is(err, ErrRenamed) || errors.Is(err, errTooSmall) {
			return retry.Permanent(err)
		} else if err != nil {
			return err
		}
		for _, p := range l.partitions() {
			if p.Device == "" {
				return fmt.Errorf("the kernel has no device for partition %d of %s; it needs CONFIG_EFI_PARTITION",
					p.Number, l.Path)
			}
		}
		return nil
	})
	if errors.Is(err, ErrRenamed) {
		return Layout{}, err
	} else if err != nil {
		return Layout{}, fmt.Errorf("find the boot disk: %w", err)
	}
	return l, nil
}

func wholeDisks() []string {
	entries, _ := os.ReadDir("/sys/block") // A missing folder means that there is no disk.
	var disks []string
	for _, e := range entries {
		if sysfs.Number("/sys/block/"+e.Name()+"/size") > 0 {
			disks = append(disks, deviceNode(e.Name()))
		}
	}
	return disks
}

// choose picks the boot disk. monok8s.disk may be the GUID of the disk or of one of its partitions, because most
// builds of U-Boot can read only a partition's.
func choose(disks []string, commandLine string) (Layout, error) {
	if len(disks) == 0 {
		return Layout{}, errors.New("the kernel sees no disk; the board's modules may lack its driver")
	}
	id := strings.ToLower(bootenv.KernelArg(commandLine, "monok8s.disk"))
	var found []foundDisk
	var problems []error
	for _, path := range disks {
		l, t, err := read(path)
		switch {
		case err != nil:
			problems = append(problems, err)
		case id == "" || t.header.ID.String() == id ||
			slices.ContainsFunc(t.entries, func(e entry) bool { return e.ID.String() == id }):
			found = append(found, foundDisk{l, t})
		default:
			problems = append(problems, fmt.Errorf("%s is a monok8s disk, but not %s", path, id))
		}
	}
	switch {
	case len(found) == 0:
		return Layout{}, errors.Join(problems...)
	case id != "":
		return found[0].Layout, renameTwins(found)
	case len(found) > 1:
		return Layout{}, errTwoDisks(found)
	}
	return found[0].Layout, nil
}
