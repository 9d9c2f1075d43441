//go:build linux

// Package host is what every component of the agent is given: the machine's facts, the config in force, the console,
// the health registry and the task runner.
package host

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/node/actions"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/health"
)

// CallTimeout bounds one call to the API server or the container runtime, on a busy and slow machine.
const CallTimeout = time.Minute

// Host is the machine as one run of the agent sees it. It is safe for concurrent use.
type Host struct {
	Info
	Health  *health.Registry
	Tasks   *tasks.Runner
	Actions *actions.Log

	console io.Writer
	end     context.CancelFunc
	ended   func() error
	config  atomic.Pointer[config.Choice] // Only a ConfigLoader writes it.
}

// New returns a Host, and the context of the agent's run. That context ends with ctx, or at a call of Restart.
func New(ctx context.Context, info Info, console io.Writer) (*Host, context.Context) {
	h := &Host{Info: info, Health: new(health.Registry), console: console}
	ctx, h.end = context.WithCancel(ctx)
	h.ended = ctx.Err
	h.Tasks = tasks.New(ctx, h.Health)
	h.Actions = actions.Open(h.Path(paths.Journals+"/actions"), h.BootID, h.Uptime)
	return h, ctx
}

// Restart ends the agent, so that init starts a new one. Pods keep running.
func (h *Host) Restart(why string) {
	h.Say("The agent starts again, as %s; pods keep running", why)
	h.end()
}

// Act says and records what the node does to stay well, and why. It returns an error if the record isn't on the disk.
func (h *Host) Act(reason status.Reason, subject, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	h.Say("%s: %s", reason, message)
	err := h.Actions.Add(reason, subject, message)
	h.Tasks.Report("recording the node's actions", err)
	return err
}

// Stopping reports whether the agent's run has ended. From then on no component may start a program.
func (h *Host) Stopping() bool { return h.ended() != nil }

// SwitchSlots reboots the machine, after a change of the boot state.
func (h *Host) SwitchSlots() error {
	h.Say("Rebooting to change slots")
	return h.Reboot()
}

// Say writes a message to the console and the log.
func (h *Host) Say(format string, args ...any) {
	slog.Info(fmt.Sprintf(format, args...))
	h.SaySecret(format, args...)
}

// SaySecret writes a message to the console only, because logs are passed around.
func (h *Host) SaySecret(format string, args ...any) {
	var out strings.Builder
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintf(&out, "[%6.1fs] %s\n", h.Uptime().Seconds(), text.Printable(line))
	}
	fmt.Fprint(h.console, out.String())
}

// Detail is Say for a message that belongs to a step. It is indented to line up with the steps' names.
func (h *Host) Detail(format string, args ...any) { h.Say("      "+format, args...) }

// Config returns the config in force, or nil before it is loaded. The caller must not change it.
func (h *Host) Config() *v1alpha1.MonoKSConfig {
	if choice := h.config.Load(); choice != nil {
		return choice.Config
	}
	return nil
}

// Spec returns the settings of the config in force. They are all empty before it is loaded.
func (h *Host) Spec() v1alpha1.MonoKSConfigSpec {
	if inForce := h.Config(); inForce != nil {
		return inForce.Spec
	}
	return v1alpha1.MonoKSConfigSpec{}
}

// Waits reports whether the node waits to be adopted. It is false before the config is loaded, and after that it
// changes only with a new agent.
func (h *Host) Waits() bool { return h.Spec().WaitForConfig }

// IsWorker is false before the config is loaded.
func (h *Host) IsWorker() bool { return h.Spec().ClusterRole == v1alpha1.RoleWorker }
