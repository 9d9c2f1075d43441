//go:build linux

package local

import (
	"context"
	"errors"
)

// Reset asks init to reboot, and has the next boot erase the data partition.
func (n Node) Reset(ctx context.Context) error {
	info, err := n.info()
	if err != nil {
		return err
	} else if info.Hosted() {
		return errors.New("ctl is not this machine's init, so it has no data partition to erase")
	}
	return info.Updater().Reset(ctx, n.Reboot)
}
