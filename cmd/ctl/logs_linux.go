package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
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
		Long: "Print the end of a service's log, by default the agent's. On a control plane, the log audit\n" +
			"is the API server's.",
		Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return supervise.LogNames(tail.Dir), cobra.ShellCompDirectiveNoFileComp
		},
	}
	cmd.Flags().BoolVarP(&tail.Follow, "follow", "f", false, "print new lines until Ctrl-C")
	// A whole log takes minutes on a serial line.
	cmd.Flags().IntVarP(&tail.Lines, "lines", "n", 200, "how many of the last lines; -1 for all")
	cmd.Flags().StringVar(&tail.Dir, "dir", paths.Logs, "the folder of logs, such as one on another node's disk")
	previous := cmd.Flags().Bool("previous", false, "the log of the boot before this one")
	failed := cmd.Flags().Bool("failed", false, "the log of the last trial that failed")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case *previous && *failed:
			return usagef("give only one of --previous and --failed")
		case *previous:
			tail.Dir, err = olderLogs(tail.Dir, paths.PreviousLogs, "no earlier boot has left a log")
		case *failed:
			tail.Dir, err = olderLogs(tail.Dir, paths.FailedLogs, "no failed trial has got far enough to leave a log")
		}
		if err != nil {
			return err
		}
		tail.Follow = tail.Follow && !*previous && !*failed // Those get no new lines.
		if len(args) > 0 {
			tail.Name = args[0]
		}
		if tail.Name == auditLog && tail.Dir == paths.Logs && !slices.Contains(supervise.LogNames(tail.Dir), tail.Name) {
			tail.Dir = filepath.Dir(paths.AuditLog)
		}
		return tail.Each(cmd.Context(), func(line string) error {
			if out.json {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(logLine{tail.Name, line})
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), text.Printable(line))
			return err
		})
	}
	return cmd
}

// olderLogs returns the subfolder of dir that corresponds to folder in a node's own logs.
func olderLogs(dir, folder, ifMissing string) (string, error) {
	dir = filepath.Join(dir, filepath.Base(folder))
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return "", errors.New(ifMissing)
	}
	return dir, nil
}
