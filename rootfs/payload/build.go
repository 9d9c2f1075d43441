package payload

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/cache"
	"monok8s.io/monok8s/internal/command"
)

// program describes how to build one binary.
type program struct {
	module    string // a folder beside this package
	variant   string // a folder of module's whose go.mod is used, if the source serves several versions
	pkg       string
	name      string
	version   string
	tags      []string // beside commonTag
	stamps    []string // for the linker's -X
	links     []string // further names for the binary
	buildTime string   // how long two cores take with an empty Go build cache
}

func (b Builder) os() string   { return cmp.Or(b.OS, "linux") }
func (b Builder) arch() string { return cmp.Or(b.Arch, runtime.GOARCH) }

func (b Builder) moduleDir(module string) string {
	return filepath.Join(b.Source, "rootfs", "payload", module)
}

// goCommand returns a go command with fixed settings, so that the user's environment can't change the output.
func (b Builder) goCommand(dir string, args ...string) command.Command {
	return command.Command{Name: "go", Args: args, Dir: dir, Env: []string{
		"CGO_ENABLED=0", "GOOS=" + b.os(), "GOARCH=" + b.arch(), "GOAMD64=v1", "GOARM64=v8.0",
		"GOFLAGS=-mod=readonly", "GOWORK=off",
		"GOGC=400", // The compiler is faster when it collects garbage less often.
	}}
}

// commonTag leaves out gRPC's debugging pages, whose templates would make the linker keep every method.
// Every program is built with it, so that all share the compiled packages that import gRPC.
const commonTag = "grpcnotrace"

// compilerFlags are the Makefile's too, so that both share the go command's cache.
// The linker would drop the debugging data, so the compiler doesn't write it.
var compilerFlags = []string{"-trimpath", "-gcflags=all=-dwarf=false"}

// goBuild returns the command that builds p in dir. The caller adds the output and the package.
func (b Builder) goBuild(dir string, p program) command.Command {
	ldflags := "-s -w"
	for _, stamp := range p.stamps {
		ldflags += " -X " + stamp
	}
	tags := strings.Join(append([]string{commonTag}, p.tags...), ",")
	build := b.goCommand(dir, "build")
	build.Args = append(build.Args, compilerFlags...)
	build.Args = append(build.Args, "-buildvcs=false", "-tags="+tags, "-ldflags="+ldflags)
	if p.variant != "" {
		build.Args = append(build.Args, "-modfile="+filepath.Join(p.variant, "go.mod"))
	}
	return build
}

func (b Builder) build(ctx context.Context, p program) (string, error) {
	source := b.moduleDir(p.module)
	files, err := hashFiles(source, p.variant)
	if err != nil {
		return "", err
	}
	toolchain, err := b.goCommand(source, "env", "GOVERSION", "GOEXPERIMENT", "GOFIPS140").Run(ctx)
	if err != nil {
		return "", fmt.Errorf("building %s needs Go: %w", p.name, err)
	}
	build := b.goBuild(source, p)
	key := cache.Key(slices.Concat([]string{files, string(toolchain), p.pkg}, build.Args, build.Env, p.links)...)
	entry := fmt.Sprintf("payload/%s-%s-%s-%s", p.name, b.os(), b.arch(), key)
	dir, err := cache.Entry(ctx, entry, func(dir string) error {
		if b.Log != nil {
			fmt.Fprintf(b.Log, "Building %s for %s/%s (%s the first time)\n",
				strings.TrimSpace(p.name+" "+p.version), b.os(), b.arch(), p.buildTime)
		}
		build.Args = append(build.Args, "-o", filepath.Join(dir, p.name), p.pkg)
		if _, err := build.Run(ctx); err != nil {
			return err
		}
		for _, link := range p.links {
			if err := os.Symlink(p.name, filepath.Join(dir, link)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("building %s: %w", p.name, err)
	}
	return filepath.Join(dir, p.name), nil
}

// Ctl returns the checkout's own program, with stamps as the linker's -X settings.
func (b Builder) Ctl(ctx context.Context, stamps ...string) (binary []byte, err error) {
	// ctl changes with every edit, so an entry for each would fill the cache.
	// The go command leaves an output that is up to date alone.
	err = cache.WithFolder(ctx, "ctl-"+b.os()+"-"+b.arch(), func(dir string) error {
		path := filepath.Join(dir, "ctl")
		build := b.goBuild(b.Source, program{stamps: stamps})
		build.Args = append(build.Args, "-o", path, "./cmd/ctl")
		if _, err := build.Run(ctx); err != nil {
			// The go command could mistake a half-written file for one that is up to date.
			_ = os.Remove(path)
			return fmt.Errorf("building ctl: %w", err)
		}
		binary, err = os.ReadFile(path)
		return err
	})
	return binary, err
}

var variantName = regexp.MustCompile(`^\d+\.\d+$`)

// hashFiles hashes a module's files, without its other variants. Its go.sum covers its dependencies.
func hashFiles(dir, variant string) (string, error) {
	sum, files := sha256.New(), os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if variantName.MatchString(name) && name != variant {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		fmt.Fprintf(sum, "%q %x\n", name, sha256.Sum256(data))
		return err
	})
	if err != nil {
		return "", fmt.Errorf("reading the payload module %s: %w", dir, err)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}
