package fileserver

import (
	"bytes"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
)

func FuzzTextWithAPrivateKeyIsWithheld(f *testing.F) {
	f.Add([]byte("images: []\n"))
	f.Add([]byte("\x28\xb5\x2f\xfd\x00\x00")) // It starts as zstd does.
	f.Fuzz(func(t *testing.T, start []byte) {
		data := append(bytes.Clone(start), "\n-----BEGIN EC PRIVATE KEY-----\n"...)
		info, err := fstest.MapFS{"file": {Data: data, Mode: 0o644}}.Stat("file")
		require.NoError(t, err)

		withheld := checkContent(bytes.NewReader(data), info)

		// A program, which has NUL bytes, and a release are served. After a byte-order mark, the key is other characters.
		isUTF16 := bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
		if !bytes.Contains(data, []byte{0}) && !image.IsRelease(bytes.NewReader(data)) && !isUTF16 {
			require.Error(t, withheld)
		}
	})
}
