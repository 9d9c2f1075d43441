package disk

import (
	"context"
	"errors"

	"monok8s.io/monok8s/internal/command"
)

// withQuotas are the arguments with which mke2fs makes a file system that has project quotas.
var withQuotas = []string{"-I", "256", "-O", "quota,project", "-E", "quotatype=prjquota"}

// addQuotas carries out OrderQuotas. tune2fs has no journal, so the mark stays until the file system has passed a full
// check. After a power cut, the next boot does all of it again.
func (l Layout) addQuotas(ctx context.Context) error {
	if !l.hasMark(quotaMarkOffset, quotaMark) {
		return nil
	}
	if err := repair(ctx, l.Data.Device, "-f"); err != nil {
		return err
	}
	if !l.HasQuotas() {
		if _, err := command.Run(ctx, "tune2fs", "-O", "project", "-Q", "prjquota", l.Data.Device); err != nil {
			return errors.Join(err, repair(ctx, l.Data.Device, "-f"), l.setMark(quotaMarkOffset, quotaFailedMark))
		}
	}
	return l.setMark(quotaMarkOffset, "")
}
