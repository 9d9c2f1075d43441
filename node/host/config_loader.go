//go:build linux

package host

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/config/field"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status/health"
)

// ConfigLoader puts the config in force: at the start, and again whenever `ctl config` has stored another.
type ConfigLoader struct {
	Host *Host
	// Paths, if any, are read in place of the machine's usual files.
	Paths []string
	// NeedsRestart reports whether a field's change takes effect only in a new agent.
	NeedsRestart func(field.Path) bool
	// Changed is called once a config with these changed fields is in force.
	Changed func([]field.Path)
	// RetryLoad is called when a config has been stored, and Load has not succeeded yet.
	RetryLoad func()

	mu    sync.Mutex
	stamp string // of the store, when it was last read
}

// Load is the step that puts the first config in force.
func (l *ConfigLoader) Load(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Host.Config() == nil {
		choice, err := l.choose()
		if tried := l.Host.TriedConfig(); tried != nil {
			choice, err = config.Choice{Config: tried}, nil
		}
		if err != nil {
			return err
		}
		if choice.Refused != nil {
			l.Host.Say("The last good config stays in force:\n%s", choice.Refused)
		}
		l.putInForce(choice)
	}
	return l.syncConsoleShell()
}

func (l *ConfigLoader) choose() (config.Choice, error) {
	h, store := l.Host, l.Host.ConfigStore()
	// `ctl config apply` needs to know which files it overrides.
	if err := os.WriteFile(h.Path(paths.ConfigPaths), []byte(strings.Join(l.Paths, "\n")), 0o644); err != nil {
		return config.Choice{}, err
	}
	files, err := h.ConfigFiles()
	if err != nil {
		if saved, _ := store.Current(); saved != nil {
			return config.Choice{Config: saved, Refused: err}, nil
		}
		return config.Choice{}, err
	}
	// A trial keeps the config in force, so that one change is tried at a time.
	return store.Choose(files, h.Boot.Trial)
}

func (l *ConfigLoader) putInForce(choice config.Choice) {
	outbound.Configure(OutboundSettings(choice.Config.Spec))
	l.Host.config.Store(&choice)
}

// syncConsoleShell keeps the file that tells init whether the console may offer a shell.
func (l *ConfigLoader) syncConsoleShell() error {
	switch allowed := l.Host.Spec().ConsoleShell; {
	case allowed == l.Host.Exists(paths.ConsoleShell):
		return nil
	case allowed:
		return durable.WriteFile(l.Host.Path(paths.ConsoleShell), nil, 0o600)
	}
	return os.Remove(l.Host.Path(paths.ConsoleShell))
}

// Follow starts watching the store for a new config, or for the end of a try.
func (l *ConfigLoader) Follow() {
	l.Host.Health.AddSource(health.Machine, func() []string {
		if message := l.FilesProblem(); message != "" {
			return []string{message}
		}
		return nil
	})
	l.Host.Health.AddSource(health.Notice, func() []string {
		if err := l.refusal(); errors.Is(err, config.ErrDeferred) {
			return []string{err.Error()}
		}
		return nil
	})
	l.Host.Tasks.StartLoop(tasks.Loop{
		Name: "following the config", Run: l.checkStore, Every: time.Second, Retry: retry.Every(time.Second),
	})
}

func (l *ConfigLoader) checkStore(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Host.Config() == nil {
		if l.Host.storedConfig() != nil {
			l.RetryLoad()
		}
		return nil
	}
	if stamp := l.Host.ConfigStore().Stamp(l.Host.Uptime()); stamp != l.stamp {
		l.takeStored(l.stamp == "")
		l.stamp = stamp
	}
	return l.syncConsoleShell()
}

func (l *ConfigLoader) takeStored(firstCheck bool) {
	next := l.Host.storedConfig()
	changed := config.Differences(l.Host.Config(), next)
	// Applying the running config again changes no field, but it ends the complaint about the files.
	if next == nil || len(changed) == 0 && (firstCheck || l.refusal() == nil) {
		return
	}
	l.Host.Say("The config has changed: %s", strings.Join(changed, ", "))
	var fields []field.Path
	for _, path := range changed {
		if l.NeedsRestart(field.Path(path)) {
			l.Host.Restart(path + " needs that")
			return
		}
		fields = append(fields, field.Path(path))
	}
	l.putInForce(config.Choice{Config: next})
	l.Changed(fields)
}

func (l *ConfigLoader) refusal() error {
	if choice := l.Host.config.Load(); choice != nil {
		return choice.Refused
	}
	return nil
}

// FilesProblem says what is wrong with the config files. It is empty if they are good.
func (l *ConfigLoader) FilesProblem() string {
	if err := l.refusal(); err != nil && !errors.Is(err, config.ErrDeferred) {
		return "the last good config is in force: " + err.Error()
	}
	return ""
}
