package repository

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
)

// An object is compressed with zstd, and then encrypted with age.

// packSize is small enough for a thin link to make progress between two outages. Tests make it smaller.
var packSize = 4 << 20

// maxUnsealed keeps a forged object from taking all memory.
const maxUnsealed = 64 << 20

// sealer keeps its memory from one object to the next.
type sealer struct {
	encoder *zstd.Encoder
	out     bytes.Buffer
}

// seal returns bytes that are valid until the next call.
func (s *sealer) seal(data []byte, recipients []age.Recipient) (_ []byte, err error) {
	if s.encoder == nil {
		s.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20),
			zstd.WithEncoderCRC(false))
		if err != nil {
			return nil, err
		}
	}
	s.out.Reset()
	s.out.Grow(packSize + 64<<10) // Growing to fit each pack would double the buffer.
	encrypted, err := age.Encrypt(&s.out, recipients...)
	if err != nil {
		return nil, err
	}
	s.encoder.Reset(encrypted)
	_, err = s.encoder.Write(data)
	err = cmp.Or(err, s.encoder.Close(), encrypted.Close())
	return s.out.Bytes(), err
}

var errWrongKey = errors.New("it is not encrypted to this key")

func unseal(sealed []byte, identities []age.Identity) ([]byte, error) {
	compressed, err := age.Decrypt(bytes.NewReader(sealed), identities...)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, errWrongKey
	} else if err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	data := bytes.NewBuffer(make([]byte, 0, packSize+bytes.MinRead))
	if _, err = data.ReadFrom(io.LimitReader(decoder, maxUnsealed+1)); data.Len() > maxUnsealed {
		return nil, errors.New("it is too large")
	}
	return data.Bytes(), err
}
