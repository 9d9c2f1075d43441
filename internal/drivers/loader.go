package drivers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"monok8s.io/monok8s/internal/sysfs"
)

// ErrEventsLost means that the kernel has dropped events, because they came faster than they were read.
var ErrEventsLost = errors.New("some of the kernel's events were lost")

// Events are the kernel's announcements of devices.
type Events interface {
	// Next waits for a uevent, whose fields each end in a zero byte.
	Next(ctx context.Context) (string, error)
}

// Loader loads the modules of an index, and tries each only once. It is not safe for concurrent use.
type Loader struct {
	Index Index
	// Root is the folder that has the machine's sys, proc and dev.
	Root string
	// Insert gives a module's file to the kernel.
	Insert func(file, parameters string) error
	// Report gets each failure, unless the cause is that the machine lacks the hardware.
	Report func(error)

	// usable says of each module that was tried whether it is in the kernel.
	usable   map[string]bool
	patterns map[string][]pattern
}

// LoadAlways loads the modules that every machine of the board gets.
func (l *Loader) LoadAlways() {
	for _, name := range l.Index.Always {
		l.load(name)
	}
}

// LoadWatchdog tries the watchdogs' drivers in order, until there is a watchdog. A driver with aliases is tried only if
// a device matches. One without, such as softdog, can't be detected, and is always tried in its turn.
func (l *Loader) LoadWatchdog() {
	var present []string
	for _, name := range l.Index.Watchdogs {
		if exists(l.Root, "/dev/watchdog") {
			return
		}
		if present == nil {
			present = modaliases(l.Root)
		}
		if len(l.Index.Modules[name].Aliases) == 0 || l.matches(name, present) {
			l.load(name)
			present = nil // A chipset's driver adds the device for the next one.
		}
	}
}

// Scan loads the drivers of the devices that are present, and then those of the devices that these drivers have found.
func (l *Loader) Scan(ctx context.Context) {
	for again := len(l.Index.Detected) > 0; again; {
		again = l.loadMatching(ctx, modaliases(l.Root))
	}
}

// Follow loads the driver of each device that appears, until ctx ends. To miss no device, open events before a Scan.
func (l *Loader) Follow(ctx context.Context, events Events) error {
	for {
		event, err := events.Next(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrEventsLost):
			l.Scan(ctx)
		case err != nil:
			return fmt.Errorf("reading the kernel's events: %w", err)
		case strings.HasPrefix(event, "add@"), strings.HasPrefix(event, "change@"):
			if modalias := modaliasIn(event, "\x00"); modalias != "" {
				l.loadMatching(ctx, []string{modalias})
			}
		}
	}
}

// loadMatching reports whether it has tried any module. It loads every driver that matches a device, because only the
// drivers know which of them takes it: usb-storage and uas are such a pair.
func (l *Loader) loadMatching(ctx context.Context, modaliases []string) (tried bool) {
	for _, name := range l.Index.Detected {
		if _, done := l.usable[name]; !done && ctx.Err() == nil && l.matches(name, modaliases) {
			l.load(name)
			tried = true
		}
	}
	return tried
}

func (l *Loader) matches(name string, modaliases []string) bool {
	if l.patterns == nil {
		l.patterns = map[string][]pattern{}
		for name, m := range l.Index.Modules {
			l.patterns[name] = patternsOf(m)
		}
	}
	return matchesAny(l.patterns[name], modaliases)
}

// load loads a module with its dependencies, and reports whether it is in the kernel.
func (l *Loader) load(name string) bool {
	if usable, tried := l.usable[name]; tried {
		return usable
	}
	if l.usable == nil {
		l.usable = map[string]bool{}
	}
	// The initramfs or modprobe may have loaded it. Setting this now also ends a cycle of soft dependencies.
	l.usable[name] = sysfs.Text(l.Root, "/sys/module", name, "initstate") == "live"
	if l.usable[name] {
		return true
	}
	m := l.Index.Modules[name]
	for _, soft := range m.Before {
		l.load(soft)
	}
	if slices.ContainsFunc(m.Depends, func(needed string) bool { return !l.load(needed) }) {
		return false
	}
	switch err := l.Insert(m.File, parametersOf(name, sysfs.Text(l.Root, "/proc/cmdline"))); {
	case errors.Is(err, syscall.ENODEV), errors.Is(err, syscall.ENXIO):
		return false
	case err != nil && !errors.Is(err, syscall.EEXIST):
		l.Report(fmt.Errorf("the driver %s failed to load: %w", name, err))
		return false
	}
	l.usable[name] = true
	for _, soft := range m.After {
		l.load(soft)
	}
	return true
}

// parametersOf returns a module's parameters in the kernel's command line, such as usb-storage.quirks=…. The kernel
// itself applies them only to a module that is built in.
func parametersOf(name, commandLine string) string {
	var parameters []string
	for arg := range strings.FieldsSeq(commandLine) {
		if module, parameter, ok := strings.Cut(arg, "."); ok && normalize(module) == name {
			parameters = append(parameters, parameter)
		}
	}
	return strings.Join(parameters, " ")
}
