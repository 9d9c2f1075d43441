//go:build linux

package pid1

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// inputEvent is the kernel's struct input_event.
type inputEvent struct {
	Time       unix.Timeval
	Type, Code uint16
	Value      int32
}

const keyEvent, powerKey, keyPressed = 1, 116, 1

// inputScan is how often init looks for new input devices, because a driver may find its button late.
const inputScan = 15 * time.Second

// watchPowerButton returns a channel that is closed when the power key of any input device is pressed.
func watchPowerButton() <-chan struct{} {
	pressed := make(chan struct{})
	press := sync.OnceFunc(func() { close(pressed) })
	var watched sync.Map
	go func() {
		for ; ; time.Sleep(inputScan) {
			devices, _ := filepath.Glob("/dev/input/event*") // The pattern is valid.
			for _, path := range devices {
				if _, already := watched.LoadOrStore(path, true); already {
					continue
				}
				go func() {
					defer watched.Delete(path)
					if device, err := os.Open(path); err == nil { // It may have been unplugged.
						defer device.Close()
						if awaitPowerKey(device) {
							press()
						}
					}
				}()
			}
		}
	}()
	return pressed
}

// awaitPowerKey returns false if the device goes away first.
func awaitPowerKey(device io.Reader) bool {
	var event inputEvent
	for binary.Read(device, binary.NativeEndian, &event) == nil {
		if event.Type == keyEvent && event.Code == powerKey && event.Value == keyPressed {
			return true
		}
	}
	return false
}
