//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/drivers"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/supervise"
)

// kernelLog copies the kernel's messages to a log.
type kernelLog struct {
	source *os.File
	done   chan struct{}
}

// followKernel sends the kernel's messages to a log instead of the console, where they would garble the prompt. A
// panic or an oops turns the console output back on.
func (m *machine) followKernel() {
	source, err := os.Open("/dev/kmsg")
	if err != nil {
		m.screen.warn("following the kernel's log", err)
		return
	}
	log, err := supervise.OpenLog(paths.Logs, "kernel")
	if err != nil {
		m.screen.warn("keeping the kernel's log", errors.Join(err, source.Close()))
		return
	}
	k := &kernelLog{source, make(chan struct{})}
	m.kernelLog.Store(k)
	go func() {
		defer close(k.done)
		defer log.Close()
		for record := make([]byte, 8<<10); ; {
			size, err := source.Read(record)
			if err == nil {
				line := kernelLine(string(record[:size]))
				fmt.Fprintln(log, line)
				if problem := drivers.MissingFirmware(line); problem != nil {
					m.screen.warn("recording missing firmware", drivers.AddProblem("/", problem))
				}
			} else if !errors.Is(err, syscall.EPIPE) { // EPIPE means that some records were overwritten.
				return
			}
		}
	}()
	const onlyEmergencies = 1
	// This fails in a namespace.
	_, _, _ = unix.Syscall(unix.SYS_SYSLOG, unix.SYSLOG_ACTION_CONSOLE_LEVEL, 0, onlyEmergencies)
}

// kernelLine formats a record of /dev/kmsg as dmesg does.
func kernelLine(record string) string {
	header, text, _ := strings.Cut(record, ";")
	text, _, _ = strings.Cut(text, "\n")
	var micros float64
	if fields := strings.Split(header, ","); len(fields) > 2 {
		micros, _ = strconv.ParseFloat(fields[2], 64) // The text is what matters.
	}
	return fmt.Sprintf("[%12.6f] %s", micros/1e6, text)
}

func (m *machine) closeKernelLog() error {
	k := m.kernelLog.Load()
	if k == nil {
		return nil
	}
	// Reading the remaining messages takes far less than this.
	if k.source.SetReadDeadline(time.Now().Add(50*time.Millisecond)) == nil {
		<-k.done
	}
	return k.source.Close()
}
