package main

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/adoption/discovery"
	"monok8s.io/monok8s/status"
)

func init() { register("", newDiscover) }

func newDiscover() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "List the nodes on this network that wait for a config",
		Args:  cobra.NoArgs,
	}
	out, wait := addOutputFlag(cmd), cmd.Flags().Duration("wait", 3*time.Second, "how long to listen for answers")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *wait <= 0 {
			return usagef("--wait: use a duration such as 10s")
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *wait)
		defer cancel()
		nodes, err := discovery.Browse(ctx)
		if err != nil {
			return err
		}
		return out.print(cmd, nodes, func(w io.Writer) {
			if len(nodes) == 0 {
				cmd.PrintErrln("No node has answered. Multicast DNS doesn't cross routers, and a firewall may drop it; " +
					"`ctl adopt` also takes an address.")
				return
			}
			rows := [][]string{{"NAME", "ADDRESS", "MAC", "BOARD", "VERSION", "NEEDS"}}
			for _, n := range nodes {
				rows = append(rows, []string{n.Name, n.Address.String(), n.MAC, n.Board, n.Version, n.Needs})
			}
			status.WriteTable(w, rows)
		})
	}
	return cmd
}
