package upgrade

import (
	"path/filepath"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm"
)

// checkRoom refuses a release that the data partition may not have room for.
// Its images are about half of a slot, and are stored three times: to serve them,
// and by the runtime packed and unpacked. etcd is backed up, and may be restored.
func (u Updater) checkRoom(next image.Manifest) error {
	if next.Kubernetes == nil {
		return nil
	}
	free := durable.Room(filepath.Join(u.Root, paths.State))
	if need := 2*next.Verity.DataSize + 3*(kubeadm.Cluster{Root: u.Root}).Etcd().Size(); free < need {
		return unfit("the data partition has %s free, and the upgrade needs %s; make room, and order it again", text.Bytes(free), text.Bytes(need))
	}
	return nil
}
