package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"monok8s.io/monok8s/internal/testkit/released"
)

// everyCommand includes cmd, and hidden commands: one release runs those of another.
func everyCommand(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, everyCommand(child)...)
	}
	return all
}

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	var facts []string
	for _, cmd := range everyCommand(newRoot()) {
		fact := func(format string, args ...any) {
			facts = append(facts, cmd.CommandPath()+": "+fmt.Sprintf(format, args...))
		}
		if cmd.HasSubCommands() {
			continue
		}
		for count := range 4 {
			if cmd.ValidateArgs(make([]string, count)) == nil {
				fact("argument count %d", count)
			}
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			fact("--%s %s", f.Name, f.Value.Type())
			if f.Shorthand != "" {
				fact("-%s is --%s", f.Shorthand, f.Name)
			}
			if f.Annotations[cobra.BashCompOneRequiredFlag] == nil {
				fact("--%s is optional", f.Name)
			}
		})
		if plan, err := planRemote(append(strings.Fields(cmd.CommandPath())[1:], "FILE")); err == nil {
			fact("runs with --node, sends %d files and receives %d", len(plan.Reads), len(plan.Writes))
		}
	}
	released.Check(t, "testdata/released-commands.txt", facts)
}

func TestReleasedJSONFieldsRemain(t *testing.T) {
	source := loadSource(t)
	var output, kinds []string
	for _, cmd := range everyCommand(newRoot()) {
		if cmd.Flags().Lookup("output") != nil {
			for _, result := range source.printedBy(t, cmd) {
				output = append(output, jsonFields(cmd.CommandPath()+" -o json: ", result)...)
			}
		}
	}
	released.Check(t, "testdata/released-output.txt", output)

	for _, kind := range []string{"MonoKSConfig", "OSUpgrade", "OSUpgradeProgress"} {
		kinds = append(kinds, jsonFields(kind+": ", source.lookUp(t, "monok8s.io/monok8s/api/v1alpha1", kind))...)
	}
	released.Check(t, "testdata/released-kinds.txt", kinds)
}
