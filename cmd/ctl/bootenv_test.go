package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
)

func TestBootenvShowTellsOfAFailedTrial(t *testing.T) {
	path, args := installation(t)
	require.Equal(t, 0, ctl(t, args...).code)
	layout, err := disk.Read(path)
	require.NoError(t, err)
	require.NoError(t, layout.State().Write(bootenv.State{Committed: bootenv.A}.Arm(bootenv.B).Fail(bootenv.ReasonKernelLoad)))

	assert.Equal(t, "Disk:       "+path+`
Committed:  A
Trial:      B, 0 of 3 tries left
Reason:     the boot loader could not load or start its kernel
Next boot:  A
Slot A:     v1.36.3
Slot B:     no release
Sequence:   2, with 2 of 2 copies valid
`, ctl(t, "bootenv", "show", "--disk", path).stdout)
	assert.JSONEq(t, fmt.Sprintf(`{"disk": %q, "sequence": 2, "committed": "A", "trial": "B", "tries": 0,
		"reason": "kernel-load", "validCopies": 2, "copies": 2, "next": "A", "slotA": "v1.36.3", "slotB": ""}`, path),
		ctl(t, "bootenv", "show", "--disk", path, "-o", "json").stdout)
}

func TestBootenvShowOnAWorkstationAsksForADisk(t *testing.T) {
	got := ctl(t, "bootenv", "show")
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "--disk")
}
