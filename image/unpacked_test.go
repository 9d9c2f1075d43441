package image

import (
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzUnpackedIsRefusedOrReadsAsItsHeadAndImage(f *testing.F) {
	body, err := index{exampleManifest(), []chunk{
		{span: span{size: 2 * readBurst}, frameSize: 20}, {span: span{size: 1}, frameSize: 9},
	}}.encode()
	require.NoError(f, err)
	f.Add(body, true, uint16(0), int64(0), uint32(3*readBurst))
	f.Add(body, true, uint16(blockSize+1), int64(readBurst-1), uint32(readBurst))
	f.Add(body, true, uint16(1), int64(-1), uint32(1))
	f.Add(body, true, uint16(1), int64(toEnd), uint32(1))
	f.Add(body, false, uint16(0), int64(0), uint32(1))
	disk := noise(1, 3*readBurst)
	f.Fuzz(func(t *testing.T, head []byte, seal bool, start uint16, offset int64, size uint32) {
		if seal { // A mutated head would hardly ever match its own hash.
			sealed, err := indexEnvelope.seal(head, nil)
			require.NoError(t, err)
			head = appendField(le.AppendUint32(nil, headMagic), sealed)
		}
		release, err := NewUnpacked(head)
		if err != nil {
			return
		}
		require.Greater(t, release.Size(), int64(len(head)))
		require.LessOrEqual(t, release.Size(), int64(len(head))+maxImageSize)
		reader, err := release.Open(t.Context(), writeFile(t, disk), int64(start))
		require.NoError(t, err)
		defer reader.Close()

		// The disk may end before the image does.
		want := slices.Concat(head, disk[start:])
		whole := release.Size() <= int64(len(want))
		want = want[:min(int64(len(want)), release.Size())]
		got := make([]byte, 1+size%(4*readBurst))
		for _, at := range []int64{offset, offset / 2, offset} {
			n, err := reader.ReadAt(got, at)
			if at < 0 {
				require.Error(t, err)
				continue
			}
			rest := want[min(at, int64(len(want))):]
			require.LessOrEqual(t, n, len(rest))
			require.Equal(t, sum(rest[:n]), sum(got[:n]))
			require.Equal(t, n < len(got), err != nil)
			if whole && err != nil {
				require.ErrorIs(t, err, io.EOF)
				require.Len(t, rest, n)
			}
		}
	})
}
