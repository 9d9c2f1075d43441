//go:build !linux

package disk

import "monok8s.io/monok8s/bootenv"

// Damaged always returns false, because only Linux has dm-verity.
func Damaged(bootenv.Slot) bool { return false }
