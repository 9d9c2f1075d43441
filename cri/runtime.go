// Package cri sets up the container runtime, and then uses it only through the Container Runtime Interface.
package cri

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/supervise"
)

// Settings configure any runtime.
type Settings struct {
	// Endpoint is a unix:// URL. Empty means the runtime's default.
	Endpoint   string
	PauseImage string
	// Seeded are the full references of the seed registry's images. It becomes
	// the first mirror of each registry that they name.
	Seeded []string
	// NoCgroups runs containers without cgroups of their own, and so without limits.
	NoCgroups bool
	// Mirrors has a URL for some registries. It is tried after the seed registry.
	Mirrors map[string]string
	// Auth is the text of spec.registryAuth.
	Auth string
	// Outbound is how images are pulled.
	Outbound outbound.Settings
	// Patch is TOML that is merged into the runtime's config.
	Patch string
}

func (s Settings) socket() string { return strings.TrimPrefix(s.Endpoint, "unix://") }

// registries returns each registry that Seeded names, once.
func (s Settings) registries() []string {
	var hosts []string
	for _, ref := range s.Seeded {
		host, _, _ := strings.Cut(ref, "/")
		hosts = append(hosts, host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// Runtime is a container runtime that a node can run.
type Runtime struct {
	// Name is also the name of its program, its service and its log.
	Name string
	// Step is the name of the boot step that starts it.
	Step string
	// Endpoint is where it listens unless the config says otherwise.
	Endpoint string

	// helpers are the programs that it runs.
	helpers []string
	// setUp returns how to run the runtime with its settings in dir. It may read files under root.
	setUp func(root, dir string, s Settings) (setup, error)
	// store is the folder that Recover and Flush protect. It is empty for a runtime that survives a power cut by
	// itself.
	store string
	// caches are all the folders in which the runtime stores data.
	caches []string
	// root is prefixed to each path that this process opens.
	root string
}

// setup is a runtime's command line, and the files that it names.
type setup struct {
	args, env       []string
	config          string // the file that takes the patch
	files, programs map[string][]byte
}

// runtimes are in order of preference.
var runtimes = []Runtime{crio, containerd}

// stopTimeout is short, because killing a runtime loses nothing, and the pods need the time of a shutdown.
const stopTimeout = 5 * time.Second

// Named returns the runtime that a release's manifest names. An empty name means containerd.
func Named(name string) (Runtime, error) {
	for _, r := range runtimes {
		if r.Name == cmp.Or(name, containerd.Name) {
			return r, nil
		}
	}
	return Runtime{}, fmt.Errorf("%q is not a container runtime that ctl knows; use crio or containerd", name)
}

// Installed returns the runtime of a system that has its own init.
func Installed() (Runtime, error) {
	for _, r := range runtimes {
		if _, err := exec.LookPath(r.Name); err == nil {
			return r, r.checkPrograms()
		}
	}
	return Runtime{}, errors.New("no container runtime is on PATH; " +
		"install CRI-O with conmon and crun, or containerd with crun")
}

// Programs returns the names of the runtime's own program and those that it runs.
func (r Runtime) Programs() []string { return append([]string{r.Name}, r.helpers...) }

func (r Runtime) checkPrograms() error {
	var missing []string
	for _, program := range r.Programs() {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program)
		}
	}
	if missing != nil {
		return fmt.Errorf("%s can't run without %s on PATH; install what is missing", r.Name, strings.Join(missing, ", "))
	}
	return nil
}

// dir is in memory, so that each slot runs with its own settings.
func (r Runtime) dir() string { return filepath.Join(paths.Run, r.Name) }

// Configure writes the runtime's settings and returns the service that uses them.
func (r Runtime) Configure(s Settings) (supervise.Service, error) {
	if err := r.checkPrograms(); err != nil {
		return supervise.Service{}, err
	}
	s.Endpoint = cmp.Or(s.Endpoint, r.Endpoint)
	set, err := r.setUp(r.root, r.dir(), s)
	if err != nil {
		return supervise.Service{}, err
	}
	if set.files[set.config], err = patched(set.files[set.config], s.Patch); err != nil {
		return supervise.Service{}, fmt.Errorf("spec.runtimePatch: %w", err)
	}
	set.env = append(set.env, s.Outbound.ProxyEnv()...)
	if len(s.Outbound.CAs) > 0 {
		// A Go program reads this file instead of the system's bundle, but still reads the folder that contains that
		// bundle.
		cas := filepath.Join(r.dir(), "extra-cas.pem")
		set.files[cas], set.env = s.Outbound.CAs, append(set.env, "SSL_CERT_FILE="+cas)
	}
	for perm, files := range map[fs.FileMode]map[string][]byte{0o600: set.files, 0o755: set.programs} {
		for path, data := range files {
			if err := durable.WriteFile(filepath.Join(r.root, path), data, perm); err != nil {
				return supervise.Service{}, err
			}
		}
	}
	return supervise.Service{Name: r.Name, Path: r.Name, Args: set.args, Env: set.env, StopTimeout: stopTimeout}, nil
}
