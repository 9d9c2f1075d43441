//go:build linux

package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/kubeadm/state"
)

// RemoveKeys erases spec.clusterKeys from the boot partition. The config in force stays as it is. After a power cut,
// another call finishes the work.
func (n Node) RemoveKeys(ctx context.Context) error {
	m, err := n.member(ctx)
	if err != nil {
		return err
	}
	switch record, err := m.State().Journal().Load(); {
	case err != nil:
		return err
	case m.Hosted():
		return errors.New("this node has no boot partition; remove spec.clusterKeys from its config file")
	case !record.IsDone(state.PhaseKubeletFinalize):
		return errNotFormed
	case m.TriedConfig() != nil:
		return errors.New("a config is being tried; run `ctl config confirm` first, or wait until it is undone")
	}
	held, err := lockConfig(ctx, m.Info)
	if err != nil {
		return err
	}
	defer held.Close()
	before, err := m.ConfigFiles()
	if err = cmp.Or(err, checkNoUpgrade(m.Info)); err != nil {
		return err
	}
	after, keys, err := config.WithoutClusterKeys(before)
	if err == nil && keys != "" {
		err = m.ConfigStore().KeepOver(before, after)
	}
	var keep strings.Builder
	for i := range after {
		keep.Write(bytes.ReplaceAll(after[i].Data, []byte{0}, nil))
		if err == nil && !bytes.Equal(before[i].Data, after[i].Data) {
			err = m.Boot.Disk.ReplaceBootFile(disk.File(after[i]))
		}
	}
	if keys = cmp.Or(keys, m.config.Spec.ClusterKeys); err != nil || keys == "" {
		return err
	}
	return m.Boot.Disk.EraseFromBoot(keys, keep.String())
}
