package hardware

import (
	"net/http/httptest"
	"os"
	"testing"
	"testing/fstest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func scrape(t *testing.T, files map[string]string) string {
	root, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	require.NoError(t, os.CopyFS(root, tree))
	registry, page := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(Metrics{Root: root})
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest("GET", "/", nil))
	require.Equal(t, 200, page.Code, page.Body)
	return page.Body.String()
}

func TestABoardsMetrics(t *testing.T) {
	const stat = "1 0 2 3 4 0 2048 5 0 6 7"
	page := scrape(t, map[string]string{
		"var/lib/monok8s/any": "",
		"proc/stat":           "cpu  300 100 200 5000 0 0 0 0 0 0\ncpu0 1 1 1 1 0 0 0 0 0 0\ncpu1 1 1 1 1 0 0 0 0 0 0",
		"proc/meminfo":        "MemTotal: 4 kB\nMemAvailable: 1 kB",

		"sys/block/mmcblk0/stat": stat, "sys/block/mmcblk0/device/life_time": "0x02 0x04",
		"sys/block/mmcblk1/stat": stat, "sys/block/mmcblk1/device/life_time": "0x01 0x01",
		"sys/block/mmcblk1/device/pre_eol_info": "0x03",
		"sys/block/mmcblk0boot0/stat":           stat, "sys/block/mmcblk0boot0/device/uevent": "",
		"sys/block/sda/stat": stat, "sys/block/sda/device/model": "SSD", "sys/block/loop0/stat": stat,

		"sys/class/thermal/thermal_zone0/temp": "48500", "sys/class/thermal/thermal_zone0/type": "core\xff",
		"sys/class/thermal/thermal_zone1/type": "asleep",
		"sys/class/hwmon/hwmon0/temp1_input":   "-2000", "sys/class/hwmon/hwmon0/name": "tmp431",
	})
	for _, line := range []string{
		`cpus 2`, `cpu_seconds_total{mode="user"} 4`, `memory_total_bytes 4096`, `memory_available_bytes 1024`,
		`disk_written_bytes_total{device="sda"} 1.048576e+06`,
		`disk_wear_ratio{device="mmcblk0"} 0.3`, `disk_wear_ratio{device="mmcblk1"} 0.9`,
		`temperature_celsius{kind="core",sensor="thermal_zone0"} 48.5`,
		`temperature_celsius{kind="tmp431",sensor="hwmon0/temp1"} -2`, `hardware_read_failed 0`,
	} {
		assert.Contains(t, page, "\nmonok8s_"+line+"\n")
	}
	assert.Regexp(t, `\nmonok8s_data_size_bytes [1-9]`, page)
	assert.NotRegexp(t, `loop0|boot0|asleep|wear_ratio{device="sda"}`, page)
}

func TestAMachineThatCanNotBeReadSaysSo(t *testing.T) {
	assert.Contains(t, scrape(t, nil), "\nmonok8s_hardware_read_failed 1\n")
}

func TestTheNodeWarnsBeforePodsAreEvicted(t *testing.T) {
	for want, space := range map[string]Space{
		"":                                 {Size: 100, Free: 15}, // Some file systems count no inodes.
		"warning: .*filling, .*are /hoard": {Size: 100, Free: 12},
		"warning: .*filling with files":    {Size: 100, Free: 50, Inodes: 100, FreeInodes: 12},
		"failure: .*evicted; .*are /hoard": {Size: 100, Free: 4},
		"failure: .*full of files":         {Size: 100, Free: 12, Inodes: 100, FreeInodes: 4},
		"failure: .*read-only.*; reboot.*": {Size: 100, Free: 50, ReadOnly: true},
	} {
		fault, found := space.Fault("/hoard")
		require.Equal(t, want != "", found, want)
		assert.Regexp(t, want, map[bool]string{true: "warning: ", false: "failure: "}[fault.Warning]+fault.Error())
	}
}
