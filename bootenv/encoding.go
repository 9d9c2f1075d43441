package bootenv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"
)

const (
	copySize = 4096
	// none stands for an empty value, which to U-Boot would mean "delete the variable".
	none = "none"
)

var ubootFormat = storedFormat{
	copyOffsets: []int64{0, CopyDistance}, copySize: copySize, encode: State.encode, decode: decode,
	environment: func(name, value string) []byte { return ubootEnvironment(name + "=" + value) },
	pack:        func(script []byte) []byte { return scriptImage(string(script)) },
}

// variables are the names in a copy of the boot state, in the order in which U-Boot exports them.
var variables = []string{
	"mks_committed", "mks_format", "mks_memo", "mks_reason", "mks_sequence", "mks_trial", "mks_tries",
}

// shellSafe matches the values that U-Boot's shell leaves unchanged.
var shellSafe = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9.,:_-]{0,127})?$`)

// orEmpty returns the value that a stored word stands for.
func orEmpty(stored string) string {
	if stored == none {
		return ""
	}
	return stored
}

func storable(text string) bool { return shellSafe.MatchString(text) && text != none }

// check returns an error if the state is not valid. The boot script applies the same rule.
func (s State) check() error {
	switch {
	case s.Committed != A && s.Committed != B:
		return fmt.Errorf("the committed slot is %q, not A or B", s.Committed)
	case s.Trial != NoSlot && s.Trial != s.Committed.Other():
		return fmt.Errorf("slot %q can't be on trial while %s is committed", s.Trial, s.Committed)
	case s.Tries < 0 || s.Tries > 9:
		// One digit reads the same to U-Boot's hexadecimal and decimal commands.
		return fmt.Errorf("%d tries are outside 0 to 9", s.Tries)
	case s.Sequence == 0:
		return errors.New("the sequence number is 0")
	}
	return nil
}

// checkStorable is check, and also refuses text that a loader's shell would change.
func (s State) checkStorable() error {
	for _, text := range []string{string(s.Reason), s.Memo} {
		if !storable(text) {
			return fmt.Errorf("%q can't be stored: use up to 128 letters, digits and .,:_- other than %q", text, none)
		}
	}
	return s.check()
}

func (s State) encode() ([]byte, error) {
	if err := s.checkStorable(); err != nil {
		return nil, err
	}
	values := []string{
		string(s.Committed), strconv.Itoa(Format), s.Memo, string(s.Reason),
		strconv.FormatUint(s.Sequence, 16), string(s.Trial), strconv.Itoa(s.Tries),
	}
	for i, name := range variables {
		values[i] = name + "=" + cmp.Or(values[i], none)
	}
	return ubootEnvironment(values...), nil
}

// ubootEnvironment returns the same bytes as U-Boot's "env export -c": a CRC, NUL-terminated name=value pairs, and
// zeros.
func ubootEnvironment(pairs ...string) []byte {
	block := make([]byte, copySize)
	copy(block[crc32.Size:], strings.Join(pairs, "\x00"))
	binary.LittleEndian.PutUint32(block, crc32.ChecksumIEEE(block[crc32.Size:]))
	return block
}

func decode(block []byte) (State, error) {
	data := block[crc32.Size:]
	if binary.LittleEndian.Uint32(block) != crc32.ChecksumIEEE(data) {
		return State{}, errors.New("wrong CRC")
	}
	data, _, _ = bytes.Cut(data, []byte{0, 0})
	env := map[string]string{}
	for pair := range strings.SplitSeq(string(data), "\x00") {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	if format := env["mks_format"]; format != strconv.Itoa(Format) {
		return State{}, fmt.Errorf("format %q, not %d", format, Format)
	}
	for _, name := range variables {
		if env[name] == "" {
			return State{}, fmt.Errorf("%s is missing", name)
		}
	}

	s := State{
		Committed: Slot(orEmpty(env["mks_committed"])),
		Trial:     Slot(orEmpty(env["mks_trial"])),
		Reason:    Reason(orEmpty(env["mks_reason"])),
		Memo:      orEmpty(env["mks_memo"]),
	}
	// The boot script accepts any text in these two, such as a value set by hand. A value that encode would refuse
	// must not block the next write.
	if !storable(string(s.Reason)) {
		s.Reason = "unreadable"
	}
	if !storable(s.Memo) {
		s.Memo = ""
	}
	// The script compares numbers as text, so each has only one spelling.
	s.Sequence, _ = strconv.ParseUint(env["mks_sequence"], 16, 64)
	s.Tries, _ = strconv.Atoi(env["mks_tries"])
	if strconv.FormatUint(s.Sequence, 16) != env["mks_sequence"] || strconv.Itoa(s.Tries) != env["mks_tries"] {
		return State{}, fmt.Errorf("sequence %q or tries %q is not a plain number", env["mks_sequence"], env["mks_tries"])
	}
	if err := s.check(); err != nil {
		return State{}, err
	}
	return s, nil
}
