//go:build linux

// Package clock keeps a node's time: from NTP, in the board's RTC, and in a file
// for a board that has none.
package clock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/beevik/ntp"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/durable"
)

const (
	format = 1
	// stepAt is the offset from which the clock is stepped. A smaller offset is slewed, so that time doesn't jump.
	stepAt       = 500 * time.Millisecond
	queryTimeout = 3 * time.Second
)

type saved struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
}

// Save writes a time to the file that Floor reads.
func Save(file string, now time.Time) error {
	data, err := json.Marshal(saved{format, now.UTC().Truncate(time.Second)})
	if err != nil {
		return err
	}
	return durable.WriteFile(file, append(data, '\n'), 0o644)
}

// Floor returns the earliest possible current time: the saved time or the release's build time, whichever is later.
func Floor(file, buildTime string) time.Time {
	floor, _ := time.Parse(time.RFC3339, buildTime) // A release may have none.
	var s saved
	if data, _ := os.ReadFile(file); json.Unmarshal(data, &s) == nil && s.Time.After(floor) {
		return s.Time
	}
	return floor
}

// Advance sets the clock to floor, if it is behind that.
func Advance(floor time.Time) error {
	if behind := time.Until(floor); behind > 0 {
		return set(floor)
	}
	return nil
}

func set(now time.Time) error {
	value := unix.NsecToTimeval(now.UnixNano())
	return os.NewSyscallError("settimeofday", unix.Settimeofday(&value))
}

// Reading is the offset that a server reports for the clock.
type Reading struct {
	Server string
	Offset time.Duration
}

// Ask queries all servers at once, and returns the median reading, so that one wrong server of three does no harm. It
// refuses a time before notBefore.
func Ask(ctx context.Context, servers []string, notBefore time.Time) (Reading, error) {
	readings, errs := make([]Reading, len(servers)), make([]error, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() {
			offset, err := ask(ctx, server)
			if then := time.Now().Add(offset); err == nil && then.Before(notBefore) {
				err = fmt.Errorf("it says %s, which is before the release was built", then.UTC().Format(time.DateOnly))
			}
			if err != nil {
				errs[i] = fmt.Errorf("the NTP server %s: %w", server, err)
			} else {
				readings[i] = Reading{server, offset}
			}
		})
	}
	asking.Wait()
	if readings = slices.DeleteFunc(readings, func(r Reading) bool { return r.Server == "" }); len(readings) == 0 {
		return Reading{}, errors.Join(append(errs, errors.New("no NTP server has given the time"))...)
	}
	// With an even number of readings, take the middle one that is nearer to the clock.
	slices.SortFunc(readings, func(a, b Reading) int { return int((a.Offset - b.Offset).Milliseconds()) })
	if low, high := readings[(len(readings)-1)/2], readings[len(readings)/2]; low.Offset.Abs() < high.Offset.Abs() {
		return low, nil
	}
	return readings[len(readings)/2], nil
}

func ask(ctx context.Context, server string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	response, err := ntp.QueryWithOptions(server,
		ntp.QueryOptions{Timeout: queryTimeout, Dialer: func(_, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "udp", address)
		}})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, errors.New("it doesn't answer")
	} else if err != nil {
		return 0, err
	}
	return response.ClockOffset, response.Validate()
}

// Correct adds offset to the clock, and reports whether it stepped the clock.
func Correct(offset time.Duration) (stepped bool, err error) {
	if offset.Abs() >= stepAt {
		return true, set(time.Now().Add(offset))
	}
	_, err = unix.Adjtimex(&unix.Timex{Modes: unix.ADJ_OFFSET_SINGLESHOT, Offset: offset.Microseconds()})
	return false, os.NewSyscallError("adjtimex", err)
}

// WriteRTC copies the clock to the board's RTC, if it has one. The kernel reads that at boot.
func WriteRTC() error {
	rtc, err := os.Open("/dev/rtc0")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer rtc.Close()
	now := time.Now().UTC().Round(time.Second)
	return os.NewSyscallError("setting the RTC", unix.IoctlSetRTCTime(int(rtc.Fd()), &unix.RTCTime{
		Sec: int32(now.Second()), Min: int32(now.Minute()), Hour: int32(now.Hour()), Wday: int32(now.Weekday()),
		Mday: int32(now.Day()), Mon: int32(now.Month()) - 1, Year: int32(now.Year()) - 1900,
	}))
}
