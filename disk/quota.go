package disk

import (
	"errors"
	"os"
)

// A file system with project quotas can limit the size of a folder. A kernel without quotas can't mount it, so giving
// them to an existing data partition closes the way back to such a release.

const (
	quotaMark       = "monok8s: add quotas to the data partition\n"
	quotaFailedMark = "monok8s: quotas could not be added\n"
	quotaMarkOffset = backupMarkOffset + blockSize
)

// HasQuotas reports whether the data partition has project quotas.
func (l Layout) HasQuotas() bool {
	const featuresAt, quotaAndProject = 1024 + 0x64, 0x100 | 0x2000
	f, err := os.Open(l.Data.Device)
	if err != nil {
		return false
	}
	defer f.Close()
	features := make([]byte, 4)
	_, err = f.ReadAt(features, featuresAt)
	return err == nil && le.Uint32(features)&quotaAndProject == quotaAndProject
}

// NeedsQuotas reports whether only a kernel with quotas may run on this disk.
func (l Layout) NeedsQuotas() bool { return l.HasQuotas() || l.hasMark(quotaMarkOffset, quotaMark) }

// ErrQuotasFailed means that a boot has tried to add quotas. No other boot tries, until CancelQuotas is called.
var ErrQuotasFailed = errors.New("tune2fs could not add quotas to the data partition")

// OrderQuotas makes a later boot add quotas to the data partition.
func (l Layout) OrderQuotas() error {
	switch {
	case l.NeedsQuotas():
		return nil
	case l.hasMark(quotaMarkOffset, quotaFailedMark):
		return ErrQuotasFailed
	}
	return l.setMark(quotaMarkOffset, quotaMark)
}

// CancelQuotas takes back an order that has not been carried out.
func (l Layout) CancelQuotas() error {
	if !l.hasMark(quotaMarkOffset, quotaMark) && !l.hasMark(quotaMarkOffset, quotaFailedMark) {
		return nil
	}
	return l.setMark(quotaMarkOffset, "")
}
