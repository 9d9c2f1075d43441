package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"path/filepath"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/text"
)

func init() { register("image", newImageDiff) }

func newImageDiff() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW [--out PATCH]",
		Short: "Make a patch between two release files",
		Long: `Make a patch with which a node that runs OLD gets NEW in far fewer bytes.
Without --out, it is written beside NEW, under the name that nodes look for.
A patch needs no signature: all that it gives is checked against NEW's index.`,
		Example: "  ctl image diff www/r1.img.zst www/r2.img.zst",
		Args:    cobra.ExactArgs(2),
	}
	out := addOutputFlag(cmd)
	outPath := cmd.Flags().String("out", "", "the patch `file` to write")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var patch image.PatchInfo
		if cmd.Flags().Changed("out") && *outPath == "" {
			return usagef("--out can't be empty")
		} else if *outPath == "" {
			patch, err = diffBeside(cmd.Context(), args[0], args[1], "")
		} else {
			patch, err = image.Diff(cmd.Context(), args[0], args[1], *outPath)
		}
		if err != nil {
			return err
		}
		return out.print(cmd, patch, func(w io.Writer) { writePatchInfo(w, patch) })
	}
	return cmd
}

// diffBeside writes a patch into the folder of a release file, and names it after the release's URL, if there is one.
func diffBeside(ctx context.Context, base, release, releaseURL string) (image.PatchInfo, error) {
	m, err := image.Peek(ctx, base)
	if m == nil {
		return image.PatchInfo{}, cmp.Or(err, errors.New(image.Redact(base)+": not a release but plain zstd"))
	}
	name := release
	if u, err := url.Parse(releaseURL); err == nil && u.Path != "" {
		name = filepath.Join(filepath.Dir(release), path.Base(u.Path))
	}
	return image.Diff(ctx, base, release, name+image.PatchSuffix(*m))
}

func writePatchInfo(w io.Writer, patch image.PatchInfo) {
	fmt.Fprintf(w, "Wrote %s, a patch of %s from %s to %s\n", patch.File, text.Bytes(patch.Size), patch.From, patch.To)
	for _, layer := range patch.Opaque {
		fmt.Fprintf(w, "The %s of gzip data at byte %d could not be patched unpacked, as Go's gzip didn't make them\n",
			text.Bytes(layer.Size), layer.Offset)
	}
}
