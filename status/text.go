package status

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"monok8s.io/monok8s/internal/text"
)

// WriteText writes the report for a person. It makes one write, so that lines
// from the console's other writers can't interrupt it. Problems come last, so that
// they stay on the screen.
func (r Report) WriteText(w io.Writer) {
	var out strings.Builder
	WriteTable(&out, r.summary())
	if len(r.Steps) > 0 {
		out.WriteString("\n")
		WriteTable(&out, r.stepRows())
	}
	if len(r.Services) > 0 {
		out.WriteString("\n")
		WriteTable(&out, r.serviceRows())
	}
	if len(r.Actions) > 0 {
		out.WriteString("\n")
		WriteTable(&out, r.actionRows())
	}
	if len(r.Problems) > 0 {
		out.WriteString("\nProblems:\n")
		for _, problem := range r.Problems {
			fmt.Fprintf(&out, "  - %s\n", strings.ReplaceAll(text.Printable(strings.TrimSpace(problem)), "\n", "\n    "))
		}
	}
	fmt.Fprint(w, out.String())
}

func (r Report) summary() (rows [][]string) {
	add := func(label, value string) {
		if value != "" {
			rows = append(rows, []string{label + ":", value})
		}
	}
	add("Node", r.Node)
	add("Phase", string(r.Phase))
	add("Version", r.Version)
	add("Kubernetes", r.Kubernetes)
	add("Board", r.Board)
	if r.Trial {
		add("Slot", r.Slot+" (on trial)")
	} else {
		add("Slot", r.Slot)
	}
	if r.Slot != "" {
		add("Slot A", cmp.Or(r.SlotA, "empty"))
		add("Slot B", cmp.Or(r.SlotB, "empty"))
	}
	add("Watchdog", r.Watchdog)
	add("Hostname", r.Network.Hostname)
	if r.Network.Address != "" {
		source := "" // Under another init, the agent can't tell whether the address is static.
		if r.Network.DHCP {
			source = " (DHCP)"
		} else if r.Slot != "" {
			source = " (static)"
		}
		add("Address", fmt.Sprintf("%s on %s%s", r.Network.Address, r.Network.Iface, source))
	}
	add("IPv6", r.Network.IPv6Address)
	add("Gateway", r.Network.Gateway)
	add("DNS", strings.Join(r.Network.Nameservers, ", "))
	add("NTP", strings.Join(r.Network.TimeServers, ", "))
	add("Add-ons", r.addonList())
	if r.Backup != nil {
		add("Backup", r.Backup.Describe(time.Now()))
	}
	add("Upgrade", r.Upgrade)
	add("USB stick", r.Stick)
	add("Config", r.configTrial())
	if r.Adoption != nil {
		add("Adoption", r.Adoption.State())
		add("Run", r.Adoption.Command())
	}
	return rows
}

func (r Report) addonList() string {
	var on []string
	for _, addon := range r.Addons {
		if addon.On {
			on = append(on, strings.TrimSuffix(addon.Name+" ("+addon.Note+")", " ()"))
		}
	}
	if r.Addons != nil && on == nil {
		return "all off"
	}
	return strings.Join(on, ", ")
}

func (r Report) stepRows() [][]string {
	rows := [][]string{{"STEP", "STATE", "TIME", "DETAIL"}}
	for _, step := range r.Steps {
		took, detail := "", step.Error
		if step.State != Waiting {
			took = fmt.Sprintf("%.1fs", float64(step.Took)/float64(time.Second))
		}
		if step.Attempts > 1 {
			detail = strings.TrimSuffix(fmt.Sprintf("attempt %d: %s", step.Attempts, detail), ": ")
		}
		rows = append(rows, []string{step.Name, string(step.State), took, detail})
	}
	return rows
}

func (r Report) serviceRows() [][]string {
	rows := [][]string{{"SERVICE", "STATE", "PID", "RESTARTS", "LAST EXIT"}}
	for _, service := range r.Services {
		state, pid := "Down", ""
		if service.Running {
			state, pid = "Running", strconv.Itoa(service.PID)
		}
		rows = append(rows, []string{service.Name, state, pid, strconv.Itoa(service.Restarts), service.LastExit})
	}
	return rows
}

// actionRows has only the last few, so that they don't push the rest off a screen. JSON has all.
func (r Report) actionRows() [][]string {
	rows := [][]string{{"TIME", "ACTION", "WHY"}}
	for _, action := range r.Actions[max(0, len(r.Actions)-5):] {
		rows = append(rows, []string{action.Time.UTC().Format(time.RFC3339), string(action.Reason), action.Message})
	}
	return rows
}

var oneLine = strings.NewReplacer("\n", "; ", "\t", " ")

// WriteTable writes rows in aligned columns. It makes each cell one printable line.
func WriteTable(out io.Writer, rows [][]string) {
	var padded strings.Builder
	table := tabwriter.NewWriter(&padded, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = oneLine.Replace(text.Printable(cell))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // Writing to a strings.Builder can't fail.
	for line := range strings.Lines(padded.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
}
