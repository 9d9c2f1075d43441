package bootcmd

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

var errInvalid = errors.New("its CRC is wrong, so it is missing, damaged or of another format; " +
	"ctl won't create one, so restore the vendor's")

// environment keeps each name=value as it was found, in order.
type environment struct {
	pairs []string
	size  int
	// filler is zero from saveenv, and 0xff from mkenvimage.
	filler byte
}

// parse decodes a CRC, NUL-terminated pairs, one more NUL, and filler.
func parse(block []byte) (environment, error) {
	data := block[crc32.Size:]
	if binary.LittleEndian.Uint32(block) != crc32.ChecksumIEEE(data) {
		return environment{}, errInvalid
	}
	env := environment{size: len(block), filler: data[len(data)-1]}
	for len(data) > 0 && data[0] != 0 {
		var pair []byte
		pair, data, _ = bytes.Cut(data, []byte{0})
		env.pairs = append(env.pairs, string(pair))
	}
	return env, nil
}

// get returns a variable's value. If there are several, the last one counts, as in U-Boot.
func (e environment) get(name string) string {
	for _, pair := range slices.Backward(e.pairs) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// with returns the encoded environment, with one variable set.
func (e environment) with(name, value string) ([]byte, error) {
	pairs := slices.Clone(e.pairs)
	for i, pair := range pairs {
		if strings.HasPrefix(pair, name+"=") {
			pairs[i] = name + "=" + value
		}
	}
	if !slices.Contains(pairs, name+"="+value) {
		pairs = append(pairs, name+"="+value)
	}
	data := strings.Join(pairs, "\x00") + "\x00\x00"
	if over := crc32.Size + len(data) - e.size; over > 0 {
		return nil, fmt.Errorf("it is %d bytes too full for the new %s; delete a variable of your own first", over, name)
	}
	block := bytes.Repeat([]byte{e.filler}, e.size)
	copy(block[crc32.Size:], data)
	binary.LittleEndian.PutUint32(block, crc32.ChecksumIEEE(block[crc32.Size:]))
	return block, nil
}
