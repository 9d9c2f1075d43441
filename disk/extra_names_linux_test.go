package disk

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
)

func TestADiskIsFoundByItsUUIDOrLabel(t *testing.T) {
	format := func(label, uuid string) string {
		path := filepath.Join(t.TempDir(), "disk")
		_, err := command.Run(t.Context(), "mke2fs", "-q", "-t", "ext4", "-L", label, "-U", uuid, path, "4m")
		require.NoError(t, err)
		return path
	}
	const uuid = "0a1b2c3d-4e5f-4071-8293-a4b5c6d7e8f9"
	video, other := format("sixteen-letters!", uuid), format("logs", "random")
	devices := []string{"extra_linux.go", "missing", other, video}
	for _, name := range []string{byUUID + uuid, byUUID + "0A1B2C3D" + uuid[8:], byLabel + "sixteen-letters!"} {
		found, err := findNamed(name, devices)
		require.NoError(t, err)
		assert.Equal(t, video, found)
	}

	_, err := findNamed(byLabel+"log", devices)
	assert.ErrorContains(t, err, byLabel+"logs, "+byUUID+uuid)
	_, err = findNamed(byLabel+"logs", append(devices, format("logs", "random")))
	assert.ErrorContains(t, err, "ambiguous")
}
