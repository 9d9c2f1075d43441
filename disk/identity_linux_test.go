package disk_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk"
)

// loaderArgument returns the kernel argument with which a boot script names the disk that it is on.
func loaderArgument(t *testing.T, path string) string {
	return "monok8s.disk=" + regexp.MustCompile(`unique GUID: (\S+)`).FindStringSubmatch(tool(t, "sgdisk", "--info=2", path))[1]
}

// bootFrom returns the disk that init chooses when the loader starts from one, and how many reboots that takes.
func bootFrom(t *testing.T, loaded string, visible ...string) (chosen string, reboots int) {
	t.Helper()
	for ; reboots < 5; reboots++ {
		l, err := disk.Choose(visible, loaderArgument(t, loaded))
		if err == nil {
			return l.Path, reboots
		}
		if reboots > 0 && len(visible) == 1 && visible[0] != loaded {
			return "", reboots // Init waits for the right disk.
		}
		require.ErrorIs(t, err, disk.ErrRenamed)
	}
	require.Fail(t, "the machine reboots for ever")
	return "", 0
}

func copyOf(t *testing.T, image string) string {
	path := t.TempDir() + "/copy"
	tool(t, "cp", "--sparse=always", image, path)
	require.NoError(t, os.Truncate(path, 9<<30))
	return path
}

func TestDisksWrittenFromOneImageAreNotConfused(t *testing.T) {
	image := installUEFI(t, disk.InstallOptions{}).Path

	t.Run("one alone", func(t *testing.T) {
		only := copyOf(t, image)
		for _, want := range []int{1, 0} {
			chosen, reboots := bootFrom(t, only, only)
			assert.Equal(t, only, chosen)
			assert.Equal(t, want, reboots)
		}
		assert.Contains(t, tool(t, "sgdisk", "--verify", only), "No problems found")
		assert.Contains(t, tool(t, "sgdisk", "--print", only), "First usable sector is 34,", "Windows would rewrite it")
	})
	t.Run("a card that is too small", func(t *testing.T) {
		small := copyOf(t, image)
		require.NoError(t, os.Truncate(small, 6<<30))
		_, err := disk.Choose([]string{small}, loaderArgument(t, image))
		assert.ErrorContains(t, err, "smaller than the image")
	})
	t.Run("one disk under two names", func(t *testing.T) {
		only := copyOf(t, image)
		require.NoError(t, os.Symlink(only, only+"-again"))
		chosen, _ := bootFrom(t, only, only, only+"-again")
		assert.Equal(t, only, chosen)
	})
	t.Run("both at once", func(t *testing.T) {
		for loaded := range 2 {
			both := []string{copyOf(t, image), copyOf(t, image)}
			chosen, _ := bootFrom(t, both[loaded], both...)
			assert.Equal(t, both[loaded], chosen)
		}
	})
	t.Run("the boot disk comes later than its twin", func(t *testing.T) {
		stick, internal := copyOf(t, image), copyOf(t, image)
		chosen, _ := bootFrom(t, stick, internal)
		assert.Empty(t, chosen)
		chosen, _ = bootFrom(t, stick, internal, stick)
		assert.Equal(t, stick, chosen)
	})
	t.Run("a copy of a node's disk", func(t *testing.T) {
		for loaded := range 2 {
			node := installUEFI(t, disk.InstallOptions{InPlace: true}).Path
			_, reboots := bootFrom(t, node, node)
			assert.Zero(t, reboots)
			both := []string{node, copyOf(t, node)}
			_, err := disk.Choose(both, "")
			assert.ErrorContains(t, err, "could both be the boot disk")
			chosen, _ := bootFrom(t, both[loaded], both...)
			assert.Equal(t, both[loaded], chosen)
		}
	})
}
