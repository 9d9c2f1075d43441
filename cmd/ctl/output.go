package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"
)

// output is the -o flag of a command that prints a result.
type output struct{ json bool }

func addOutputFlag(cmd *cobra.Command) *output {
	o := new(output)
	cmd.Flags().VarP(o, "output", "o", "text or json")
	return o
}

func (o *output) Type() string { return "format" }

func (o *output) String() string {
	if o.json {
		return "json"
	}
	return "text"
}

func (o *output) Set(format string) error {
	if format != "json" && format != "text" {
		return errors.New("use text or json")
	}
	o.json = format == "json"
	return nil
}

// print writes result as JSON if that was asked for, and otherwise calls text.
func (o *output) print(cmd *cobra.Command, result any, text func(w io.Writer)) error {
	if !o.json {
		text(cmd.OutOrStdout())
		return nil
	}
	return writeJSON(cmd.OutOrStdout(), result)
}

func writeJSON(w io.Writer, result any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

func warn(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", warning)
	}
}
