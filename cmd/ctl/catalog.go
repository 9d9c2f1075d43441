package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/catalog"
)

func init() {
	register("catalog", newCatalogAdd, newCatalogPromote, newCatalogBlock, newCatalogSign)
}

// catalogFlags are those of every command that changes a catalog.
type catalogFlags struct {
	*output
	key      string
	validFor time.Duration
}

func addCatalogFlags(cmd *cobra.Command) *catalogFlags {
	f := &catalogFlags{output: addOutputFlag(cmd)}
	cmd.Flags().StringVar(&f.key, "key", "", "sign the catalog with this key from 'ctl image keygen'")
	cmd.Flags().DurationVar(&f.validFor, "valid-for", catalog.DefaultValidity,
		"how long the signature is fresh; after that, clusters report the catalog as stale")
	return f
}

// change changes a catalog, and returns the result.
func (f *catalogFlags) change(
	cmd *cobra.Command, path string, do func(catalog.File) error,
) (_ catalog.Catalog, err error) {
	file := catalog.File{Path: path, ValidFor: f.validFor}
	switch {
	case f.validFor <= 0:
		err = usagef("--valid-for must be above zero")
	case f.key != "":
		file.Key, err = image.ReadPrivateKey(f.key)
	case cmd.Flags().Changed("valid-for"):
		err = usagef("--valid-for needs --key")
	}
	if err != nil {
		return catalog.Catalog{}, err
	}
	before, _ := catalog.ReadFile(path) // The change reports a file that it can't read.
	if err := do(file); err != nil {
		return catalog.Catalog{}, err
	}
	if before.Signature != nil && file.Key == nil {
		cmd.PrintErrln("warning: the catalog is no longer signed, so clusters with trusted keys won't follow it; " +
			"run ctl catalog sign")
	}
	return catalog.ReadFile(path)
}

// addition is the result of catalog add.
type addition struct {
	catalog.Image
	Patches []image.PatchInfo `json:"patches,omitempty"`
}

func newCatalogAdd() *cobra.Command {
	var url string
	var stable bool
	cmd := &cobra.Command{
		Use:   "add CATALOG FILE --url URL",
		Short: "List a release in a catalog, with both its checksums",
		Long: `Verify a release file and list it in a catalog, which is made if missing.
An entry of the same version and board is updated.

--patch-from writes a patch beside FILE. Publish it in the same folder as the
release, under the same name: nodes that run the old release look for it there.`,
		Example: "  ctl catalog add www/catalog.yaml www/release.img.zst --url release.img.zst --stable",
		Args:    cobra.ExactArgs(2),
	}
	cmd.Flags().StringVar(&url, "url", "",
		"where nodes fetch the release: a whole `URL`, or one relative to the catalog's")
	cmd.Flags().BoolVar(&stable, "stable", false, "make this release the stable one")
	bases := cmd.Flags().StringArray("patch-from", nil,
		"also write a patch for the nodes that run the release in this `file`; may be repeated")
	flags := addCatalogFlags(cmd)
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
		result := addition{Image: entry}
		// The patches come first, so that no node learns of the release before they exist.
		for _, base := range *bases {
			patch, err := diffBeside(cmd.Context(), base, args[1], url)
			if err != nil {
				return fmt.Errorf("--patch-from: %w", err)
			}
			result.Patches = append(result.Patches, patch)
		}
		if _, err := flags.change(cmd, args[0], func(f catalog.File) error { return f.Add(entry, stable) }); err != nil {
			return err
		}
		return flags.print(cmd, result, func(w io.Writer) {
			for _, patch := range result.Patches {
				writePatchInfo(w, patch)
			}
			fmt.Fprintf(w, "Added %s to %s\n", entry.Version, args[0])
		})
	}
	return cmd
}

// promotion is the result of catalog promote.
type promotion struct {
	Channel string `json:"channel"`
	catalog.Offer
}

func newCatalogPromote() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote CATALOG VERSION --channel CHANNEL",
		Short: "Offer a listed version to the clusters that follow a channel",
		Long: `Offer exactly this version to a share of the clusters that follow a channel.
The same clusters come first for every version, and raising the share only adds to them.`,
		Example: "  ctl catalog promote www/catalog.yaml v1.36.3-r2 --channel stable --percent 10 --key site.key",
		Args:    cobra.ExactArgs(2),
	}
	var p promotion
	cmd.Flags().StringVar(&p.Channel, "channel", "", "the channel's `name`, such as stable or beta")
	cmd.Flags().IntVar(&p.Percent, "percent", 100, "the share of clusters, from 0 to 100")
	flags := addCatalogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if p.Channel == "" {
			return usagef("--channel is needed, such as stable")
		} else if err := catalog.CheckChannel(p.Channel); err != nil {
			return usagef("--channel: %w", err)
		} else if p.Percent < 0 || p.Percent > 100 {
			return usagef("--percent takes a number from 0 to 100")
		}
		if p.Version, err = version.Parse(args[1]); err != nil {
			return usagef("%w", err)
		}
		promote := func(f catalog.File) error { return f.Promote(p.Channel, p.Offer) }
		if _, err := flags.change(cmd, args[0], promote); err != nil {
			return err
		}
		return flags.print(cmd, p, func(w io.Writer) {
			fmt.Fprintf(w, "%s offers %s to %d%% of clusters\n", p.Channel, p.Version, p.Percent)
		})
	}
	return cmd
}

// blocking is the result of catalog block.
type blocking struct {
	Blocked version.Version `json:"blocked"`
	Stable  version.Version `json:"stable,omitzero"`
}

func newCatalogBlock() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "block CATALOG VERSION",
		Short: "Withdraw a version from the clusters that have not begun with it",
		Long: `Withdraw exactly this version, on every board. Each channel goes back to its earlier offer.
A cluster that has the version keeps it, and a rollout that is under way finishes.`,
		Example: "  ctl catalog block www/catalog.yaml v1.36.3-r2 --key site.key",
		Args:    cobra.ExactArgs(2),
	}
	flags := addCatalogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		v, err := version.Parse(args[1])
		if err != nil {
			return usagef("%w", err)
		}
		after, err := flags.change(cmd, args[0], func(f catalog.File) error { return f.Block(v) })
		if err != nil {
			return err
		}
		stable, err := after.Resolve(catalog.Stable, "")
		if err != nil && after.Stable != "" {
			cmd.PrintErrln("warning: stable now offers nothing; promote another version to it")
		}
		return flags.print(cmd, blocking{v, stable}, func(w io.Writer) { fmt.Fprintf(w, "Blocked %s in %s\n", v, args[0]) })
	}
	return cmd
}

// signing is the result of catalog sign.
type signing struct {
	Serial  int64     `json:"serial"`
	Expires time.Time `json:"expires"`
}

func newCatalogSign() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "sign CATALOG --key KEY",
		Short:   "Sign a catalog, after an edit by hand or before it goes stale",
		Example: "  ctl catalog sign www/catalog.yaml --key site.key",
		Args:    cobra.ExactArgs(1),
	}
	flags := addCatalogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.key == "" {
			return usagef("--key is needed; ctl image keygen makes one")
		}
		after, err := flags.change(cmd, args[0], catalog.File.Sign)
		if err != nil {
			return err
		}
		return flags.print(cmd, signing{after.Serial, after.Expires}, func(w io.Writer) {
			fmt.Fprintf(w, "Signed %s. It goes stale on %s\n", args[0], after.Expires.Format(time.DateOnly))
		})
	}
	return cmd
}
