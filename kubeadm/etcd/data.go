package etcd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/kubeadm/state"
)

// What a data folder holds.
const (
	memberDir = "member"
	database  = memberDir + "/snap/db"
	walDir    = memberDir + "/wal"
	// restoringDir is where etcdutl writes, and replacedDir keeps the data from before the last restore.
	restoringDir, replacedDir = "restoring", "replaced"
	// unusedMark exists while the data comes from a restore and etcd has not run on it.
	unusedMark = "restored"
)

// Data is a member's data folder.
type Data struct{ dir string }

// DataOf returns the data folder of the node under root.
func DataOf(root state.Root) Data { return Data{root.Path(state.EtcdDir)} }

func (d Data) path(name string) string { return filepath.Join(d.dir, name) }

func (d Data) has(name string) bool {
	_, err := os.Stat(d.path(name))
	return err == nil
}

// Size returns the size of the database, or 0 if there is none.
func (d Data) Size() int64 {
	info, err := os.Stat(d.path(database))
	if err != nil {
		return 0
	}
	return info.Size()
}

// Check finds the losses after which etcd would start, but as a new and empty cluster.
func (d Data) Check() error {
	if d.Size() == 0 {
		return fmt.Errorf("etcd's database %s is missing or empty", d.path(database))
	}
	if logs, _ := filepath.Glob(d.path(walDir + "/*.wal")); len(logs) == 0 { // The pattern is valid.
		return fmt.Errorf("etcd's log in %s is missing", d.path(walDir))
	}
	return nil
}

// Restrict makes the folder root's alone. The kubelet would make it readable for all.
func (d Data) Restrict() error { return errors.Join(durable.MkdirAll(d.dir), os.Chmod(d.dir, 0o700)) }

// Sync flushes the folder.
func (d Data) Sync() error { return durable.SyncTree(d.dir) }

// Wipe removes the data of a member that is not running.
func (d Data) Wipe() error { return durable.RemoveAll(d.path(memberDir)) }

// MarkUsed must be called between a restore and etcd's start. The next restore then keeps a copy of the data.
func (d Data) MarkUsed() error { return durable.RemoveAll(d.path(unusedMark)) }

// swapInRestored replaces the member's data with what etcdutl has written, and keeps the old data. When a restore
// is repeated after a power cut, the first attempt's result doesn't replace that copy.
func (d Data) swapInRestored() error {
	if d.has(memberDir) && !d.has(unusedMark) {
		err := errors.Join(os.RemoveAll(d.path(replacedDir)), os.Rename(d.path(memberDir), d.path(replacedDir)))
		if err != nil {
			return err
		}
	}
	if err := durable.WriteFile(d.path(unusedMark), nil, 0o600); err != nil {
		return err
	}
	if err := d.Wipe(); err != nil {
		return err
	}
	return errors.Join(os.Rename(d.path(restoringDir+"/"+memberDir), d.path(memberDir)), durable.Sync(d.dir))
}
