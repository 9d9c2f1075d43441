package fan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/sysfs"
)

// interval is how often the speed is set.
const interval = 3 * time.Second

// ErrNoController means that the kernel has no driver for the fan, or hasn't loaded it yet.
var ErrNoController = errors.New("the kernel has no hardware monitor with PWM outputs")

// Fan is the fan of one machine.
type Fan struct {
	Setting
	// Root is the folder that has the machine's sys.
	Root string
}

// Run keeps the speed on the curve until ctx ends, and then sets full speed. Once it has returned, it has no transfer
// under way on the controller's bus. It reports a failure once, unless that ends and comes back. It doesn't report a
// missing controller, whose driver may still be loading.
func (f Fan) Run(ctx context.Context, report func(error)) (err error) {
	defer func() { err = f.SetFullSpeed() }()
	for failing := false; ctx.Err() == nil; _ = retry.Sleep(ctx, interval) {
		// Set the speed even if it hasn't changed: a driver stops the fan when it probes.
		failure := f.adjust()
		if errors.Is(failure, ErrNoController) {
			continue
		}
		if failure != nil && !failing {
			report(failure)
		}
		failing = failure != nil
	}
	return nil
}

// SetFullSpeed does nothing without a controller, which then keeps the speed that the board's firmware has set.
func (f Fan) SetFullSpeed() error {
	if err := f.set(FullSpeed); !errors.Is(err, ErrNoController) {
		return err
	}
	return nil
}

func (f Fan) adjust() error {
	celsius, err := f.temperature()
	if err != nil {
		return errors.Join(err, f.set(FullSpeed))
	}
	return f.set(f.Speed(celsius))
}

// Check returns an error if the fan isn't being driven, or doesn't turn. It changes nothing.
func (f Fan) Check() error {
	outputs, err := f.outputs()
	if err != nil {
		return err
	}
	for _, output := range outputs {
		// A controller rounds the value to one of its own steps.
		if pwm, err := readNumber(output); err != nil {
			return fmt.Errorf("the fan's controller doesn't answer: %w", err)
		} else if pwm < (f.MinPWM+1)/2 {
			return fmt.Errorf("the fan is at PWM %d, and its least should be %d", pwm, f.MinPWM)
		}
	}
	// An output may have no fan on it, so one that turns is enough.
	tachometers := sysfs.Glob(filepath.Dir(outputs[0]), "fan[1-9]_input")
	turns := func(file string) bool { rpm, err := readNumber(file); return err == nil && rpm > 0 }
	if len(tachometers) > 0 && !slices.ContainsFunc(tachometers, turns) {
		return errors.New("the fan doesn't turn")
	}
	_, err = f.temperature()
	return err
}

// temperature returns that of the hottest thermal zone. It fails if any zone does, because that one may be the hottest.
func (f Fan) temperature() (float64, error) {
	var all []int
	for _, zone := range sysfs.Glob(f.Root, "/sys/class/thermal/thermal_zone*") {
		millidegrees, err := readNumber(filepath.Join(zone, "temp"))
		if err != nil {
			return 0, fmt.Errorf("a temperature can't be read, so the fan runs at full speed: %w", err)
		}
		all = append(all, millidegrees)
	}
	if all == nil {
		return 0, errors.New("the kernel has no thermal zone, so the fan runs at full speed")
	}
	return float64(slices.Max(all)) / 1000, nil
}

// outputs returns the controller's pwm files. A monitor's number differs from boot to boot.
func (f Fan) outputs() (files []string, err error) {
	for _, monitor := range sysfs.Glob(f.Root, "/sys/class/hwmon/*") {
		if sysfs.Text(monitor, "name") == f.Controller {
			files = append(files, sysfs.Glob(monitor, "pwm[1-9]")...)
		}
	}
	if files == nil {
		return nil, fmt.Errorf("nothing drives the fan: %w named %s", ErrNoController, f.Controller)
	}
	return files, nil
}

// set sets every output, even if one of them fails.
func (f Fan) set(pwm int) error {
	outputs, err := f.outputs()
	for _, output := range outputs {
		const manual = 1
		if failure := writeNumber(output+"_enable", manual); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
		err = errors.Join(err, writeNumber(output, pwm))
	}
	return err
}

func readNumber(file string) (int, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return 0, err
	}
	number, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, fmt.Errorf("%s: %w", file, err)
	}
	return number, nil
}

func writeNumber(file string, number int) error { return sysfs.Write(file, fmt.Sprintln(number)) }
