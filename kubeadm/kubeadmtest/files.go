package kubeadmtest

import (
	"encoding/json"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"
)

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
