//go:build linux

package backups

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"

	"monok8s.io/monok8s/backup/order"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
)

// SaveOrder stores an order on the data partition.
func SaveOrder(info host.Info, o *order.Order) error {
	return jsonfile.Write(info.Path(paths.RestoreOrder), o, 0o600)
}

// erasedOrder is the order's name while it is being overwritten.
const erasedOrder = paths.RestoreOrder + ".erased"

// EraseOrder overwrites the order before it deletes it, because it has the owner's key.
func EraseOrder(info host.Info) error {
	if err := os.Rename(info.Path(paths.RestoreOrder), info.Path(erasedOrder)); err != nil {
		return err
	}
	return cmp.Or(durable.Sync(info.Path(paths.State)), finishErasing(info))
}

func finishErasing(info host.Info) error {
	file, err := os.OpenFile(info.Path(erasedOrder), os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	return cmp.Or(err, durable.WriteAt(file, 0, make([]byte, size)), durable.RemoveAll(file.Name()))
}
