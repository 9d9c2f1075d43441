package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/text"
)

func init() { register("image", newImageFlash) }

func newImageFlash() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "flash SOURCE DEST",
		Short: "Write a release from a file or URL to a device or file",
		Long: `Write a release's image to DEST and read it back, as a node does with its
inactive slot. What DEST held is lost, and nothing asks first.

A URL needs --pubkey, --index-checksum or --checksum. The last needs the whole
file, so on its own it fetches no less with --reuse.

With --patch, one --reuse must hold the old release's image. A patch that can't
be used is reported, and the flash goes on without it.`,
		Args: cobra.ExactArgs(2),
	}
	out := addOutputFlag(cmd)
	readTrusted := addTrustedKeysFlag(cmd)
	var o image.FlashOptions
	flags := cmd.Flags()
	flags.StringVar(&o.Checksum, "checksum", "", "the whole file's checksum, as `sha256:HEX`")
	flags.StringVar(&o.IndexChecksum, "index-checksum", "",
		"the index's checksum, as `sha256:HEX`; checked in place of --checksum")
	reuse := flags.StringArray("reuse", nil,
		"take chunks from this `path` where it has them; may be repeated, and DEST itself resumes")
	flags.StringVar(&o.Patch, "patch", "", "apply the patch from 'ctl image diff' in this `file` or at this URL")
	flags.StringVar((*string)(&o.Profile), "profile", string(image.Fast),
		"fast, or balanced or safe to leave room for others on the disk")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.Source, o.Dest = args[0], args[1]
		if err := errors.Join(o.Profile.Validate(), image.ValidateChecksum(o.Checksum),
			image.ValidateChecksum(o.IndexChecksum)); err != nil {
			return usagef("%w", err)
		}
		if flags.Changed("checksum") && o.Checksum == "" || flags.Changed("index-checksum") && o.IndexChecksum == "" {
			return usagef("a checksum can't be empty")
		}
		if o.Patch != "" && len(*reuse) == 0 {
			return usagef("--patch needs --reuse, with the image of the release that the patch was made from")
		}
		if o.Trusted, err = readTrusted(); err != nil {
			return err
		}
		for _, path := range *reuse {
			o.Reuse = append(o.Reuse, image.Extent{Path: path})
		}
		if len(o.Reuse) > 0 && o.NeedsWholeDownload() {
			cmd.PrintErrln("--checksum needs the whole file, so nothing is reused; give --index-checksum to fetch less")
		}
		debug.SetGCPercent(10) // The heap is mostly buffers without pointers, so a collection is cheap.
		bar := newProgressBar(cmd.ErrOrStderr(), "Flashing")
		o.Progress = bar.update
		result, err := image.Flash(cmd.Context(), o)
		bar.done()
		if errors.Is(err, image.ErrUnverifiable) {
			return fmt.Errorf("%w; give --checksum, --index-checksum or --pubkey", err)
		}
		switch {
		case errors.Is(err, context.Canceled) && result.Written > 0:
			return fmt.Errorf("%w; %s is half written, and --reuse %[2]s continues from there", err, o.Dest)
		case errors.Is(err, context.Canceled):
			return fmt.Errorf("%w; %s does not have the release", err, o.Dest)
		case err != nil:
			return err
		}
		return out.print(cmd, result, func(w io.Writer) {
			patched := ""
			if result.Patched > 0 {
				patched = fmt.Sprintf("%s patched, ", text.Bytes(result.Patched))
			}
			fmt.Fprintf(w, "Flashed %s to %s and read it back: %s fetched, %s reused, %s%s written\n",
				text.Bytes(result.Size), o.Dest,
				text.Bytes(result.Fetched), text.Bytes(result.Reused), patched, text.Bytes(result.Written))
		})
	}
	return cmd
}
