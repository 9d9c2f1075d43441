package yamlfile

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzManifestsAreRefusedOrJSON(f *testing.F) {
	f.Add([]byte("# A comment.\n---\nb: 0644\na: &x [yes]\nc: *x\n---\n...\n"))
	f.Add([]byte("{\"b\": 420,\n\"a\": true}\n\n{\"c\": \"x\"}"))
	f.Add([]byte("a:\n\tb: 1\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		manifests, err := Manifests(stream)
		if err != nil {
			return
		}
		for _, m := range manifests {
			require.True(t, json.Valid(m.JSON), "%s", m.JSON)
			require.Positive(t, m.Line)
			// A release stores rendered objects as this JSON. Only the replacement character has two spellings in it.
			if bytes.HasPrefix(m.JSON, []byte("{")) && !bytes.Contains(m.JSON, []byte(`\ufffd`)) {
				again, err := Manifests(m.JSON)
				require.NoError(t, err)
				require.Len(t, again, 1)
				require.Equal(t, string(m.JSON), string(again[0].JSON))
			}
		}
	})
}
