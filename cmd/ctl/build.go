package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/rootfs"
	"monok8s.io/monok8s/rootfs/payload"
)

func init() { register("image", newImageBuild) }

// flagsWithFrom are the flags that apply to a build from a release. The others describe the OS.
var flagsWithFrom = []string{
	"from", "version", "manifests", "helm-values", "helm-name", "helm-namespace", "images", "require-images",
	"overlay", "key", "quick", "out", "output",
}

func checkFlagsWithFrom(flags *pflag.FlagSet) error {
	var refused []string
	flags.Visit(func(f *pflag.Flag) {
		if !slices.Contains(flagsWithFrom, f.Name) {
			refused = append(refused, "--"+f.Name)
		}
	})
	switch {
	case flags.Lookup("from").Value.String() == "":
		return usagef("--from is empty; it takes a release file")
	case len(refused) > 0:
		return usagef("--from keeps the release's OS, board and Kubernetes, so it can't be used with %s",
			strings.Join(refused, ", "))
	case flags.Lookup("version").Value.String() == "":
		return usagef("--from needs --version, with another revision than that release has")
	}
	return nil
}

func newImageBuild() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build",
		Short: "Build a release from a checkout or from another release, and print its path",
		Example: "  ctl image build --version v1.36.3-r1 --overlay my-files --key release.key\n" +
			"  ctl image build --from base.img.zst --version v1.36.3-r2 --manifests deploy/ --images app.tar",
		Args: cobra.NoArgs,
	}
	var o rootfs.Options
	flags := cmd.Flags()
	flags.StringVar(&o.Board, "board", board.QEMU, "the machine: "+strings.Join(board.Names(), ", "))
	flags.StringVar(&o.Kube, "kube", payload.DefaultMinor,
		"the Kubernetes minor ("+strings.Join(payload.Minors(), ", ")+"), or none for the OS alone")
	release := flags.String("version", "", "the release's version (default: that of its Kubernetes, with -dev)")
	flags.StringVar(&o.Overlay, "overlay", "", "a folder of files to lay over the root file system")
	flags.StringVar(&o.Base, "base", "", "debian or alpine (default: debian, or what --rootfs says it is)")
	flags.StringVar(&o.Mirror, "mirror", "", "the base's package repository: a URL, or for Alpine also a folder")
	flags.StringVar(&o.RepoKeys, "repo-keys", "", "a folder of the public keys that sign the Alpine repository")
	flags.StringVar(&o.Rootfs, "rootfs", "", "a root file system as a tar, in place of the base's packages")
	flags.StringArrayVar(&o.Tools, "tools", nil,
		"a tar or folder of programs and libraries that the base lacks (repeatable)")
	flags.StringVar(&o.Kernel, "kernel", "", "a kernel, in place of the base's")
	flags.StringVar(&o.KernelConfig, "kernel-config", "",
		"the kernel's config (default: the base's, or the one inside the kernel)")
	flags.StringVar(&o.Modules, "modules", "", "a folder or tar of the kernel's modules")
	flags.StringVar(&o.DTB, "dtb", "", "the board's device tree (default: the base's)")
	flags.StringVar(&o.Runtime, "runtime", "", "crio or containerd (default: crio, if the base has it)")
	flags.StringVar(&o.Manifests, "manifests", "",
		"a folder of Kubernetes objects for the node to apply, a kustomization, or a Helm chart (folder or .tgz)")
	addHelmFlags(cmd, &o.Helm)
	flags.StringArrayVar(&o.Images, "images", nil, "a tar of container images to build in (repeatable)")
	flags.BoolVar(&o.RequireImages, "require-images", false, "fail if the manifests use an image that the release lacks")
	from := flags.String("from", "",
		"a release `file` to build from, without a checkout; all of your manifests and images in it are replaced")
	key := flags.String("key", "", "sign with this key from 'ctl image keygen'")
	flags.BoolVar(&o.Quick, "quick", false, quickUsage)
	flags.StringVar(&o.Source, "source", ".", "the checkout of monok8s")
	flags.StringVar(&o.Out, "out", "out/", "the release file, or a folder for it")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if flags.Changed("from") {
			if err := checkFlagsWithFrom(flags); err != nil {
				return err
			}
		}
		switch o.Kube {
		case "":
			return usagef("--kube takes a minor, such as %s, or none", payload.DefaultMinor)
		case "none":
			o.Kube = ""
		}
		if *release != "" {
			if o.Version, err = version.Parse(*release); err != nil {
				return usagef("--version: %w", err)
			}
		}
		if *key != "" {
			if o.Key, err = image.ReadPrivateKey(*key); err != nil {
				return err
			}
		} else if flags.Changed("key") {
			cmd.PrintErrln("warning: --key is empty, so the release is not signed")
		}
		o.Log = cmd.ErrOrStderr()
		var result rootfs.Result
		if *from != "" {
			result, err = rootfs.BuildFrom(cmd.Context(), *from, o)
		} else {
			result, err = rootfs.Build(cmd.Context(), o)
		}
		if err != nil {
			return err
		}
		return out.print(cmd, result, func(w io.Writer) { fmt.Fprintln(w, result.File) })
	}
	return cmd
}
