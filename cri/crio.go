package cri

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/cri/logins"
	"monok8s.io/monok8s/internal/paths"
)

var crio = Runtime{
	Name:     "crio",
	Step:     "StartCRIO",
	Endpoint: "unix:///run/crio/crio.sock",
	helpers:  []string{"conmon", "crun", "nsenter", "pinns"},
	setUp:    setUpCRIO,
	store:    crioStore,
	caches:   []string{crioStore},
}

const (
	// crioStore is not the default folder, which Podman shares, because Recover may wipe it.
	crioStore = paths.State + "/crio"
	// userDropIns is not the default folder either, because a distribution's files there may require systemd.
	userDropIns = "/etc/monok8s/crio.conf.d"
	userPolicy  = "/etc/containers/policy.json"
)

// CRI-O's own repair is off, and Recover replaces it: CRI-O's never reads a layer's files, and it also runs after
// CRI-O was only killed, while pods are running. The sysctls are those that containerd gives a pod. CRI-O finds its
// helpers on PATH, and pins the pause image by itself.
const crioConfig = `[crio]
internal_repair = false
clean_shutdown_file = ""

[crio.api]
listen = %q

[crio.runtime]
cgroup_manager = "cgroupfs"
default_runtime = "crun"
default_sysctls = ["net.ipv4.ip_unprivileged_port_start=0", "net.ipv4.ping_group_range=0 2147483647"]
default_mounts_file = "/dev/null"
hooks_dir = []
irqbalance_config_restore_file = "disable"
enable_criu_support = false

[crio.runtime.runtimes.crun]
runtime_root = "/run/crun"
monitor_cgroup = "pod"

[crio.image]
pause_image = %q
signature_policy = %q

[crio.network]
plugin_dirs = [%q, %q]
network_dir = %q

[crio.nri]
enable_nri = false
`

// The store has its own config file, because CRI-O would otherwise add these options to the system's.
const crioStorage = `[storage]
driver = "overlay"
graphroot = %q
runroot = %q
`

const acceptAnything = `{"default": [{"type": "insecureAcceptAnything"}]}` + "\n"

func setUpCRIO(root, dir string, s Settings) (setup, error) {
	if s.NoCgroups {
		return setup{}, errors.New("spec.sharedKernel: CRI-O needs cgroups; build the release with --runtime containerd")
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	config, storage, registries := in("crio.conf"), in("storage.conf"), in("registries.conf")
	mirrored, err := crioRegistries(root, s.registries(), s.Mirrors)
	if err != nil {
		return setup{}, err
	}
	files := map[string][]byte{registries: mirrored, storage: fmt.Appendf(nil, crioStorage, crioStore, in("storage"))}

	// A policy that is there but can't be read must refuse images, not accept them.
	policy := userPolicy
	if _, err := os.Lstat(filepath.Join(root, policy)); errors.Is(err, fs.ErrNotExist) {
		policy = in("policy.json")
		files[policy] = []byte(acceptAnything)
	}
	files[config] = fmt.Appendf(nil, crioConfig, s.socket(), s.PauseImage, policy, paths.UserPlugins,
		paths.CNIPlugins, paths.CNIConfig)
	args := []string{
		"--config", config, "--config-dir", userDropIns,
		// The user's drop-ins are merged into that file already, so name a folder that doesn't exist.
		"--registries-conf", registries, "--registries-conf-dir", registries + ".d",
	}
	byHost, err := logins.Parse(s.Auth)
	if err == nil && len(byHost) > 0 {
		args = append(args, "--global-auth-file", in("auth.json"))
		files[in("auth.json")], err = json.Marshal(struct {
			Auths map[string]logins.Login `json:"auths"`
		}{byHost})
	}
	if err != nil {
		return setup{}, fmt.Errorf("spec.registryAuth: %w", err)
	}
	return setup{config: config, args: args, env: []string{"CONTAINERS_STORAGE_CONF=" + storage}, files: files}, nil
}
