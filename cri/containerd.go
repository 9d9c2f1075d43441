package cri

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"monok8s.io/monok8s/cri/logins"
	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/paths"
)

var containerd = Runtime{
	Name:     "containerd",
	Step:     "StartContainerd",
	Endpoint: "unix:///run/containerd/containerd.sock",
	helpers:  []string{"containerd-shim-runc-v2", "crun"},
	setUp:    setUpContainerd,
	caches:   []string{"/var/lib/containerd", "/run/containerd"},
}

// Pulls are synced, because by default containerd records a layer as complete without syncing it. It would also ask
// every shim for statistics each second, which takes a third of an emulated node's CPU, and keep running without CRI
// if its store is damaged.
const containerdConfig = `version = 3
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
required_plugins = ["io.containerd.grpc.v1.cri"]

[grpc]
address = %q

[plugins."io.containerd.cri.v1.images"]
use_local_image_pull = true
image_pull_with_sync_fs = true
pinned_images.sandbox = %q
registry.config_path = %q

[plugins."io.containerd.cri.v1.runtime"]
stats_collect_period = "30s"
restrict_oom_score_adj = %t

[plugins."io.containerd.cri.v1.runtime".cni]
bin_dirs = [%q, %q]
conf_dir = %q

[plugins."io.containerd.cri.v1.runtime".containerd]
default_runtime_name = "crun"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.crun]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = %q, SystemdCgroup = false }
`

// containerd looks a login up by the host that it asks, which may be a mirror.
const containerdLogin = `
[plugins."io.containerd.cri.v1.images".registry.configs.%q.auth]
auth = %q
`

const containerdMirror = `[host.%q]
capabilities = ["pull", "resolve"]
override_path = true
`

func setUpContainerd(root, dir string, s Settings) (setup, error) {
	config, mirrors := filepath.Join(dir, "config.toml"), filepath.Join(dir, "mirrors")
	crun, programs := "crun", map[string][]byte{}
	if s.NoCgroups {
		// Use a wrapper, because containerd can't pass this flag to its runtime.
		crun = filepath.Join(dir, "crun")
		programs[crun] = []byte("#!/bin/sh\nexec crun --cgroup-manager=disabled \"$@\"\n")
	}
	files := map[string][]byte{
		config: fmt.Appendf(nil, containerdConfig, s.socket(), s.PauseImage, mirrors, s.NoCgroups,
			paths.UserPlugins, paths.CNIPlugins, paths.CNIConfig, crun),
	}
	byHost, err := logins.Parse(s.Auth)
	if err != nil {
		return setup{}, fmt.Errorf("spec.registryAuth: %w", err)
	}
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		server := host
		if host == logins.DefaultRegistry {
			server = logins.DefaultRegistryServer
		}
		files[config] = fmt.Appendf(files[config], containerdLogin, server, byHost[host].Auth)
	}
	for _, host := range s.registries() {
		files[filepath.Join(mirrors, host, "hosts.toml")] = fmt.Appendf(nil, containerdMirror,
			"http://"+seed.Address+"/v2/"+host)
	}
	for host, url := range s.Mirrors {
		scheme, location, _ := strings.Cut(url, "://")
		server, folder, _ := strings.Cut(location, "/")
		hosts := filepath.Join(mirrors, host, "hosts.toml")
		files[hosts] = fmt.Appendf(files[hosts], containerdMirror, scheme+"://"+path.Join(server, "v2", folder))
	}
	// containerd reads these files at each pull, so remove those of earlier settings.
	if err := os.RemoveAll(filepath.Join(root, mirrors)); err != nil {
		return setup{}, err
	}
	return setup{config: config, args: []string{"--config", config}, files: files, programs: programs}, nil
}
