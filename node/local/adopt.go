//go:build linux

package local

import (
	"context"
	"fmt"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/node/host"
)

// AdoptConfig stores the config of an adoption, unless it is stored already. It calls beforeSave once that config has
// passed every check.
func (n Node) AdoptConfig(ctx context.Context, files []config.File, beforeSave func() error) (config.Change, error) {
	info, err := n.running()
	if err != nil {
		return config.Change{}, err
	}
	held, err := lockConfig(ctx, info)
	if err != nil {
		return config.Change{}, err
	}
	defer held.Close()
	change, err := prepareAdoption(info, files)
	if err != nil {
		return change, fmt.Errorf("the config is not valid, and nothing was changed:\n%w", err)
	}
	if saved, _ := info.ConfigStore().Current(); len(config.Differences(saved, change.Config)) == 0 {
		return change, nil
	}
	if err := beforeSave(); err != nil {
		return change, err
	}
	return change, saveConfig(info, change.Config)
}

func prepareAdoption(info host.Info, files []config.File) (config.Change, error) {
	bootFiles, err := info.ConfigFiles()
	if err != nil {
		return config.Change{}, err
	}
	return info.ConfigStore().PrepareAdoption(bootFiles, files...)
}
