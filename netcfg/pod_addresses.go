//go:build linux

package netcfg

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

// PodAddressDir has a file for each address that a pod holds. It is in RAM, because no pod survives a power cut and so
// no address record should.
const PodAddressDir = ipamDir + "/" + podNetworkName

// KeepPodAddressOrder makes host-local go on after the last address that it gave out before this boot. Otherwise the
// pods would swap the lowest addresses among themselves, and a Service would lead to the wrong pod until its endpoints
// are updated. It must run before the first pod starts.
func KeepPodAddressOrder(root string) error {
	dir := filepath.Join(root, PodAddressDir)
	if err := errors.Join(os.MkdirAll(dir, 0o755), durable.MkdirAll(filepath.Join(root, paths.State))); err != nil {
		return err
	}
	// host-local has one file for each IP family, and writes it in place.
	for family := range 2 {
		link := fmt.Sprintf("%s/last_reserved_ip.%d", dir, family)
		err := os.Symlink(fmt.Sprintf("%s.%d", paths.LastPodAddress, family), link)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
