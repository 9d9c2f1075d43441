package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/internal/version"
)

func init() { register("image", newImageKeygen, newImagePack, newImageInspect) }

func newImageKeygen() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keygen NAME",
		Short: "Write NAME.key and NAME.pub, for signing releases",
		Long:  "Write NAME.key and NAME.pub in minisign's format. The private key has no password: keep it safe.",
		Args:  cobra.ExactArgs(1),
	}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key, err := image.GenerateKey()
		if err != nil {
			return err
		}
		if err := key.Save(args[0]); err != nil {
			return err
		}
		result := struct {
			ID             string `json:"id"`
			PublicKey      string `json:"publicKey"`
			PrivateKeyFile string `json:"privateKeyFile"`
			PublicKeyFile  string `json:"publicKeyFile"`
		}{key.Public().ID(), key.Public().String(), args[0] + ".key", args[0] + ".pub"}
		return out.print(cmd, result, func(w io.Writer) {
			fmt.Fprintf(w, "Wrote %s and %s (key %s)\n", result.PrivateKeyFile, result.PublicKeyFile, result.ID)
		})
	}
	return cmd
}

const quickUsage = "compress in a sixth of the time, for a file that is about 6% larger"

func newImagePack() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pack RAW --out FILE --version V",
		Short: "Make a release file of any block image",
		Args:  cobra.ExactArgs(1),
	}
	out := addOutputFlag(cmd)
	outPath := cmd.Flags().String("out", "", "the release `file` to write")
	versionText := cmd.Flags().String("version", "", "the release's `version`, such as v1.36.3-r1")
	keyPath := cmd.Flags().String("key", "", "sign with the private key in this `file`")
	quick := cmd.Flags().Bool("quick", false, quickUsage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *outPath == "" || *versionText == "" {
			return usagef("--out and --version are both needed")
		}
		v, err := version.Parse(*versionText)
		if err != nil {
			return usagef("--version: %w", err)
		}
		var key *image.PrivateKey
		var signers []image.PublicKey
		// An empty value, from a script's unset variable, must not give an unsigned release.
		if cmd.Flags().Changed("key") {
			if key, err = image.ReadPrivateKey(*keyPath); err != nil {
				return fmt.Errorf("--key: %w", err)
			}
			signers = append(signers, key.Public())
		}
		manifest := manifest.Manifest{Version: v, Formats: manifest.Formats{Release: image.Format}}
		if err := image.Pack(cmd.Context(), args[0], *outPath, manifest,
			image.PackOptions{Key: key, Quick: *quick}); err != nil {
			return err
		}
		return inspectRelease(cmd, out, *outPath, signers)
	}
	return cmd
}

func newImageInspect() *cobra.Command {
	cmd := &cobra.Command{Use: "inspect FILE", Short: "Verify a release, and print its manifest", Args: cobra.ExactArgs(1)}
	out := addOutputFlag(cmd)
	readTrusted := addTrustedKeysFlag(cmd)
	onlySBOM := cmd.Flags().Bool("sbom", false, "print the release's packages and Go modules instead, as CycloneDX JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trusted, err := readTrusted()
		if err != nil {
			return err
		}
		if *onlySBOM {
			return printSBOM(cmd, args[0], trusted)
		}
		return inspectRelease(cmd, out, args[0], trusted)
	}
	return cmd
}

// addTrustedKeysFlag adds --pubkey, and returns a function that reads the keys it names.
func addTrustedKeysFlag(cmd *cobra.Command) func() ([]image.PublicKey, error) {
	files := cmd.Flags().StringArray("pubkey", nil,
		"require a signature by the public key in this `file`; repeat to trust several")
	return func() ([]image.PublicKey, error) {
		var keys []image.PublicKey
		for _, file := range *files {
			key, err := image.ReadPublicKey(file)
			if err != nil {
				return nil, fmt.Errorf("--pubkey: %w", err)
			}
			keys = append(keys, key)
		}
		return keys, nil
	}
}

func inspectRelease(cmd *cobra.Command, out *output, path string, trusted []image.PublicKey) error {
	info, data, err := image.InspectWithSBOM(cmd.Context(), path, trusted)
	if err != nil {
		return err
	}
	return out.print(cmd, info, func(w io.Writer) { writeReleaseInfo(w, info, sbomSummary(data)) })
}

func writeReleaseInfo(w io.Writer, info image.Info, sbom string) {
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(w, "%-16s%s\n", name+":", value)
		}
	}
	row("Version", info.Version.String())
	row("Board", info.Board)
	row("Architecture", info.Arch)
	row("Base", info.Base)
	row("Runtime", info.Runtime)
	if info.Kubernetes != nil {
		row("Kubernetes", info.Kubernetes.Version.String())
		for _, reference := range info.Kubernetes.Images.All() {
			row("Image", reference)
		}
	}
	row("SBOM", sbom)
	row("Built", info.BuildTime)
	row("Revision", info.Revision)
	if f := info.Formats; f.Disk != 0 {
		row("Formats", fmt.Sprintf("release %d, disk %d, boot state %d, journal %d", f.Release,
			f.Disk, f.BootState, f.Journal))
	}
	if info.Verity != nil {
		row("Verity root", info.Verity.RootHash)
	}
	row("Size", fmt.Sprintf("%s, packed to %s", text.Bytes(info.Size), text.Bytes(info.FileSize)))
	row("Chunks", fmt.Sprint(info.Chunks))
	row("Checksum", info.Checksum)
	row("Index checksum", info.IndexChecksum)
	switch {
	case info.Trusted:
		row("Signature", "good, by key "+info.Signer)
	case info.Signer != "":
		row("Signature", "not checked; it names key "+info.Signer+" (check it with --pubkey)")
	default:
		row("Signature", "none")
	}
}
