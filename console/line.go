//go:build linux

package console

import (
	"errors"
	"strings"
)

// action is what a line asks for.
type action struct {
	// shell is set for the shell, and script is then its -c argument, if any.
	shell  bool
	script string
	// args are the arguments for ctl. Without args and without shell, there is nothing to do.
	args []string
}

func parse(line string) (action, error) {
	line = strings.TrimSpace(line)
	if first, rest, _ := strings.Cut(line, " "); first == "shell" {
		return action{shell: true, script: strings.TrimSpace(rest)}, nil
	}
	args, err := split(line)
	if err != nil || len(args) == 0 {
		return action{}, err
	}
	if args[0] == "ctl" {
		args = args[1:]
	}
	if len(args) == 0 {
		args = []string{"help"}
	}
	switch args[0] {
	case "agent", "console":
		return action{}, errors.New("init runs the " + args[0] + " already; try status")
	case "exit", "quit", "logout":
		return action{}, errors.New("the console has no login to leave; try help")
	}
	return action{args: args}, nil
}

// split splits a line into words, with quotes and backslashes as in sh. It expands nothing.
func split(line string) ([]string, error) {
	var (
		words           []string
		word            strings.Builder
		quote           rune
		inWord, escaped bool
	)
	for _, r := range line {
		switch {
		case escaped:
			if quote == '"' && r != '"' && r != '\\' {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			escaped, inWord = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote, inWord = r, true
		case quote == 0 && r == ' ':
			if inWord {
				words, inWord = append(words, word.String()), false
				word.Reset()
			}
		default:
			word.WriteRune(r)
			inWord = true
		}
	}
	if quote != 0 || escaped {
		return nil, errors.New("the line ends within a quote or after a backslash")
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, nil
}
