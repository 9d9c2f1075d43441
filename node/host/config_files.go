//go:build linux

package host

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/paths"
)

// hostedConfigDir takes the place of the boot partition under another init.
const hostedConfigDir = "/etc/monok8s"

// ConfigStore returns the store of the config in force. It refuses a config that the node's cluster can't take.
func (i Info) ConfigStore() config.Store {
	store := config.Store{Dir: i.Path(paths.Config), TryFile: i.Path(paths.ConfigTry)}
	store.Admit = func(spec v1alpha1.MonoKSConfigSpec) error {
		identity, err := i.State().Journal().Identity()
		if err != nil || identity == nil {
			return err
		}
		if spec.WaitForConfig {
			return errors.New("spec.waitForConfig: this node has a cluster already; remove the field, or run `ctl reset`")
		}
		saved, _ := store.Current() // One that can't be read counts as having no patch.
		return identity.Admit(spec, cmp.Or(saved, new(v1alpha1.MonoKSConfig)).Spec.KubeadmPatch)
	}
	return store
}

// TriedConfig returns the config of `ctl config apply --try`, or nil if none is being tried.
func (i Info) TriedConfig() *v1alpha1.MonoKSConfig {
	tried, _ := i.ConfigStore().Tried(i.Uptime())
	return tried
}

// storedConfig returns the config that is being tried, else the saved one, else nil.
func (i Info) storedConfig() *v1alpha1.MonoKSConfig {
	saved, _ := i.ConfigStore().Current() // LoadConfig reports one that can't be read.
	return cmp.Or(i.TriedConfig(), saved)
}

// ReadConfig returns the config in force to a process other than the agent.
// It reads the config files if none is stored, since the agent may run with one that it could not save.
func (i Info) ReadConfig() (*v1alpha1.MonoKSConfig, error) {
	if stored := i.storedConfig(); stored != nil {
		return stored, nil
	}
	files, err := i.ConfigFiles()
	if err != nil {
		return nil, err
	}
	return config.Load(files...)
}

// ConfigFiles returns the files that the agent reads at a boot.
func (i Info) ConfigFiles() ([]config.File, error) {
	if given, _ := os.ReadFile(i.Path(paths.ConfigPaths)); len(given) > 0 {
		return config.ReadFiles(strings.Split(string(given), "\n")...)
	}
	if i.Hosted() {
		files, err := config.ReadFolder(i.Path(hostedConfigDir))
		if errors.Is(err, config.ErrNoFiles) {
			return nil, nil
		}
		return files, err
	}
	onDisk, err := i.Boot.Disk.BootFiles(config.IsConfigFile)
	if err != nil {
		return nil, fmt.Errorf("reading the boot partition: %w", err)
	}
	files := make([]config.File, len(onDisk))
	for n, file := range onDisk {
		files[n] = config.File(file)
	}
	return files, nil
}
