package bootenv

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzGRUBStateCanBeWrittenBack(f *testing.F) {
	golden, err := os.ReadFile("testdata/state-2.bin")
	require.NoError(f, err)
	f.Add("2 26 A B 3 none none", golden)
	f.Add("2 999999999 B none 0 guessed "+strings.Repeat("m", 200), []byte(grubSignature))
	f.Fuzz(func(t *testing.T, line string, sector []byte) {
		// Few random sectors hold the same line twice, so a second one is built that does.
		for _, block := range [][]byte{sector, grubEnvironment("mks_state="+line, "mks_again="+line)} {
			state, err := decodeFromGRUB(block)
			if err != nil {
				continue
			}
			require.NoError(t, state.check())

			// Otherwise a state that was edited by hand could never be changed again.
			_, next := state.Next()
			for _, changed := range []State{next, state.Commit(), state.Fail(ReasonUnhealthy)} {
				written, err := changed.encodeForGRUB()
				require.NoError(t, err)
				require.True(t, bytes.HasSuffix(written, []byte("#")), "the state fills its sector")
				again, err := decodeFromGRUB(written)
				require.NoError(t, err)
				require.Equal(t, changed, again)
			}
		}
	})
}
