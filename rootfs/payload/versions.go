package payload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/version"
)

// versionFile is an optional file beside the go.mod of Kubernetes or etcd. It holds the version that the programs
// report and that their images are tagged with. It is for a source whose module version is not the one to report,
// such as a commit between two releases.
const versionFile = "VERSION"

// reportedVersion returns the version in a module's versionFile, or else that of dependency in its go.mod.
func (b Builder) reportedVersion(module, dependency string) (version.Version, error) {
	path := filepath.Join(b.moduleDir(module), versionFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		required, err := b.required(module, dependency)
		if err != nil {
			return version.Version{}, err
		}
		return version.Parse(required)
	}
	if err != nil {
		return version.Version{}, err
	}
	v, err := version.Parse(strings.TrimSpace(string(data)))
	if err != nil {
		return version.Version{}, fmt.Errorf("%s: %w", path, err)
	}
	return v, nil
}

// SetVersions writes the version files of a minor's Kubernetes and etcd into the checkout. The next build links the
// programs again, and compiles nothing.
func (b Builder) SetVersions(minor string, kubernetes, etcd version.Version) error {
	etcdModule, err := etcdModule(minor)
	if err != nil {
		return err
	}
	write := func(module string, v version.Version) error {
		return durable.WriteFile(filepath.Join(b.moduleDir(module), versionFile), []byte(v.String()+"\n"), 0o644)
	}
	return errors.Join(write("kubernetes/"+minor, kubernetes), write(etcdModule, etcd))
}

// required returns the version of dependency in a module's go.mod.
func (b Builder) required(module, dependency string) (string, error) {
	path := filepath.Join(b.moduleDir(module), "go.mod")
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("the payload is built from a checkout of monok8s: %w", err)
	}
	file, err := modfile.ParseLax(path, data, nil)
	if err != nil {
		return "", err
	}
	for _, require := range file.Require {
		if require.Mod.Path == dependency {
			return require.Mod.Version, nil
		}
	}
	return "", fmt.Errorf("%s doesn't require %s", path, dependency)
}
