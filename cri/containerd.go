// Package cri sets up the container runtime, and from there on speaks only the
// Container Runtime Interface to it.
package cri

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/supervise"
)

// ContainerdEndpoint is where containerd listens unless the config says otherwise.
const ContainerdEndpoint = "unix:///run/containerd/containerd.sock"

// Containerd is how a node runs containerd.
type Containerd struct {
	// ConfigDir is in memory, so that each slot runs with its own settings.
	ConfigDir  string
	Endpoint   string
	PauseImage string
	// Seeded are the references of the seed registry's images. It becomes the
	// first mirror of each registry that they name.
	Seeded []string
}

// Pulls are synced because containerd records a layer as whole without doing so.
// By default it also asks every shim for statistics each second, which takes a
// third of an emulated node's CPU.
const containerdConfig = `version = 3
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]

[grpc]
address = %q

[plugins."io.containerd.cri.v1.images"]
use_local_image_pull = true
image_pull_with_sync_fs = true
pinned_images.sandbox = %q
registry.config_path = %q

[plugins."io.containerd.cri.v1.runtime"]
stats_collect_period = "30s"

[plugins."io.containerd.cri.v1.runtime".cni]
bin_dirs = [%q, %q]
conf_dir = %q

[plugins."io.containerd.cri.v1.runtime".containerd]
default_runtime_name = "crun"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.crun]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "crun", SystemdCgroup = false }
`

const containerdMirror = `[host."http://%s/v2/%s"]
capabilities = ["pull", "resolve"]
override_path = true
`

// Configure writes containerd's settings and returns the service that uses them.
func (c Containerd) Configure() (supervise.Service, error) {
	mirrors := filepath.Join(c.ConfigDir, "mirrors")
	for _, ref := range c.Seeded {
		host, _, _ := strings.Cut(ref, "/")
		mirror := fmt.Appendf(nil, containerdMirror, seed.Address, host)
		if err := durable.WriteFile(filepath.Join(mirrors, host, "hosts.toml"), mirror, 0o644); err != nil {
			return supervise.Service{}, err
		}
	}
	path := filepath.Join(c.ConfigDir, "config.toml")
	config := fmt.Appendf(nil, containerdConfig, strings.TrimPrefix(c.Endpoint, "unix://"),
		c.PauseImage, mirrors, paths.UserPlugins, paths.CNIPlugins, paths.CNIConfig)
	service := supervise.Service{
		Name:        "containerd",
		Path:        "/usr/bin/containerd",
		Args:        []string{"--config", path},
		StopTimeout: 5 * time.Second,
	}
	return service, durable.WriteFile(path, config, 0o644)
}
