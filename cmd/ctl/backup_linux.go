package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/node/local"
)

func init() {
	register("backup", newBackupCreate, newBackupRestore)
	ownBackups = local.This().Backups().Destination
}

func newBackupCreate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create", Short: "Send a backup of this node to its destination now", Args: cobra.NoArgs,
		Long: "Send a backup of this node to spec.backup.destination now: its local volumes, the folders\n" +
			"of spec.backup.paths, and on a control plane etcd and the cluster's keys.",
	}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		summary, err := local.This().Backups().Send(cmd.Context())
		if summary != nil {
			err = errors.Join(printBackups(cmd, out, []repository.Summary{*summary}), err)
		}
		return err
	}
	return cmd
}

func newBackupRestore() *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore [DESTINATION] --key FILE --volume NAME", Short: "Bring back one volume or folder",
		Args: cobra.MaximumNArgs(1),
		Long: "Bring back one volume on this node, while no pod uses it. What the volume held is kept beside\n" +
			"it until the next restore. With --to, unpack a volume or a folder anywhere, on any Linux machine.\n" +
			"For a whole node there is ctl install --restore." + destinationHelp,
		Example: "  ctl --node 192.0.2.11 backup restore --key key.txt --volume shop/data-db-0",
	}
	reading, flags := addBackupFlags(cmd), cmd.Flags()
	name := flags.String("volume", "", "a claim as `NAMESPACE/NAME`, or one of spec.backup.paths")
	to := flags.String("to", "", "a new `folder` to unpack it in")
	cancel := flags.Bool("cancel", false, "give up the restore that ctl install has ordered")
	cmd.MarkFlagsOneRequired("volume", "cancel")
	cmd.MarkFlagsMutuallyExclusive("volume", "cancel")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *cancel {
			return local.This().Backups().CancelRestore()
		}
		kind := repository.Volume
		if strings.HasPrefix(*name, "/") {
			kind = repository.Folder
			if *to == "" {
				return usagef("a folder of the node may be in use, so it needs --to")
			}
		}
		opened, summary, err := reading.open(cmd.Context(), args)
		if err != nil {
			return err
		}
		source, found := opened.Find(kind, *name)
		if !found {
			return fmt.Errorf("%s has no %s %q; `ctl backup verify` lists what it has", summary.ID, kind, *name)
		}
		if *to == "" {
			err = local.This().Backups().RestoreVolume(cmd.Context(), opened, source)
		} else if entries, _ := os.ReadDir(*to); len(entries) > 0 { // The folder may be new.
			err = fmt.Errorf("%s is not empty", *to)
		} else {
			err = opened.Restore(cmd.Context(), source, *to)
		}
		if err == nil {
			cmd.PrintErrf("Restored %s as of %s\n", source, summary.Created.Format(time.RFC3339))
		}
		return err
	}
	return cmd
}
