//go:build linux

package pid1

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/supervise"
	"monok8s.io/monok8s/upgrade"
)

// agentWatch kills an agent that has hung, so that init starts another. That one records why, and decides on a reboot.
type agentWatch struct {
	ask      func(context.Context) error
	activity func(pid int) supervise.Activity
	// onTrial holds the watch back, because a release whose agent hangs must fail its trial.
	onTrial func() bool
	kill    func(why string)
}

// watchAgent returns the watcher of each run of the agent.
func (m *machine) watchAgent(record *boot.Record) watcher {
	return func(ctx context.Context, c *child) {
		agentWatch{
			ask: func(ctx context.Context) error {
				_, err := status.Fetch(ctx, paths.StatusSocket)
				return err
			},
			activity: supervise.ActivityOf,
			onTrial:  upgrade.Updater{Boot: *record, Root: "/"}.MayFallBack,
			kill: func(why string) {
				err := os.WriteFile(paths.AgentHung, []byte(why), 0o644)
				m.reaper.signal(c, syscall.SIGKILL)
				m.screen.say("monok8s: %s, so it is killed", why)
				m.screen.warn("telling the next agent why", err)
			},
		}.run(ctx, c.pid)
	}
}

// run returns when ctx ends, or once it has killed the agent.
func (w agentWatch) run(ctx context.Context, pid int) {
	var silence supervise.Silence
	for retry.Sleep(ctx, supervise.AskEvery) == nil {
		asked := time.Now()
		if w.ask(ctx) == nil || ctx.Err() != nil {
			silence.Answered()
		} else if silence.Missed(pid, asked, w.activity(pid)) && !w.onTrial() {
			w.kill(fmt.Sprintf("the agent had not answered for %s", silence.Lasted()))
			return
		}
	}
}
