package bootenv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	sectorSize = 512
	mib        = 1 << 20
	// grubSignature starts each of GRUB's environment blocks. GRUB neither reads nor writes a block without it.
	grubSignature = "# GRUB Environment Block\n"
	// grubLineLimit keeps room in a copy for the longer sequence numbers and reasons that the script writes.
	grubLineLimit = 200
)

// GRUB can't rewrite a copy that a power cut has torn, so it gets four copies and skips the torn ones. Linux repairs
// them. The first MiB is for the file system through which GRUB writes.
var grubFormat = storedFormat{
	copyOffsets: []int64{1 * mib, 5 * mib, 9 * mib, 13 * mib}, copySize: sectorSize,
	encode: State.encodeForGRUB, decode: decodeFromGRUB,
	environment: func(name, value string) []byte { return grubEnvironment(name + "=" + value) },
	pack: func(script []byte) []byte {
		return slices.Concat(script, bytes.Repeat([]byte("\n"), max(0, scriptRoom-len(script))))
	},
}

// grubStatePattern matches a valid state: the format, the sequence number, the committed slot with the one on trial,
// the tries, the reason and the memo. The script has the same pattern. GRUB compares numbers of 32 bits.
const grubStatePattern = `^2 ([1-9][0-9]{0,8}) (A none|B none|A B|B A) ([0-9]) ` +
	`([A-Za-z0-9][A-Za-z0-9.,:_-]*) ([A-Za-z0-9][A-Za-z0-9.,:_-]*)$`

var grubState = regexp.MustCompile(grubStatePattern)

// StateFile is a file of the bootstate partition's FAT file system, and the sector that holds it.
type StateFile struct {
	Name   string
	Offset int64
}

// GRUBFiles lists the files that GRUB writes. It can write only to a file that exists, and only in place.
func GRUBFiles() []StateFile {
	files := []StateFile{{"script", scriptStatusOffset}}
	for i, at := range grubFormat.copyOffsets {
		files = append(files, StateFile{fmt.Sprint("state", i), at})
	}
	return files
}

// encodeForGRUB stores the state twice. GRUB's script has no checksums, but it can compare.
func (s State) encodeForGRUB() ([]byte, error) {
	if err := s.checkStorable(); err != nil {
		return nil, err
	}
	line := fmt.Sprintf("%d %d %s %s %d %s %s", GRUBFormat, s.Sequence, s.Committed, cmp.Or(s.Trial, none), s.Tries,
		cmp.Or(s.Reason, none), cmp.Or(s.Memo, none))
	if len(line) > grubLineLimit || !grubState.MatchString(line) {
		return nil, fmt.Errorf("%q is too long to be stored", line)
	}
	return grubEnvironment("mks_state="+line, "mks_again="+line), nil
}

// grubEnvironment returns the same bytes as GRUB's save_env.
func grubEnvironment(pairs ...string) []byte {
	block := bytes.Repeat([]byte("#"), sectorSize)
	copy(block, grubSignature+strings.Join(pairs, "\n")+"\n")
	return block
}

func decodeFromGRUB(block []byte) (State, error) {
	text, signed := strings.CutPrefix(string(block), grubSignature+"mks_state=")
	line, rest, _ := strings.Cut(text, "\n")
	if !signed || !strings.HasPrefix(rest, "mks_again="+line+"\n") {
		return State{}, errors.New("it is damaged")
	}
	fields := grubState.FindStringSubmatch(line)
	if fields == nil {
		return State{}, fmt.Errorf("%q is not a boot state of format %d", line, GRUBFormat)
	}
	text = fields[2]
	s := State{Committed: Slot(text[:1]), Trial: Slot(orEmpty(text[2:])), Reason: Reason(orEmpty(fields[4]))}
	s.Sequence, _ = strconv.ParseUint(fields[1], 10, 64) // The pattern has checked both numbers.
	s.Tries, _ = strconv.Atoi(fields[3])
	s.Memo = orEmpty(fields[5])
	if _, err := s.encodeForGRUB(); err != nil {
		// A value that was set by hand must not block the next write.
		s.Reason, s.Memo = "unreadable", ""
	}
	return s, nil
}
