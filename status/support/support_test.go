package support

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func onlyFile(t *testing.T, fill func(*Bundle)) string {
	var out bytes.Buffer
	b := New(&out, []string{"planted", "http://user:pass%20word@proxy.example.com"})
	fill(b)
	require.NoError(t, b.Close())
	zip, err := gzip.NewReader(&out)
	require.NoError(t, err)
	archive := tar.NewReader(zip)
	_, err = archive.Next()
	require.NoError(t, err)
	text, err := io.ReadAll(archive)
	require.NoError(t, err)
	return string(text)
}

func TestSecretsAreHiddenAndTheRestStays(t *testing.T) {
	digest := "image sha256:" + strings.Repeat("ab", 32)
	for text, want := range map[string]string{
		"a planted b, pass word":                   "a <hidden> b, <hidden>",
		"token abcdef.0123456789abcdef ok":         "token abcdef.<hidden> ok",
		"https://me:mine@host/r":                   "https://<hidden>@host/r",
		"Authorization: Bearer abcdefgh123":        "Authorization: Bearer <hidden>",
		"GET /r?X-Signature=123&part=2":            "GET /r?X-Signature=<hidden>&part=2",
		`password = "a" {"token":"b"} password: c`: `password = "<hidden>" {"token":"<hidden>"} password: <hidden>`,
		"spec.bootstrapToken: it has expired":      "spec.bootstrapToken: it has expired",
		"key: LS0tLS1CRUdJTiBFQw== next":           "key: <hidden> next",
		"-----BEGIN EC PRIVATE KEY-----\nx":        "<hidden>",
		digest:                                     digest,
	} {
		assert.Equal(t, want, onlyFile(t, func(b *Bundle) { b.Add("a", []byte(text), nil) }))
	}
	assert.Equal(t, "\nmonok8s: no <hidden>\n", onlyFile(t, func(b *Bundle) { b.Add("a", nil, errors.New("no planted")) }))
}

func TestALongLogIsCutBetweenLines(t *testing.T) {
	file, rest := filepath.Join(t.TempDir(), "a.log"), strings.Repeat("x", tailSize-5)
	require.NoError(t, os.WriteFile(file, []byte("planted\n"+rest), 0o600))
	assert.True(t, rest == onlyFile(t, func(b *Bundle) { b.AddFiles(file) }))
}
