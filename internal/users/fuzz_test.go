package users

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/kube"
)

func FuzzNoOtherCopyTakesBackARevocation(f *testing.F) {
	golden, err := os.ReadFile("testdata/users-1.json")
	require.NoError(f, err)
	f.Add(golden, []byte(`{"format": 1, "credentials": [{"id": "three", "role": "admin"}, {"id": "\"}\n---", "role": "admin"}]}`))
	f.Fuzz(func(t *testing.T, onNode, inCluster []byte) {
		var a, b List
		if jsonfile.Decode("a", onNode, Format, &a) != nil || jsonfile.Decode("b", inCluster, Format, &b) != nil {
			return
		}
		merged := List{}.Merge(a).Merge(b)
		require.Equal(t, merged, merged.Merge(a))
		require.Equal(t, a.Retired || b.Retired, merged.Retired)
		for _, c := range append(a.Credentials, b.Credentials...) {
			if _, err := merged.RoleOf(named(c.Name, c.ID)); c.Revoked {
				require.ErrorContains(t, err, "is revoked")
			}
		}

		// No ID may break out of the manifest.
		objects, err := kube.Parse([]byte(merged.binding(adminBinding, "cluster-admin", Admin)))
		require.NoError(t, err)
		require.Len(t, objects, 1)
		require.Equal(t, bindingRef(adminBinding), objects[0].Ref)
	})
}
