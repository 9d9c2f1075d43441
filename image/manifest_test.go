package image

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image/manifest"
)

// exampleKey signed the golden files, and protects nothing.
func exampleKey(t *testing.T) *PrivateKey {
	t.Helper()
	key, err := ReadPrivateKey("testdata/example.key")
	require.NoError(t, err)
	return key
}

func TestSealedManifestKeepsItsFormat(t *testing.T) {
	golden := readFile(t, "testdata/manifest-v1.bin")
	sealed, err := SealManifest(exampleManifest(), exampleKey(t))
	require.NoError(t, err)
	assert.Equal(t, golden, sealed)
	assert.Len(t, sealed, blockSize)

	public, err := ReadPublicKey("testdata/example.pub")
	require.NoError(t, err)
	opened, err := manifestEnvelope.open(bytes.NewReader(golden))
	require.NoError(t, err)
	require.NoError(t, opened.checkSigner([]PublicKey{newKey(t).Public(), public}))
	got, err := OpenManifest(bytes.NewReader(append(golden, "the rest of the slot"...)))
	require.NoError(t, err)
	assert.Equal(t, exampleManifest(), got)
}

func TestDamagedManifestIsNeverRead(t *testing.T) {
	sealed := bytes.TrimRight(readFile(t, "testdata/manifest-v1.bin"), "\x00")
	for i := range sealed {
		_, err := OpenManifest(bytes.NewReader(flipped(sealed, i)))
		assert.Error(t, err, "a flip in byte %d", i)
		_, err = OpenManifest(bytes.NewReader(sealed[:i]))
		assert.ErrorContains(t, err, "cut off")
	}
	_, err := OpenManifest(bytes.NewReader(make([]byte, blockSize)))
	assert.ErrorContains(t, err, "missing")
}

func TestManifestEditedAfterSigningIsRefused(t *testing.T) {
	golden := readFile(t, "testdata/manifest-v1.bin")
	opened, err := manifestEnvelope.open(bytes.NewReader(golden))
	require.NoError(t, err)
	edited := bytes.Replace(golden[:len(opened.whole)-sha256.Size], []byte("-r1"), []byte("-r2"), 1)
	hash := sha256.Sum256(edited)
	opened, err = manifestEnvelope.open(bytes.NewReader(append(edited, hash[:]...)))
	require.NoError(t, err)
	assert.ErrorContains(t, opened.checkSigner([]PublicKey{exampleKey(t).Public()}), "changed after it was signed")
}

func TestManifestFromALaterReleaseIsRead(t *testing.T) {
	got, err := decodeManifest([]byte(`{"version":"v1.37.0","novelty":{"a":1}}`))
	require.NoError(t, err)
	assert.Equal(t, "v1.37.0", got.Version.String())
}

func TestManifestHoldsNoTerminalEscape(t *testing.T) {
	_, err := decodeManifest([]byte(`{"board":"\u001b[2J"}`))
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "\x1b")
	_, err = SealManifest(manifest.Manifest{Base: "two\nlines"}, nil)
	assert.Error(t, err)
}

func TestSavedKeysAreReadBackAndNeverReplaced(t *testing.T) {
	name, key := filepath.Join(t.TempDir(), "site"), newKey(t)
	require.NoError(t, key.Save(name))
	assert.ErrorContains(t, newKey(t).Save(name), "already exists")

	private, err := ReadPrivateKey(name + ".key")
	require.NoError(t, err)
	public, err := ReadPublicKey(name + ".pub")
	require.NoError(t, err)
	assert.Equal(t, key.Public(), private.Public())
	assert.Equal(t, key.Public(), public)
	assert.Equal(t, "private key "+public.ID(), fmt.Sprintf("%+v", private))
	info, err := os.Stat(name + ".key")
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
}

func TestKeysThatWereMixedUpAreNamed(t *testing.T) {
	_, err := ReadPrivateKey("testdata/example.pub")
	assert.ErrorContains(t, err, "not a private key")
	_, err = ReadPublicKey("testdata/example.key")
	assert.ErrorContains(t, err, "not a public key")
}

func FuzzManifestIsRefusedOrKept(f *testing.F) {
	body, err := encodeManifest(exampleManifest())
	require.NoError(f, err)
	sealed, err := os.ReadFile("testdata/manifest-v1.bin")
	require.NoError(f, err)
	f.Add(body)
	f.Add(bytes.TrimRight(sealed, "\x00"))
	f.Add([]byte(`{"kubernetes": {}, "verity": {"dataSize": -1}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		// Few changes get past the envelope's checksum, so the body is tried bare as well.
		m, err := OpenManifest(bytes.NewReader(data))
		if err != nil {
			if m, err = decodeManifest(data); err != nil {
				return
			}
		}
		again, err := SealManifest(m, nil)
		require.NoError(t, err)
		kept, err := OpenManifest(bytes.NewReader(again))
		require.NoError(t, err)
		require.Equal(t, m, kept)
	})
}
