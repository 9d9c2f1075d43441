package main

import (
	"cmp"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/status"
)

func init() { register("data", newDataUsage, newDataDelete) }

func newDataUsage() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "usage [FOLDER]",
		Short:   "Show what takes the room in a folder of this node's data partition",
		Example: "  ctl --node 192.0.2.11 data usage /var/lib",
		Args:    cobra.MaximumNArgs(1),
	}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		entries, err := local.This().DataUsage(cmd.Context(), append(args, "/")[0])
		if err != nil {
			return err
		}
		return out.print(cmd, entries, func(w io.Writer) { writeEntries(w, "SIZE", entries) })
	}
	return cmd
}

func newDataDelete() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete PATH...",
		Short: "Delete files or folders of this node's data partition",
		Long: "Delete files or folders of this node's data partition, with all that is in them. It\n" +
			"refuses the node's own, such as etcd's. A file that a pod has open is freed when that pod stops.",
		Example: "  ctl --node 192.0.2.11 data delete --yes /var/lib/app/cache",
		Args:    cobra.MinimumNArgs(1),
	}
	yes := cmd.Flags().Bool("yes", false, "confirm that they are to be deleted")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*yes {
			return usagef("this deletes files for good; add --yes if you mean that")
		}
		deleted, err := local.This().DeleteData(cmd.Context(), args)
		if len(deleted) == 0 {
			return err
		}
		return cmp.Or(out.print(cmd, deleted, func(w io.Writer) { writeEntries(w, "DELETED", deleted) }), err)
	}
	return cmd
}

func writeEntries(w io.Writer, heading string, entries []local.Entry) {
	rows := [][]string{{heading, "PATH"}}
	for _, entry := range entries {
		name := entry.Path
		if quoted := strconv.Quote(name); quoted != `"`+name+`"` { // A pod may give a file any name.
			name = quoted
		}
		rows = append(rows, []string{text.Bytes(entry.Bytes).String(), name})
	}
	status.WriteTable(w, rows)
}
