package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/supervise"
)

func init() { register("", newLogs) }

// logLine is one line of `ctl logs -o json`.
type logLine struct {
	Service string `json:"service"`
	Line    string `json:"line"`
}

func newLogs() *cobra.Command {
	tail := supervise.Tail{Name: "agent"}
	cmd := &cobra.Command{
		Use:   "logs [SERVICE]",
		Short: "Print the end of a service's log, by default the agent's",
		Args:  cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVarP(&tail.Follow, "follow", "f", false, "go on with new lines until Ctrl-C")
	// A whole log takes minutes on a serial line.
	cmd.Flags().IntVarP(&tail.Lines, "lines", "n", 200, "how many of the last lines; -1 for all")
	cmd.Flags().StringVar(&tail.Dir, "dir", paths.Logs, "the folder of logs, such as one on another node's disk")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			tail.Name = args[0]
		}
		return tail.Each(cmd.Context(), func(line string) error {
			if out.json {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(logLine{tail.Name, line})
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), status.Printable(line))
			return err
		})
	}
	return cmd
}
