package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/text"
)

// The screen leaves the last of 80 columns free, because some terminals wrap as soon as it is filled.
const columns, labelWidth = 79, 10

// WriteScreen writes a summary in a single write. It fits an 80 by 24 terminal, with room for a prompt.
func (r Report) WriteScreen(w io.Writer) {
	var out strings.Builder
	add := func(label string, rows int, parts ...string) {
		text := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
		for _, row := range Wrap(text, columns-labelWidth, rows) {
			fmt.Fprintf(&out, "%-*s%s\n", labelWidth, label, row)
			label = ""
		}
	}
	network := r.Network
	add("Node", 1, cmp.Or(r.Node, network.Hostname, "no name yet"), string(r.Phase))
	add("Release", 1, r.Version, r.Board)
	add("Address", 2, cmp.Or(surround("", network.Address, " on "+network.Iface), "none"),
		network.IPv6Address, surround("gateway ", network.Gateway, ""))
	add("Slots", 1, r.slot("A", r.SlotA), r.slot("B", r.SlotB))
	add("Steps", 3, r.progress())
	add("Services", 2, r.serviceStates()...)
	add("Upgrade", 3, r.Upgrade)
	add("Stick", 1, r.Stick)
	if r.Adoption != nil {
		add("Config", 1, "waits for: "+r.Adoption.Command())
	} else {
		add("Config", 1, r.configTrial())
	}
	if len(r.Problems) == 0 {
		add("Problem", 1, "none")
	} else {
		add("Problem", 5, r.Problems[0])
		if len(r.Problems) > 1 {
			add("", 1, fmt.Sprintf("and %d more", len(r.Problems)-1))
		}
	}
	fmt.Fprint(w, out.String()+"More: status, doctor, net, logs, help\n")
}

// surround returns text between before and after, or "" if text is empty.
func surround(before, text, after string) string {
	if text == "" {
		return ""
	}
	return before + text + after
}

func (r Report) slot(name, version string) string {
	text := name + " " + cmp.Or(version, "empty")
	switch {
	case r.Slot == "":
		return ""
	case r.Slot == name && r.Trial:
		return text + " (on trial)"
	case r.Slot == name:
		return text + " (running)"
	}
	return text
}

func (r Report) progress() string {
	pending := slices.DeleteFunc(slices.Clone(r.Steps), func(s Step) bool { return s.State == Done })
	text := fmt.Sprintf("%d of %d done", len(r.Steps)-len(pending), len(r.Steps))
	switch {
	case len(r.Steps) == 0:
		return ""
	case len(pending) == 0:
		return text
	case pending[0].State == Running: // A running step's Error may say what it is waiting for.
		return text + "; now " + pending[0].Name + surround(": ", pending[0].Error, "")
	}
	return text + "; now " + pending[0].Name
}

func (r Report) serviceStates() (states []string) {
	for _, s := range r.Services {
		if !s.Failing() {
			states = append(states, s.Name+" up")
		} else {
			states = append(states, s.Name+" DOWN")
		}
	}
	return states
}

func (r Report) configTrial() string {
	if r.TryLeft <= 0 {
		return ""
	}
	return fmt.Sprintf("undone in %s, unless you run: ctl config confirm", r.TryLeft.Round(time.Second))
}

// Wrap breaks text into at most maxRows printable rows, between words if possible. It truncates what doesn't fit.
func Wrap(s string, width, maxRows int) (rows []string) {
	rest := []rune(oneLine.Replace(text.Printable(strings.TrimSpace(s))))
	for len(rest) > width {
		if len(rows) == maxRows-1 {
			return append(rows, string(rest[:width-3])+"...")
		}
		end := width
		for end > 0 && rest[end] != ' ' {
			end--
		}
		if end == 0 {
			rows, rest = append(rows, string(rest[:width])), rest[width:]
		} else {
			rows, rest = append(rows, string(rest[:end])), rest[end+1:]
		}
	}
	if len(rest) > 0 {
		rows = append(rows, string(rest))
	}
	return rows
}
