package order

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/backup/destination"
)

var example = Order{
	Format: 1, Backup: "box-1/00000001-20260102T030405Z", Key: "a key\n",
	Destination: destination.Settings{Place: "https://s3.example.com/bucket/site", Login: "user:password", Region: "here"},
}

func cut(stored []byte) (o *Order, rest string, err error) {
	reader := bufio.NewReader(bytes.NewReader(stored))
	o, err = Cut(reader)
	left, _ := io.ReadAll(reader)
	return o, string(left), err
}

func TestFrameOfFormat1StillOpens(t *testing.T) {
	golden, err := os.ReadFile("testdata/format1.bin")
	require.NoError(t, err)
	require.Equal(t, golden, example.Frame())
	o, rest, err := cut(append(golden, "the cluster"...))
	require.NoError(t, err)
	require.Equal(t, &example, o)
	require.Equal(t, "the cluster", rest)
}

func TestBackupWithoutAFrameIsLeftWhole(t *testing.T) {
	for _, stored := range []string{"", "short", "\x28\xb5\x2f\xfd a backup of the cluster"} {
		o, rest, err := cut([]byte(stored))
		require.NoError(t, err)
		require.Nil(t, o)
		require.Equal(t, stored, rest)
	}
}

func TestZstdSkipsTheFrame(t *testing.T) {
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()
	data, err := decoder.DecodeAll(zstd.EncodeTo(example.Frame(), []byte("tar")), nil)
	require.NoError(t, err)
	require.Equal(t, "tar", string(data))
}

func TestFrameThatCantBeReadGivesItsCause(t *testing.T) {
	frame := example.Frame()
	_, _, err := cut(frame[:len(frame)-1])
	require.ErrorContains(t, err, "is damaged")
	_, _, err = cut(bytes.Replace(frame, []byte(`"format":1`), []byte(`"format":2`), 1))
	require.ErrorContains(t, err, "has format 2")
	_, err = Cut(bufio.NewReader(iotest.ErrReader(syscall.EIO)))
	require.ErrorIs(t, err, syscall.EIO)
}

func FuzzCut(f *testing.F) {
	f.Add(example.Frame())
	f.Add([]byte("\x5d\x2a\x4d\x18\xff\xff\xff\xff{}"))
	f.Add([]byte("\x5d\x2a\x4d\x18\x04\x00\x00\x00null"))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if o, _, _ := cut(stored); o != nil {
			again, _, err := cut(o.Frame())
			require.NoError(t, err)
			require.Equal(t, o, again)
		}
	})
}
