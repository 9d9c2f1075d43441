// Package fan drives a board's fan from its temperature, through sysfs. Whenever it is in doubt, and whenever it stops,
// it leaves the fan at full speed.
package fan

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// FullSpeed is the highest value of a pwm file.
const FullSpeed = 255

// Setting is a fan's controller and its curve.
type Setting struct {
	// Controller is the name of the hardware monitor whose PWM outputs drive the fan.
	Controller string `yaml:"controller" json:"controller"`
	// MinPWM is the speed up to LowCelsius. From there it rises evenly, to full speed at FullCelsius.
	MinPWM      int `yaml:"minPWM" json:"minPWM"`
	LowCelsius  int `yaml:"lowCelsius" json:"lowCelsius"`
	FullCelsius int `yaml:"fullCelsius" json:"fullCelsius"`
}

// Check reports a setting that could stop the fan or let the board overheat.
func (s Setting) Check() error {
	switch {
	case s.Controller == "":
		return errors.New("fan.controller is required")
	case s.MinPWM < 1 || s.MinPWM > FullSpeed:
		return fmt.Errorf("fan.minPWM must be from 1 to %d", FullSpeed)
	case s.LowCelsius < 0 || s.LowCelsius >= s.FullCelsius || s.FullCelsius > 90:
		return errors.New("fan.lowCelsius must be below fan.fullCelsius, and both from 0 to 90")
	}
	return nil
}

// Speed returns the PWM value for a temperature.
func (s Setting) Speed(celsius float64) int {
	part := (celsius - float64(s.LowCelsius)) / float64(s.FullCelsius-s.LowCelsius)
	return s.MinPWM + int(min(max(part, 0), 1)*float64(FullSpeed-s.MinPWM))
}

// Parse decodes and checks a setting. With an error, it returns as much as it could decode.
func Parse(data []byte) (s Setting, err error) {
	if err := json.Unmarshal(data, &s); err != nil {
		return s, err
	}
	return s, s.Check()
}

// Read returns the setting in a release's file, or nil if there is no file, because the board has no fan to drive. With
// the error for a wrong curve, it returns a setting for full speed.
func Read(file string) (*Setting, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s, err := Parse(data)
	if err == nil {
		return &s, nil
	}
	err = fmt.Errorf("%s: %w", file, err)
	if s.Controller == "" {
		return nil, err
	}
	return &Setting{Controller: s.Controller, MinPWM: FullSpeed, FullCelsius: 1}, err
}
