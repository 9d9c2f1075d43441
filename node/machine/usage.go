//go:build linux

package machine

import (
	"context"
	"fmt"
	"time"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/hardware"
)

const (
	usageEvery = 5 * time.Second
	// Finding the largest folders reads every inode, so it is limited, and repeated only after a change or this long.
	walkTime, walkEvery = 20 * time.Second, time.Hour
)

// UsageCalls is what Usage needs of Linux.
type UsageCalls interface {
	Space(dir string) (hardware.Space, error)
}

// Usage watches the room on the data partition, and the wear of the machine's flash.
type Usage struct {
	Host  *host.Host
	Linux UsageCalls

	// These are of the last search for the largest folders.
	largest  string
	walkedAt time.Time
	then     hardware.Space
}

// Watch starts the tasks that report a disk that is filling, broken or worn.
func (u *Usage) Watch() {
	if u.Host.Boot.DataError == "" { // Otherwise a boot step says what is wrong.
		u.Host.Tasks.StartLoop(tasks.Loop{
			Name: "the data partition", Run: u.checkSpace, StartNow: true, Every: usageEvery, Retry: retry.Every(usageEvery),
		})
	}
	u.Host.Tasks.StartLoop(tasks.Loop{
		Name: "the flash", Run: u.checkWear, StartNow: true, Every: time.Hour, Retry: retry.Every(time.Hour),
	})
}

func (u *Usage) checkSpace(ctx context.Context) error {
	space, err := u.Linux.Space(u.Host.Path(paths.State))
	if err != nil {
		return err
	}
	moved := max(space.Free-u.then.Free, u.then.Free-space.Free) > space.Size/100 ||
		space.ShortOfInodes() != u.then.ShortOfInodes()
	if space.Short() && (moved || time.Since(u.walkedAt) > walkEvery) {
		u.largest, u.walkedAt, u.then = LargestFolders(ctx, u.Host.Info, space), time.Now(), space
	}
	if fault, found := space.Fault(u.largest); found {
		return fault
	}
	return nil
}

func (u *Usage) checkWear(context.Context) error {
	for _, disk := range hardware.Disks(u.Host.Root) {
		if disk.Wear != nil && *disk.Wear >= hardware.WornOut {
			return status.Fault{
				Area: status.AreaDisk, Warning: true,
				Detail: fmt.Sprintf("%s has used about %.0f%% of its rated life", disk.Name, *disk.Wear*100),
				Advice: "copy a backup off the node, and replace the disk or the board",
			}
		}
	}
	return nil
}
