//go:build linux

package console

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKeysBecomeLines(t *testing.T) {
	for keys, want := range map[string][]string{
		"status\r":                                   {"status"},
		"\x7fstaté\x7fus\n":                          {"status"},
		"junk\x15logs a b  \x17c\r":                  {"logs a c"},
		"lgs\x1b[D\x1b[Do\x05 -f\r":                  {"logs -f"},
		"xnet\x01\x1b[3~\x1b[C\x1b[C\x1b[C\x1b[C!\r": {"net!"},
		"junk\x03ok\r":                               {"", "ok"},
		"a\rb\r\x1b[A\x1bOA\r":                       {"a", "b", "a"},
		"a\r\x1b[A\x1b[A\x1b[Bb\r":                   {"a", "b"},
		"a\x1b[24;80R\x1b[3~\x1bb\r":                 {"ab"},
		"\xff\x00\x04\x13\xc3a\x1b\r":                {"a"},
		strings.Repeat("x", maxLine+1) + "\rok\r":    {"", "ok"},
	} {
		var e editor
		var got []string
		for _, key := range []byte(keys) {
			if _, line, done := e.press(key); done {
				got = append(got, line)
			}
		}
		assert.Equal(t, want, got, "%.40q", keys)
	}
}

func TestWhatALineAsksFor(t *testing.T) {
	for line, want := range map[string]action{
		"  ":                          {},
		"ctl":                         {args: []string{"help"}},
		" ctl  logs -f ":              {args: []string{"logs", "-f"}},
		`x 'a "b' "c\"\d" e\ f '' $g`: {args: []string{"x", `a "b`, `c"\d`, "e f", "", "$g"}},
		"shell":                       {shell: true},
		`shell echo "it's  $x" | wc`:  {shell: true, script: `echo "it's  $x" | wc`},
		"shellfish":                   {args: []string{"shellfish"}},
	} {
		got, err := parse(line)
		assert.NoError(t, err, line)
		assert.Equal(t, want, got, line)
	}
	for _, line := range []string{`logs "a`, `logs \`, "agent", "ctl console", "exit"} {
		_, err := parse(line)
		assert.Error(t, err, line)
	}
}

func TestTabCompletesWhatIsCertainAndListsTheRest(t *testing.T) {
	choices := map[string][]string{"": {"config", "config", "reboot", "reset", "status"}, "config": {"apply", "get"}}
	for keys, want := range map[string]string{
		"st\t": "status ", "ctl c\ta\t": "ctl config apply ", "r\t": "re", "x\t": "x",
		"shell a\tb": "shell a b", "he\t": "help ",
		"re\t": "re\nreboot reset\n" + prompt + "re",
	} {
		e, screen := editor{choices: func(words []string) []string { return choices[strings.Join(words, " ")] }}, ""
		for _, key := range []byte(keys) {
			echo, _, _ := e.press(key)
			screen += echo
		}
		assert.Equal(t, want, screen, "%q", keys)
	}
}
