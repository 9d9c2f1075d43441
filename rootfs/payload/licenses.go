package payload

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"monok8s.io/monok8s/internal/cache"
	"monok8s.io/monok8s/internal/command"
)

// Licenses returns the IDs of the licences that each module's licence files hold. It leaves out a module that has no
// version, because that one's source is not in the module cache.
func (b Builder) Licenses(ctx context.Context, modules []module.Version) (map[module.Version][]string, error) {
	modules = slices.DeleteFunc(slices.Clone(modules), func(m module.Version) bool { return m.Version == "" })
	module.Sort(modules)
	modules = slices.Compact(modules)

	b.OS, b.Arch = runtime.GOOS, runtime.GOARCH
	scanner, err := b.build(ctx, program{module: "licenses", name: "licenses", pkg: ".", buildTime: "a few seconds"})
	if err != nil {
		return nil, err
	}
	const result = "licenses.json"
	key := cache.Key(filepath.Base(filepath.Dir(scanner)), fmt.Sprint(modules))
	entry, err := cache.Entry(ctx, "licenses/"+key, func(dir string) error {
		out, err := b.scanModules(ctx, scanner, modules)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, result), out, 0o644)
	})
	if err != nil {
		return nil, fmt.Errorf("finding the Go modules' licences: %w", err)
	}
	var found [][]string
	data, err := os.ReadFile(filepath.Join(entry, result))
	if err != nil || json.Unmarshal(data, &found) != nil || len(found) != len(modules) {
		return nil, fmt.Errorf("the cached licences are damaged; remove %s", entry)
	}
	licenses := map[module.Version][]string{}
	for i, m := range modules {
		licenses[m] = found[i]
	}
	return licenses, nil
}

func (b Builder) scanModules(ctx context.Context, scanner string, modules []module.Version) ([]byte, error) {
	dirs, err := b.moduleSources(ctx, modules)
	if err != nil {
		return nil, err
	}
	request, err := json.Marshal(dirs)
	if err != nil {
		return nil, err
	}
	return command.Command{Name: scanner, Stdin: bytes.NewReader(request)}.Run(ctx)
}

// moduleSources returns each module's folder in the module cache. A cached program can outlast its sources, so it
// downloads those that are missing.
func (b Builder) moduleSources(ctx context.Context, modules []module.Version) ([]string, error) {
	root, err := b.goCommand(b.Source, "env", "GOMODCACHE").Run(ctx)
	if err != nil {
		return nil, err
	}
	var dirs, missing []string
	for _, m := range modules {
		path, err := module.EscapePath(m.Path)
		if err != nil {
			return nil, err
		}
		version, err := module.EscapeVersion(m.Version)
		if err != nil {
			return nil, err
		}
		dir := filepath.Join(strings.TrimSpace(string(root)), path+"@"+version)
		if _, err := os.Stat(dir); err != nil {
			missing = append(missing, m.String())
		}
		dirs = append(dirs, dir)
	}
	if missing != nil {
		// Inside a module, the go command would add to its go.sum.
		_, err = b.goCommand(os.TempDir(), append([]string{"mod", "download"}, missing...)...).Run(ctx)
	}
	return dirs, err
}
