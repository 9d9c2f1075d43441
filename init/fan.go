//go:build linux

package pid1

import (
	"context"
	"errors"

	"monok8s.io/monok8s/internal/fan"
	"monok8s.io/monok8s/internal/paths"
)

// setFanToFullSpeed covers the time until the slot's init runs, because a driver that is built into the kernel has
// stopped the fan by now.
func setFanToFullSpeed(settingFile string) error {
	setting, err := fan.Read(settingFile)
	if setting == nil {
		return err
	}
	return errors.Join(err, fan.Fan{Setting: *setting, Root: "/"}.SetFullSpeed())
}

// startFan drives the board's fan, if it has one, until stopFan.
func (m *machine) startFan() {
	report := func(err error) { m.screen.warn("driving the fan", err) }
	setting, err := fan.Read(paths.Fan)
	report(err)
	if setting != nil {
		m.fan = beginLoop(func(ctx context.Context) error {
			// A console that blocks must not hold up the fan.
			return fan.Fan{Setting: *setting, Root: "/"}.Run(ctx, func(err error) { go report(err) })
		})
	}
}

// stopFan leaves the fan at full speed, and its bus idle. A reset during an I2C transfer can block the bus until the
// power is cut.
func (m *machine) stopFan() error { return m.fan.stop() }
