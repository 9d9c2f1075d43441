package bootcmd

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
)

const (
	at, size = 3 << 20, 8 << 10
	stock    = "zeta=last in the alphabet\nbootcmd=run stock\nbootcmd_x=a=b; \"${c}\" \xff\nrecovery=echo recovery\n"
)

// recovery is the files of a board's recovery system.
type recovery struct {
	Options
	t *testing.T
}

// newRecovery has a valid environment on its disk, and another in a partition of its flash.
func newRecovery(t *testing.T) recovery {
	b, err := board.Get("mono-gateway-dk")
	require.NoError(t, err)
	root := t.TempDir()
	r := recovery{Options{Board: b, Root: root, Disk: root + "/dev/mmcblk0"}, t}
	r.store("/dev/mmcblk0", at, stock)
	r.flash("mtd1", 1<<20, 2<<20, stock)
	r.flash("mtd2", at, 1<<20, stock)
	return r
}

func (r recovery) write(name, content string) {
	require.NoError(r.t, durable.WriteFile(filepath.Join(r.Root, name), []byte(content), 0o600))
}

func (r recovery) read(name string) []byte {
	data, err := os.ReadFile(filepath.Join(r.Root, name))
	require.NoError(r.t, err)
	return data
}

// store has U-Boot's own tool make the environment.
func (r recovery) store(device string, offset int, variables string, flags ...string) {
	r.write("text", variables)
	_, err := command.Run(r.t.Context(), "mkenvimage",
		append(flags, "-s", fmt.Sprint(size), "-o", r.Root+"/env", r.Root+"/text")...)
	require.NoError(r.t, err)
	r.write(device, strings.Repeat("<", offset)+string(r.read("env"))+strings.Repeat(">", 64<<10))
}

func (r recovery) flash(name string, start, length int, variables string) {
	for attribute, value := range map[string]any{"type": "nor", "offset": start, "size": length, "erasesize": 64 << 10} {
		r.write("/sys/class/mtd/"+name+"/"+attribute, fmt.Sprintln(value))
	}
	r.store("/dev/"+name, at-start, variables)
}

func (r recovery) corrupt(device string) {
	r.write(device, strings.Replace(string(r.read(device)), "zeta", "beta", 1))
}

func TestOnlyBootcmdChanges(t *testing.T) {
	for name, c := range map[string]struct {
		variables, old string
		flags          []string
	}{
		"as shipped":      {stock, "run stock", nil},
		"padded with 0":   {stock, "run stock", []string{"-p", "0"}},
		"with a repeat":   {stock + "bootcmd=run stock again\n", "run stock again", nil},
		"without bootcmd": {"recovery=echo\n", "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecovery(t)
			r.Place = "emmc"
			line := "bootcmd=" + r.Board.UBoot.Bootcmd + "\n"
			edited := strings.NewReplacer("bootcmd=run stock\n", line, "bootcmd=run stock again\n", line).Replace(c.variables)
			if c.old == "" {
				edited += line
			}
			r.store("want", at, edited, c.flags...)
			r.store("/dev/mmcblk0", at, c.variables, c.flags...)

			change, err := Plan(r.Options)
			require.NoError(t, err)
			assert.Equal(t, c.old, change.Old)
			require.NoError(t, change.Apply())

			assert.True(t, bytes.Equal(r.read("want"), r.read("/dev/mmcblk0")))
			r.write("config", fmt.Sprintf("%s %#x %#x\n", r.Disk, at, size))
			printed, err := command.Run(t.Context(), "fw_printenv", "-c", r.Root+"/config", "bootcmd")
			require.NoError(t, err)
			assert.Equal(t, line, string(printed))

			change, err = Plan(r.Options)
			require.NoError(t, err)
			require.NoError(t, os.Remove(r.Disk))
			assert.NoError(t, change.Apply(), "a second time, the disk is not even opened")
		})
	}
}

func TestThePlaceInUseIsFoundAndNeverGuessed(t *testing.T) {
	for name, c := range map[string]struct {
		commandLine, config string
		prepare             func(*recovery)
		want, refusal       string
	}{
		"the kernel says NOR":  {commandLine: "quiet boot_medium=qspi\n", want: "/dev/mtd2 at 0x0"},
		"the kernel says eMMC": {commandLine: "boot_medium=emmc", want: "/dev/mmcblk0 at 0x300000"},
		"the kernel says both": {commandLine: "boot_medium=emmc boot_medium=qspi", refusal: "more than one"},
		"only the file tells":  {config: "# flash\n\n/dev/mtd2 0 2000 0x10000\n", refusal: "more than one is valid"},
		"both say eMMC": {commandLine: "boot_medium=emmc", config: "/dev/mmcblk0\t0x300000 0x2000",
			want: "/dev/mmcblk0 at 0x300000"},
		"they agree": {commandLine: "boot_medium=qspi", config: "/dev/mtdblock2 0 0x2000", want: "/dev/mtd2 at 0x0"},
		"they disagree": {commandLine: "boot_medium=emmc", config: "/dev/mtd2 0 0x2000",
			refusal: "says emmc, and /etc/fw_env.config says nor"},
		"another's offset":  {config: "/dev/mtd1 0 0x2000", refusal: "not a place where"},
		"another's size":    {config: "/dev/mtd2 0 0x4000", refusal: "not a place where"},
		"another's disk":    {config: "/dev/sda 0x300000 0x2000", refusal: "not a place where"},
		"two copies":        {config: "/dev/mtd2 0 0x2000\n/dev/mtd2 0x10000 0x2000\n", refusal: "single copy"},
		"nothing tells":     {config: "# none\n", refusal: "more than one is valid"},
		"only NOR is valid": {prepare: func(r *recovery) { r.corrupt("/dev/mmcblk0") }, want: "/dev/mtd2 at 0x0"},
		"neither is valid": {prepare: func(r *recovery) { r.corrupt("/dev/mmcblk0"); r.corrupt("/dev/mtd2") },
			refusal: "each has a wrong CRC"},
		"NOR can't be seen": {prepare: func(r *recovery) { r.write("/sys/class/mtd/mtd2/type", "nand") },
			refusal: "nor can't be read"},
		"the user knows": {commandLine: "boot_medium=emmc", prepare: func(r *recovery) { r.Place = "nor" },
			want: "/dev/mtd2 at 0x0"},
		"the user mistypes": {prepare: func(r *recovery) { r.Place = "qspi" }, refusal: "only nor or emmc"},
		"an image file": {commandLine: "boot_medium=qspi", prepare: func(r *recovery) { r.Root = "" },
			want: "/dev/mmcblk0 at 0x300000"},
		"an image file's NOR": {prepare: func(r *recovery) { r.Root, r.Place = "", "nor" }, refusal: "image file"},
		"the chip is shown too": {commandLine: "boot_medium=qspi", want: "/dev/mtd2 at 0x0",
			prepare: func(r *recovery) { r.flash("mtd0", 0, 64<<20, stock) }},
		"only the chip is shown": {commandLine: "boot_medium=qspi", want: "/dev/mtd2 at 0x300000",
			prepare: func(r *recovery) { r.flash("mtd2", 0, 64<<20, stock) }},
		"two chips": {commandLine: "boot_medium=qspi", refusal: "different chips",
			prepare: func(r *recovery) { r.flash("mtd9", 0, 64<<20, "a=b\n") }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecovery(t)
			root := r.Root
			r.write("/proc/cmdline", c.commandLine)
			if c.config != "" {
				r.write(toolsConfig, c.config)
			}
			if c.prepare != nil {
				c.prepare(&r)
			}
			var found area
			place, err := r.choose()
			if err == nil {
				found, _, err = r.load(place)
			}
			if c.refusal != "" {
				assert.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, root+c.want, found.String())
		})
	}
}

func TestWhatIsInDoubtIsRefused(t *testing.T) {
	for cause, corrupt := range map[string]func(*recovery){
		"CRC is wrong":           func(r *recovery) { r.corrupt("/dev/mmcblk0") },
		"of another format":      func(r *recovery) { r.store("/dev/mmcblk0", at, stock, "-r") },
		`no variable "recovery"`: func(r *recovery) { r.store("/dev/mmcblk0", at, "bootcmd=run other\n") },
		"too full":               func(r *recovery) { r.store("/dev/mmcblk0", at, "recovery="+strings.Repeat("x", size-32)+"\n") },
		"no firmware":            func(r *recovery) { r.write("/dev/mmcblk0", "") },
		"not a flash device":     func(r *recovery) { r.Place = "nor" },
		"setenv bootcmd 'if":     func(r *recovery) { r.Board.UBoot.Environment = board.Environment{} },
	} {
		r := newRecovery(t)
		r.Place = "emmc"
		corrupt(&r)
		_, err := Plan(r.Options)
		assert.ErrorContains(t, err, cause)
	}
}

func TestAnEnvironmentThatChangedMeanwhileIsLeftAlone(t *testing.T) {
	r := newRecovery(t)
	r.Place = "emmc"
	change, err := Plan(r.Options)
	require.NoError(t, err)
	r.store("/dev/mmcblk0", at, stock+"new=variable\n")
	before := r.read("/dev/mmcblk0")
	assert.ErrorContains(t, change.Apply(), "left alone")
	assert.True(t, bytes.Equal(before, r.read("/dev/mmcblk0")))
}

func TestAWriteToFlashCoversWholeEraseBlocks(t *testing.T) {
	for offset, want := range map[int64][2]int64{0: {0, 0x10000}, 0x1e000: {0x10000, 0x10000}, 0x1f000: {0x10000, 0x20000}} {
		start, length := area{offset: offset, size: size, eraseSize: 0x10000}.blocks()
		assert.Equal(t, want, [2]int64{start, length})
	}
}
