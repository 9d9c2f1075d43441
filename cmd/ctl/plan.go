package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/catalog"
)

func init() { register("upgrade", newUpgradePlan) }

// planResult is what upgrade plan prints as JSON.
type planResult struct {
	From version.Version   `json:"from"`
	To   version.Version   `json:"to"`
	Path []version.Version `json:"path"`
}

func newUpgradePlan() *cobra.Command {
	var file, from, to, board, clusterID string
	cmd := &cobra.Command{
		Use:     "plan --catalog FILE --from VERSION --to VERSION",
		Short:   "Print the hops from one version to another",
		Example: "  ctl upgrade plan --catalog catalog.yaml --from v1.35.3 --to latest",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&file, "catalog", "", "the catalog `file`")
	cmd.Flags().StringVar(&from, "from", "", "the `version` that the node has")
	cmd.Flags().StringVar(&to, "to", "", "a channel such as stable, latest, or a `version`")
	cmd.Flags().StringVar(&clusterID, "cluster-id", "",
		"the `UID` of a cluster's namespace kube-system, for a channel that offers a version to some")
	cmd.Flags().StringVar(&board, "board", "", "use only the releases that fit the board of this `name`")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if file == "" || from == "" || to == "" {
			return usagef("--catalog, --from and --to are all needed")
		}
		result := planResult{Path: []version.Version{}}
		if result.From, err = version.Parse(from); err != nil {
			return usagef("--from: %w", err)
		}
		if _, err := version.Parse(to); err != nil && catalog.CheckChannel(to) != nil && to != "latest" {
			return usagef("--to: %w, or a channel or latest", err)
		}
		source, err := catalog.ReadFile(file)
		if err != nil {
			return err
		}
		if result.To, err = source.Resolve(to, clusterID); errors.Is(err, catalog.ErrNoChannel) {
			return usagef("--to: %w", err)
		} else if err != nil {
			return err
		}
		if board != "" {
			source = source.ForBoard(board)
		}
		path, err := source.Plan(result.From, result.To)
		if err != nil && board != "" {
			return fmt.Errorf("board %s: %w", board, err)
		} else if err != nil {
			return err
		}
		for _, hop := range path {
			result.Path = append(result.Path, hop.Version)
		}
		if len(path) == 0 {
			cmd.PrintErrf("Already at %s.\n", result.To)
		}
		return out.print(cmd, result, func(w io.Writer) {
			for _, hop := range result.Path {
				fmt.Fprintln(w, hop)
			}
		})
	}
	return cmd
}
