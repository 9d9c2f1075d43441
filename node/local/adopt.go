//go:build linux

package local

import (
	"context"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/node/host"
)

// AdoptConfig stores the config of an adoption. It calls beforeSave once that config has passed its checks.
func (n Node) AdoptConfig(ctx context.Context, files []config.File, beforeSave func() error) (config.Change, error) {
	return n.changeConfig(ctx, 0, func(info host.Info) (config.Change, error) {
		bootFiles, err := info.ConfigFiles()
		if err != nil {
			return config.Change{}, err
		}
		change, err := info.ConfigStore().PrepareAdoption(bootFiles, files...)
		if err != nil {
			return change, err
		}
		return change, beforeSave()
	})
}
