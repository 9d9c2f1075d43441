//go:build linux

package recovery

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/supervise"
)

// subjectAgent stands for the agent itself, where an action names a service.
const subjectAgent = "agent"

// Supervisor runs the services.
type Supervisor interface {
	States() []supervise.State
	Restart(name string)
}

// Probe asks one service whether it works. It fails only for what a restart may cure.
type Probe struct {
	Service string
	Ask     func(context.Context) error
}

// Recovery owns the restarts and reboots that the node decides on by itself.
type Recovery struct {
	Host       *host.Host
	Supervisor Supervisor
	Activity   func(pid int) supervise.Activity
	// Probes are in the order in which the services depend on each other.
	Probes []Probe
	Turn   Turn
}

// watched is what one task knows about one service.
type watched struct {
	Probe
	silence supervise.Silence
	// fault stays from a hang until the service answers again.
	fault error
	// work is how much the process had done at the last question.
	work uint64
}

// Start begins to probe the services that run, now or later. It also records why init killed the last agent, if it did.
func (r *Recovery) Start() {
	var services []*watched
	for _, probe := range r.Probes {
		services = append(services, &watched{Probe: probe})
	}
	every := supervise.AskEvery
	r.Host.Tasks.StartLoop(tasks.Loop{
		Name: "probing the services", Every: every, Retry: retry.Every(every),
		Run: func(ctx context.Context) error { return r.probeAll(ctx, services) },
	})
	r.Host.Tasks.StartLoop(tasks.Loop{
		Name: "recovering the agent", Run: r.checkAgent, StartNow: true, Every: time.Hour, Retry: retry.Every(time.Minute),
	})
}

// probeAll stops at the first service that is down or silent, because the later ones can't work without it.
func (r *Recovery) probeAll(ctx context.Context, services []*watched) error {
	for i, w := range services {
		if r.probe(ctx, w) {
			continue
		}
		for _, later := range services[i+1:] {
			later.silence.Answered()
		}
		if w.fault != nil {
			return w.fault
		}
		break
	}
	if r.Host.Uptime() > wellFor {
		return r.Host.Actions.ForgetReboots()
	}
	return nil
}

func (r *Recovery) probe(ctx context.Context, w *watched) (answered bool) {
	states := r.Supervisor.States()
	i := slices.IndexFunc(states, func(s supervise.State) bool { return s.Name == w.Service })
	// A service that exits is the supervisor's to start again. But one that was hung may have outlived even KILL.
	if i < 0 || !states[i].Running && (w.fault == nil || states[i].Crashing) {
		*w = watched{Probe: w.Probe}
		return false
	}

	asked, err := time.Now(), errors.New("its last process won't exit")
	if states[i].Running {
		limit := supervise.AskEvery
		if r.Host.Spec().SlowHardware {
			limit *= 3
		}
		limited, cancel := context.WithTimeout(ctx, limit)
		err = w.Ask(limited)
		cancel()
	}
	if err == nil {
		*w = watched{Probe: w.Probe}
		return true
	}
	activity := r.Activity(states[i].PID)
	if errors.Is(err, supervise.ErrNotListening) && (activity.Waiting || activity.Work != w.work) {
		*w = watched{Probe: w.Probe, work: activity.Work}
		return true
	}
	if ctx.Err() == nil && w.silence.Missed(states[i].PID, asked, activity) {
		w.fault = r.cure(ctx, w, fmt.Sprintf("%s had not answered for %s", w.Service, w.silence.Lasted()), err)
	}
	return false
}

// cure takes the next step for a hung service, and returns the fault to report until the service answers.
func (r *Recovery) cure(ctx context.Context, w *watched, why string, cause error) error {
	fault := status.Fault{
		Area: status.AreaServices, Detail: fmt.Sprintf("%s has hung (%s)", w.Service, cause),
		Advice: fmt.Sprintf("the node restarts it; `ctl logs %s` may say why", w.Service),
	}
	if r.Host.Updater().MayFallBack() {
		fault.Advice = "the release fails its trial if that lasts"
		return fault
	}
	tried := history{
		serviceRestarts: r.Host.Actions.Count(status.ServiceRestarted, w.Service, remembered),
		agentRestarts:   r.Host.Actions.Count(status.AgentRestarted, w.Service, remembered),
	}
	switch next := tried.next(); {
	case next == status.Rebooted && !r.Host.UpgradeUnderWay():
		err := r.reboot(ctx, w.Service, why+", and restarts did not help")
		if err == nil {
			return fault
		}
		// Each restart may have helped for a while, and then the next one does too.
		fault.Advice = fmt.Sprintf("restarts did not help, and %s; `ctl reboot` doesn't wait", err)
		r.restart(w.Service, why)
	case next == status.AgentRestarted && !r.Host.UpgradeUnderWay():
		_ = r.Host.Act(next, w.Service, "%s, and restarting it did not help", why) // Act reports its own failure.
		r.Host.Restart(w.Service + " keeps hanging")
	default:
		r.restart(w.Service, why)
	}
	w.silence.Answered()
	return fault
}

func (r *Recovery) restart(service, why string) {
	_ = r.Host.Act(status.ServiceRestarted, service, "%s", why) // Act reports its own failure.
	r.Supervisor.Restart(service)
}

// checkAgent records that init has killed a hung agent, and reboots if that keeps happening.
func (r *Recovery) checkAgent(ctx context.Context) error {
	if why, err := os.ReadFile(r.Host.Path(paths.AgentHung)); err == nil {
		_ = r.Host.Act(status.AgentRestarted, subjectAgent, "%s", why) // Act reports its own failure.
		if err := os.Remove(r.Host.Path(paths.AgentHung)); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if hangs := r.Host.Actions.Count(status.AgentRestarted, subjectAgent, remembered); hangs >= agentHangs {
		why := fmt.Sprintf("the agent has hung %d times in %s", hangs, remembered)
		if err := r.reboot(ctx, subjectAgent, why); err != nil {
			return status.Fault{
				Area: status.AreaServices, Warning: true, Detail: why, Advice: fmt.Sprintf("%s; see `ctl logs kernel`", err),
			}
		}
	}
	return r.Host.Actions.Reserve()
}

// reboot returns why the machine does not reboot now, if it doesn't.
func (r *Recovery) reboot(ctx context.Context, subject, why string) error {
	switch wait := rebootWait(r.Host.Actions.Reboots(), r.Host.Uptime()); {
	case r.Host.Hosted():
		return errors.New("the node doesn't reboot a machine that has another init")
	case r.Host.Boot.DataError != "":
		return errors.New("without the data partition the node can't count its reboots")
	case wait > 0:
		return fmt.Errorf("the last reboot didn't either, so the next comes after %s of uptime",
			rebootBackoff.Delay(r.Host.Actions.Reboots()))
	}
	if err := r.Turn.Take(ctx); err != nil {
		return fmt.Errorf("the reboot waits: %w", err)
	}
	if err := r.Host.Act(status.Rebooted, subject, "%s", why); err != nil {
		return fmt.Errorf("a reboot that can't be recorded could repeat for ever: %w", err)
	}
	return r.Host.Reboot()
}
