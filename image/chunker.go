package image

import (
	"context"
	"hash/crc32"
	"io"
)

// These constants decide where chunks end. A reader accepts any sizes within the format's limits, but it finds chunks
// to reuse by cutting its own slots with these rules. So after a change here, the next upgrade fetches nearly
// everything. Chunks of about 128 KiB make Go binaries 3% larger than one solid frame does.
const (
	shortestCut = 64 << 10
	longestCut  = 512 << 10
	// On average, one in cutOdds blocks ends a chunk.
	cutOdds = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// cut returns the length of the first chunk of data, which holds longestCut bytes unless the image ends sooner. A file
// system moves files by whole blocks, so one block's content can decide, and no rolling hash is needed.
func cut(data []byte) int {
	limit := min(len(data), longestCut)
	for end := shortestCut; end < limit; end += blockSize {
		if crc32.Checksum(data[end-blockSize:end], castagnoli)%cutOdds == 0 {
			return end
		}
	}
	return limit
}

// eachChunk cuts all of r into chunks, until visit returns false. The data is valid only during the call.
func eachChunk(ctx context.Context, r io.Reader, visit func(offset int64, data []byte) bool) error {
	buffer := make([]byte, 8*longestCut)
	var rest []byte
	var offset int64
	for ended := false; !ended; {
		if err := ctx.Err(); err != nil {
			return err
		}
		kept := copy(buffer, rest)
		n, err := io.ReadFull(r, buffer[kept:])
		if ended = err == io.EOF || err == io.ErrUnexpectedEOF; err != nil && !ended {
			return err
		}
		for rest = buffer[:kept+n]; len(rest) >= longestCut || ended && len(rest) > 0; {
			size := cut(rest)
			if !visit(offset, rest[:size]) {
				return nil
			}
			offset, rest = offset+int64(size), rest[size:]
		}
	}
	return nil
}
