package upgrade

import (
	"context"
	"errors"

	"monok8s.io/monok8s/bootenv"
)

// Reset makes the next boot erase the data partition. It calls reboot while it holds the slot lock.
func (u Updater) Reset(ctx context.Context, reboot func() error) error {
	return u.locked(ctx, func() error {
		if state, _ := u.Boot.Disk.State().Read(); state.Trial != bootenv.NoSlot { // Without one there is no trial.
			return errors.New("a release is on trial; wait for its end, or end it with `ctl rollback`")
		}
		if err := u.Boot.Disk.OrderFormat(); err != nil {
			return err
		}
		return reboot()
	})
}
