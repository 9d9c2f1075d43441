package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/internal/text"
)

// printSBOM prints a release's SBOM as it is stored, once all of the release is verified.
func printSBOM(cmd *cobra.Command, path string, trusted []image.PublicKey) error {
	_, data, err := image.InspectWithSBOM(cmd.Context(), path, trusted)
	if err != nil {
		return err
	}
	if data == nil {
		return fmt.Errorf("%s has no SBOM: it comes from an older ctl, or from 'ctl image pack'", image.Redact(path))
	}
	if _, err := sbom.Parse(data); err != nil {
		return fmt.Errorf("%s: %w", image.Redact(path), err)
	}
	_, err = cmd.OutOrStdout().Write(data)
	return err
}

// sbomSummary describes a release's SBOM in one line. data is nil if there is none.
func sbomSummary(data []byte) string {
	if data == nil {
		return "none"
	}
	document, err := sbom.Parse(data)
	if err != nil {
		return text.Printable(err.Error())
	}
	if unlisted := document.Unlisted(); unlisted != nil {
		return document.Summary() + "; incomplete for " + text.Printable(strings.Join(unlisted, ", "))
	}
	return document.Summary()
}
