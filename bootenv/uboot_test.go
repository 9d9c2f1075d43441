package bootenv_test

import (
	"bufio"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/internal/paths"
)

// echoKernel is an arm64 kernel that prints its command line and resets the machine.
func echoKernel() []byte {
	words := make([]uint32, 16)
	words[0], words[4], words[6], words[14] = 0x14000010, 0x10000, 0xa, 0x644d5241 // Jump, size, flags, magic.
	kernel, _ := binary.Append(nil, binary.LittleEndian, append(words,
		0xd2a12001,             // x1 = the serial port
		0x528dec62, 0x72ae6dc2, // w2 = "cons"
		0xb8404403, 0x6b02007f, 0x54ffffc1, 0xd1001000, // find it in the device tree at x0
		0x38401403, 0x39000023, 0x35ffffc3, // print up to and with the NUL
		0x52800120, 0x72b08000, 0xd4000002, // PSCI SYSTEM_RESET
	))
	return kernel
}

// machine is real U-Boot, waiting at its prompt, with an installed disk.
type machine struct {
	layout  disk.Layout
	board   board.Board
	keys    io.Writer
	output  *os.File
	console *bufio.Reader
	// lastBoot is what the console showed.
	lastBoot string
}

// newMachine puts each of scripts on the boot partition beside the real one.
func newMachine(t *testing.T, driveOptions string, scripts ...disk.File) *machine {
	t.Helper()
	path := t.TempDir() + "/disk.img"
	release := disktest.Release(t, disktest.Manifest("v1.36.3"))
	require.NoError(t, disk.Install(t.Context(), disk.InstallOptions{Disk: path, Image: release, Config: scripts}))
	layout, err := disk.Read(path)
	require.NoError(t, err)

	qemu := exec.CommandContext(t.Context(), "qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a57", "-m", "256",
		"-nic", "none", "-display", "none", "-monitor", "none", "-serial", "stdio",
		"-bios", "/usr/lib/u-boot/qemu_arm64/u-boot.bin",
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+path+driveOptions, "-device", "virtio-blk-pci,drive=disk")
	keys, err := qemu.StdinPipe()
	require.NoError(t, err)
	output, input, err := os.Pipe()
	require.NoError(t, err)
	defer input.Close()
	qemu.Stdout, qemu.Stderr = input, input
	require.NoError(t, qemu.Start())
	t.Cleanup(func() {
		_ = qemu.Wait() // The end of the test has killed it.
		output.Close()
	})
	m := &machine{layout, qemuBoard(t), keys, output, bufio.NewReader(output), ""}
	m.stopAtPrompt(t)
	return m
}

func qemuBoard(t *testing.T) board.Board {
	b, err := board.Get(disktest.Board)
	require.NoError(t, err)
	return b
}

func (m *machine) readUntil(t *testing.T, ends ...string) string {
	t.Helper()
	require.NoError(t, m.output.SetReadDeadline(time.Now().Add(2*time.Minute)))
	var text strings.Builder
	for {
		c, err := m.console.ReadByte()
		require.NoError(t, err, "waiting for %q after:\n%s", ends, &text)
		text.WriteByte(c)
		for _, end := range ends {
			if strings.HasSuffix(text.String(), end) {
				return text.String()
			}
		}
	}
}

func (m *machine) press(t *testing.T, keys string) {
	_, err := io.WriteString(m.keys, keys)
	require.NoError(t, err)
}

func (m *machine) stopAtPrompt(t *testing.T) {
	m.readUntil(t, "stop autoboot")
	m.press(t, " ")
	m.readUntil(t, "=> ")
}

// boot runs a script as the board's distro boot does, and returns the kernel's command line.
func (m *machine) boot(t *testing.T, script string) string {
	t.Helper()
	m.press(t, "setenv boot_scripts "+script+"; run bootcmd_virtio0\n")
	m.lastBoot = m.readUntil(t, "\x00", "=> ", "resetting in")
	t.Log(m.lastBoot)
	line := regexp.MustCompile(`(?s)Starting kernel.*\n(console=.*)\x00`).FindStringSubmatch(m.lastBoot)
	require.NotNil(t, line, "no kernel started")
	m.stopAtPrompt(t)
	return line[1]
}

func (m *machine) writeAt(t *testing.T, at int64, data []byte) {
	f, err := os.OpenFile(m.layout.Path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer f.Close()
	_, err = f.WriteAt(data, at)
	require.NoError(t, err)
}

func (m *machine) setCopies(t *testing.T, copies [2][]byte) {
	for i, block := range copies {
		m.writeAt(t, bootenv.DiskOffset+int64(i)*bootenv.CopyDistance, block)
	}
}

func (m *machine) copies(t *testing.T) (copies [2][]byte) {
	f, err := os.Open(m.layout.Path)
	require.NoError(t, err)
	defer f.Close()
	for i := range copies {
		copies[i] = make([]byte, 4096)
		_, err = f.ReadAt(copies[i], bootenv.DiskOffset+int64(i)*bootenv.CopyDistance)
		require.NoError(t, err)
	}
	return copies
}

// damage describes a fault in a slot.
type damage string

const (
	whole       damage = ""
	halfWritten damage = "half written"
	notAKernel  damage = "not a kernel"
	noInitramfs damage = "no initramfs"
)

// flash fills a slot with a release whose kernel arguments say from=SLOT.
func (m *machine) flash(t *testing.T, slot bootenv.Slot, d damage) {
	b := m.board
	b.KernelArgs = []string{"from=" + string(slot)}
	m.flashFiles(t, slot, d, disk.File{Name: paths.KernelArgs, Data: bootenv.KernelArgs(b)})
}

// flashFiles fills a slot with a kernel, an initramfs and more.
func (m *machine) flashFiles(t *testing.T, slot bootenv.Slot, d damage, more ...disk.File) {
	files := append([]disk.File{
		{Name: paths.Initramfs, Data: []byte("initramfs")}, {Name: paths.Kernel, Data: echoKernel()},
	}, more...)
	switch d {
	case notAKernel:
		files[1].Data = make([]byte, 4096)
	case noInitramfs:
		files = files[1:]
	}
	data, err := os.ReadFile(disktest.Ext4(t, files...))
	require.NoError(t, err)
	if d == halfWritten {
		clear(data[:4096])
	}
	m.writeAt(t, m.layout.Slot(slot).Offset, data)
}
