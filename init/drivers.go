//go:build linux

package pid1

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/drivers"
	"monok8s.io/monok8s/internal/paths"
)

const (
	driverList = "/etc/modules"
	driverTime = time.Minute
)

// driverProblem reports a problem on the console and to `ctl doctor`.
func (s *screen) driverProblem(problem error) {
	if problem != nil {
		s.say("monok8s: %v", problem)
		s.warn("recording that", drivers.AddProblem("/", problem))
	}
}

// newLoader returns a loader that has nothing to load if the index is missing or damaged.
func newLoader(s *screen, indexFile string) *drivers.Loader {
	index, err := drivers.ReadIndex(indexFile)
	s.driverProblem(err)
	return &drivers.Loader{Index: index, Root: "/", Insert: drivers.Insert, Report: s.driverProblem}
}

// loadEarlyDrivers is the initramfs' part. It leaves the detection of disks running, because a disk may come late. A
// driver that fails doesn't end the boot: if it was needed, the step that needs it fails.
func (m *machine) loadEarlyDrivers(armWatchdog func()) {
	loader := newLoader(m.screen, paths.EarlyDrivers)
	loader.LoadAlways()
	m.screen.warn("starting the fan", setFanToFullSpeed(paths.EarlyFan))
	loader.LoadWatchdog()
	armWatchdog()
	m.detectDevices(loader)
}

// loadDrivers is the slot's part. It returns once the devices that are present have their drivers.
func (m *machine) loadDrivers() error {
	m.screen.driverProblem(loadListedDrivers())
	<-m.detectDevices(newLoader(m.screen, paths.Drivers))
	return nil
}

// detectDevices loads the drivers of the devices that are present, closes the channel, and goes on with each device
// that appears. It runs no program, so it can run beside the reaper.
func (m *machine) detectDevices(loader *drivers.Loader) <-chan struct{} {
	scanned := make(chan struct{})
	if len(loader.Index.Detected) == 0 {
		close(scanned)
		return scanned
	}
	m.detection.Store(beginLoop(func(ctx context.Context) error {
		events, err := drivers.Listen()
		loader.Scan(ctx)
		close(scanned)
		if err == nil {
			defer events.Close()
			err = loader.Follow(ctx, events)
		}
		if err != nil {
			m.screen.driverProblem(fmt.Errorf("devices that come late get no driver: %w", err))
		}
		return nil
	}))
	return scanned
}

func (m *machine) stopDetection() error { return m.detection.Swap(nil).stop() }

// nameDriverless explains a boot disk that wasn't found.
func nameDriverless(s *screen) {
	for _, device := range drivers.Driverless("/") {
		s.say("monok8s: %s in the initramfs", device)
	}
}

func loadListedDrivers() error {
	list, err := os.ReadFile(driverList)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names := driverNames(string(list))
	if len(names) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), driverTime)
	defer cancel()
	if _, err = command.Run(ctx, "modprobe", append([]string{"-a"}, names...)...); err != nil {
		return fmt.Errorf("loading the drivers in %s: %w", driverList, err)
	}
	return nil
}

func driverNames(list string) (names []string) {
	for line := range strings.Lines(list) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 0 {
			names = append(names, words[0])
		}
	}
	return names
}
