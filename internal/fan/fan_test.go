package fan

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	controller = "/sys/class/hwmon/hwmon3"
	cores      = "/sys/class/thermal/thermal_zone0/temp"
	memory     = "/sys/class/thermal/thermal_zone1/temp"
)

// board stands in for sysfs.
type board struct {
	Fan
	t       *testing.T
	reports []string
}

func newBoard(t *testing.T) *board {
	b := &board{t: t, Fan: Fan{Setting{"emc2305", 55, 50, 70}, t.TempDir()}}
	b.write(cores, "40000", memory, "35000", "/sys/class/hwmon/hwmon0/name", "other", "/sys/class/hwmon/hwmon0/pwm1", "7")
	return b
}

// write takes names and contents in turn.
func (b *board) write(files ...string) {
	for i := 0; i < len(files); i += 2 {
		require.NoError(b.t, os.MkdirAll(filepath.Dir(b.Root+files[i]), 0o755))
		require.NoError(b.t, os.WriteFile(b.Root+files[i], []byte(files[i+1]+"\n"), 0o644))
	}
}

func (b *board) read(name string) string {
	text, err := os.ReadFile(b.Root + name)
	require.NoError(b.t, err)
	return strings.TrimSpace(string(text))
}

// probe stops the fan, as the driver does.
func (b *board) probe() {
	b.write(controller+"/name", "emc2305", controller+"/pwm1", "0", controller+"/pwm2", "0")
}

// speedSoon returns both outputs after one more round.
func (b *board) speedSoon() string {
	time.Sleep(interval)
	synctest.Wait()
	return b.read(controller+"/pwm1") + " " + b.read(controller+"/pwm2")
}

func (b *board) run() (stop func() error) {
	ctx, cancel := context.WithCancel(b.t.Context())
	done := make(chan error, 1)
	go func() { done <- b.Run(ctx, func(err error) { b.reports = append(b.reports, err.Error()) }) }()
	synctest.Wait()
	return func() error { cancel(); return <-done }
}

func TestTheFanFollowsTheHottestZoneAndEndsAtFullSpeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t)
		stop := b.run()
		b.probe()
		assert.Equal(t, "55 55", b.speedSoon(), "the driver came late")
		b.write(memory, "60000")
		assert.Equal(t, "155 155", b.speedSoon())
		b.write(cores, "99000")
		assert.Equal(t, "255 255", b.speedSoon())
		b.write(cores, "-5000", memory, "50000")
		assert.Equal(t, "55 55", b.speedSoon())
		b.probe()
		assert.Equal(t, "55 55", b.speedSoon(), "the driver has probed again")

		require.NoError(t, stop())
		assert.Equal(t, "255", b.read(controller+"/pwm1"))
		b.write(controller+"/pwm1", "untouched")
		assert.Equal(t, "untouched 255", b.speedSoon(), "nothing uses the bus after the stop")
		assert.Equal(t, "7", b.read("/sys/class/hwmon/hwmon0/pwm1"))
		assert.Empty(t, b.reports)
	})
}

func TestWithoutATemperatureTheFanRunsAtFullSpeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t)
		b.probe()
		stop := b.run()
		b.write(memory, "")
		assert.Equal(t, "255 255", b.speedSoon())
		assert.Equal(t, "255 255", b.speedSoon())
		b.write(memory, "35000")
		assert.Equal(t, "55 55", b.speedSoon())
		require.NoError(t, os.RemoveAll(b.Root+"/sys/class/thermal"))
		assert.Equal(t, "255 255", b.speedSoon())
		require.NoError(t, stop())
		require.Len(t, b.reports, 2)
		assert.Contains(t, b.reports[0], "thermal_zone1/temp")
		assert.Contains(t, b.reports[1], "no thermal zone")
	})
}

func TestABrokenOutputDoesNotStopTheOthers(t *testing.T) {
	b := newBoard(t)
	b.write(controller+"/name", "emc2305", controller+"/pwm1/unwritable", "", controller+"/pwm2", "0",
		controller+"/pwm2_enable", "2")
	assert.ErrorContains(t, b.SetFullSpeed(), "pwm1")
	assert.Equal(t, "255", b.read(controller+"/pwm2"))
	assert.Equal(t, "1", b.read(controller+"/pwm2_enable"))
}

func TestCheckSaysWhatIsWrong(t *testing.T) {
	b := newBoard(t)
	assert.ErrorContains(t, b.Check(), "nothing drives the fan")
	b.probe()
	assert.ErrorContains(t, b.Check(), "at PWM 0")
	b.write(controller+"/pwm1", "51", controller+"/pwm2", "51")
	b.write(controller+"/fan1_input", "0", controller+"/fan2_input", "0")
	assert.ErrorContains(t, b.Check(), "doesn't turn")
	b.write(controller+"/fan2_input", "1800")
	assert.NoError(t, b.Check())
	b.write(cores, "")
	assert.ErrorContains(t, b.Check(), "a temperature can't be read")
}

func TestAWrongCurveMeansFullSpeed(t *testing.T) {
	b := newBoard(t)
	setting, err := Read(b.Root + "/fan.json")
	require.NoError(t, err)
	assert.Nil(t, setting, "the board has no fan")
	for curve, cause := range map[string]string{
		`"minPWM": 0, "lowCelsius": 50, "fullCelsius": 70`:   "fan.minPWM",
		`"minPWM": 50, "lowCelsius": 70, "fullCelsius": 70`:  "fan.lowCelsius must be below",
		`"minPWM": 50, "lowCelsius": 70, "fullCelsius": 700`: "from 0 to 90",
		`"minPWM": "low"`: "minPWM",
	} {
		b.write("/fan.json", `{"controller": "emc2305", `+curve+`}`)
		setting, err := Read(b.Root + "/fan.json")
		require.ErrorContains(t, err, cause)
		assert.Equal(t, FullSpeed, setting.Speed(-20))
	}
}
