package kubeadmtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/kubeadm/state"
)

// TempRoot returns an empty root that is removed when the test ends. It is in memory if the system has such a folder,
// because a boot syncs hundreds of files.
func TempRoot(t testing.TB) state.Root {
	dir, err := os.MkdirTemp("/dev/shm", "node")
	if err != nil {
		return state.Root(t.TempDir())
	}
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return state.Root(dir)
}

// writeFile writes in place and syncs nothing, as kubeadm does.
func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func (n *Node) write(name string, data []byte) error { return writeFile(n.Root.Path(name), data) }

// read returns nil for a file that is missing.
func (n *Node) read(name string) []byte {
	data, _ := os.ReadFile(n.Root.Path(name))
	return data
}

func toJSON(value any) []byte { return must(json.Marshal(value)) }

func toYAML(value any) []byte { return must(yaml.Marshal(value)) }

// must is for a call that fails only if this package has a bug.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
