package main

import (
	"io"
	"net/netip"
	"os"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/provision"
)

// restoreFlags are those of ctl install that bring a backup back.
type restoreFlags struct {
	from, address string
	reading       *backupFlags
	provision.Restore
}

func addRestoreFlags(cmd *cobra.Command) *restoreFlags {
	r, flags := &restoreFlags{reading: addBackupFlags(cmd)}, cmd.Flags()
	flags.StringVar(&r.from, "restore", "",
		"a `backup` file, or with --key a destination, whose cluster the node brings back; it has a config too")
	flags.BoolVar(&r.VolumesOnly, "volumes-only", false, "restore no etcd, because the node's cluster is still running")
	flags.StringVar(&r.address, "address", "", "the restored node's new `address`, such as 192.0.2.20/24")
	flags.StringVar(&r.Gateway, "gateway", "", "its gateway's `address`, if that is new too")
	return r
}

func (r *restoreFlags) addTo(cmd *cobra.Command, opts *disk.InstallOptions) (_ io.Closer, err error) {
	given := cmd.Flags().Changed
	for flag, needs := range map[string]string{
		"key": "restore", "address": "restore", "backup": "key", "volumes-only": "key", "gateway": "address",
	} {
		if given(flag) && !given(needs) {
			return nil, usagef("--%s needs --%s", flag, needs)
		}
	}
	if !given("restore") {
		return nil, nil
	}
	if given("address") {
		if r.Address, err = netip.ParsePrefix(r.address); err != nil || given("config") {
			return nil, usagef("--address changes the backup's own config, so it takes no --config, and is like 192.0.2.20/24")
		}
	}
	r.From, r.Backup = destinationAt(r.from), r.reading.which
	r.Say = func(format string, args ...any) { cmd.PrintErrf(format+"\n", args...) }
	if info, _ := os.Stat(r.from); given("key") || !r.From.IsFolder() || info != nil && info.IsDir() {
		if r.Key, err = r.reading.readKey(); err != nil {
			return nil, err
		}
	}
	return r.AddTo(cmd.Context(), opts)
}
