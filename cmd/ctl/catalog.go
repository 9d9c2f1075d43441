package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/upgrade/catalog"
)

func init() { register("catalog", newCatalogAdd) }

func newCatalogAdd() *cobra.Command {
	var url string
	var stable bool
	cmd := &cobra.Command{
		Use:   "add CATALOG FILE --url URL",
		Short: "List a release in a catalog, with both its checksums",
		Long: `Verify a release file and list it in a catalog, which is made if missing.
An entry of the same version and board is updated.`,
		Example: "  ctl catalog add www/catalog.yaml www/release.img.zst --url release.img.zst --stable",
		Args:    cobra.ExactArgs(2),
	}
	cmd.Flags().StringVar(&url, "url", "",
		"where nodes fetch the release: a whole `URL`, or one relative to the catalog's")
	cmd.Flags().BoolVar(&stable, "stable", false, "make this release the stable one")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if url == "" {
			return usagef("--url is needed; for a release beside the catalog, give the file's name")
		}
		info, err := image.Inspect(cmd.Context(), args[1], nil)
		if err != nil {
			return err
		}
		entry := catalog.Image{
			Version: info.Version, URL: url, Checksum: info.Checksum, IndexChecksum: info.IndexChecksum, Board: info.Board,
		}
		if err := catalog.Add(args[0], entry, stable); err != nil {
			return err
		}
		return out.print(cmd, entry, func(w io.Writer) { fmt.Fprintf(w, "Added %s to %s\n", entry.Version, args[0]) })
	}
	return cmd
}
