package encryption

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"

	"monok8s.io/monok8s/kubeadm/state"
)

// withCA returns a node whose CA has the key with the number 1.
func withCA(t testing.TB) state.Root {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), append(make([]byte, 31), 1))
	require.NoError(t, err)
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(t, err)
	root := state.Root(t.TempDir())
	require.NoError(t, root.WriteFiles(state.FileSet{state.PKIDir + "/ca.key": text}))
	return root
}

// If a later release derived other keys, no Secret could be read.
func TestARecordOfFormat1GivesTheSameKeysForEver(t *testing.T) {
	golden := &corev1.ConfigMap{Data: map[string]string{
		"record.json": `{"format": 1, "keys": ["old", "current", "next"], "write": "current",
			"rewritten": "current", "loaded": ["a"]}`,
	}}
	r, err := InCluster.In(golden)
	require.NoError(t, err)
	assert.Equal(t, "waiting for b to load the key next", r.Describe([]string{"a", "b"}))
	root := withCA(t)
	file, err := r.File(root)
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/encryption-1.json")
	require.NoError(t, err)
	assert.Equal(t, string(want), string(file))

	require.NoError(t, root.WriteFiles(state.FileSet{state.EncryptionConfig: file}))
	assert.ElementsMatch(t, r.Keys, Own(root).Keys)
	assert.Equal(t, "current", Own(root).Write)
}

func TestAFirstKeyIsOnlyReadUntilEveryControlPlaneHasIt(t *testing.T) {
	root, planes := withCA(t), []string{"a", "b"}
	var r Record
	writesWith := func() string {
		file, err := r.File(root)
		require.NoError(t, err)
		require.NoError(t, root.WriteFiles(state.FileSet{state.EncryptionConfig: file}))
		require.Equal(t, r.Keys, Own(root).Keys)
		return Own(root).Write
	}
	r.AddKey()
	r.MarkLoaded("a", planes)
	assert.Empty(t, writesWith())
	r.MarkLoaded("b", planes)
	assert.Equal(t, r.Latest(), writesWith())
	assert.Equal(t, planes, r.Waiting(planes), "each must load the new order too")
	assert.False(t, r.IsSettled())
}

// A node that finds keys in its file must find the same in the file that it then writes.
func FuzzOwn(f *testing.F) {
	golden, err := os.ReadFile("testdata/encryption-1.json")
	require.NoError(f, err)
	f.Add(golden)
	f.Add([]byte(`{"resources": [{"providers": [{"identity": {}}, {"secretbox": {"keys": [{"name": "a"}]}}]}]}`))
	f.Add([]byte(`{"resources": [{"providers": [{"identity": {}}, {"secretbox": {}}]}]}`))
	root := withCA(f)
	read := func(t *testing.T, file []byte) Record {
		require.NoError(t, os.WriteFile(root.Path(state.EncryptionConfig), file, 0o600))
		var r Record
		r.Adopt(Own(root))
		return r
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		r := read(t, file)
		next, err := r.File(root)
		require.NoError(t, err)
		again := read(t, next)
		require.ElementsMatch(t, r.Keys, again.Keys)
		require.Equal(t, r.Write, again.Write)
	})
}
