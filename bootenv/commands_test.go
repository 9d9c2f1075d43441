package bootenv_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
)

// lacks describes the outcome of a trial of B, with A committed, on a U-Boot without some commands.
var lacks = []struct {
	commands []string
	boots    bootenv.Slot
	note     bootenv.Note
}{
	{[]string{"echo", "part", "mw.b", "sleep", "reset", "virtio dev", "source"}, b, ""},
	{[]string{"ext4load"}, b, ""},
	{[]string{"ext4load", "load"}, b, ""},
	{[]string{"setexpr"}, a, bootenv.NoSetexpr},
	{[]string{"env import"}, a, bootenv.NoEnvImport},
	{[]string{"env export"}, a, bootenv.NoEnvImport},
	{[]string{"virtio read"}, a, bootenv.NoBlockRead},
	{[]string{"virtio write"}, a, bootenv.Unwritable},
	{[]string{"run"}, a, bootenv.NoRunOrTest},
	{[]string{"test", "ext4load"}, a, bootenv.NoRunOrTest},
}

func TestScriptBootsWithoutEachCommand(t *testing.T) {
	t.Parallel()
	text, err := bootenv.ScriptText(qemuBoard(t))
	require.NoError(t, err)
	var scripts []disk.File
	for i, c := range lacks {
		lesser := text
		for _, command := range c.commands {
			call := regexp.MustCompile(`(?m)(^|[ '])` + regexp.QuoteMeta(command) + `( |$)`)
			require.Regexp(t, call, lesser)
			lesser = call.ReplaceAllString(lesser, "${1}missing${2}")
		}
		scripts = append(scripts, disk.File{Name: fmt.Sprint(i, ".scr"), Data: bootenv.ScriptImage(lesser)})
	}
	m := newMachine(t, "", scripts...)
	m.flash(t, a, whole)
	m.flash(t, b, whole)
	for i, c := range lacks {
		t.Run(strings.Join(c.commands, ","), func(t *testing.T) {
			m.setCopies(t, twice(t, onA.Arm(b)))
			line := m.boot(t, scripts[i].Name)
			assert.Subset(t, strings.Fields(line), []string{"console=ttyAMA0", "gpt", "panic=5", "monok8s.slot=" + string(c.boots)})
			assert.Equal(t, !slices.Contains(c.commands, "part"), strings.Contains(line, "monok8s.disk="))
			if c.note == "" {
				assert.Empty(t, bootenv.Notes(line))
				return
			}
			assert.Equal(t, []bootenv.Note{c.note}, bootenv.Notes(line))
			assert.Equal(t, c.note != bootenv.Unwritable, c.note.UpgradesOff())
			assert.Equal(t, c.note.UpgradesOff(), strings.HasPrefix(c.note.Explain(), "upgrades are off: "))
			assert.Equal(t, twice(t, onA.Arm(b)), m.copies(t))
		})
	}
}

func TestScriptUsesNoCommandThatIsNotAccountedFor(t *testing.T) {
	text, err := bootenv.ScriptText(qemuBoard(t))
	require.NoError(t, err)
	known := []string{"setenv", "booti", "for", "fi", "done"}
	for _, c := range lacks {
		known = append(known, c.commands...)
	}
	start := regexp.MustCompile(`(?m)(?:^|; |&& |')\s*(?:(?:if|elif|then|else|do)\s+)*((?:env |virtio )?[^\s;']+)`)
	for _, match := range start.FindAllStringSubmatch(text, -1) {
		// A variable stands for one of the loaders.
		if command := match[1]; command[0] != '$' {
			assert.Contains(t, known, command)
		}
	}
}
