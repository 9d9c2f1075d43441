package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func httpGet(t *testing.T, url string) (status int, body string) {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(data)
}

// startOfABackup returns a file that begins as the result of `ctl etcd snapshot` does.
func startOfABackup(t *testing.T) []byte {
	var file bytes.Buffer
	packed, err := zstd.NewWriter(&file)
	require.NoError(t, err)
	archive := tar.NewWriter(packed)
	require.NoError(t, errors.Join(archive.WriteHeader(&tar.Header{Name: "backup.json"}), archive.Close(), packed.Close()))
	return file.Bytes()
}

func TestServeWithholdsSecretsUnderAnyName(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name string, data []byte, mode os.FileMode) {
		require.NoError(t, errors.Join(os.WriteFile(name, data, mode), os.Chmod(name, mode)))
	}
	write("raw", bytes.Repeat([]byte{0, 0xff}, 4096), 0o644)
	for _, args := range []string{
		"create cluster site --control-plane cp-1=192.0.2.11/24 --worker edge-1",
		"image keygen signing",
		"image pack raw --out release.img.zst --version v1.36.3",
	} {
		got := ctl(t, strings.Fields(args)...)
		require.Zero(t, got.code, got.stderr)
	}
	secrets := []string{
		"site/secrets.yaml", "site/kubeconfig", "site/cp-1/monok8s.yaml", "site/edge-1/monok8s.yaml", "signing.key",
	}
	for _, name := range secrets {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		copied := strings.ReplaceAll(name, "/", "-") + ".txt"
		write(copied, data, 0o644)
		secrets = append(secrets, copied)
	}
	write("cluster.env", []byte("export MKS_BOOTSTRAP_TOKEN=abcdef.0123456789abcdef\r\n"), 0o644)
	write("config.json", []byte(`{"spec": {"bootstrapToken": "abcdef.0123456789abcdef"}}`), 0o644)
	write("tls.pem", []byte("-----BEGIN EC PRIVATE KEY-----\n"), 0o644)
	write("monday", startOfABackup(t), 0o644)
	write("disk.img", make([]byte, 4096), 0o600)
	secrets = append(secrets, "cluster.env", "config.json", "tls.pem", "monday", "disk.img")

	// With a umask of 077, even public files are for their owner alone.
	require.NoError(t, os.Chmod("release.img.zst", 0o600))
	write("catalog.yaml", []byte("images: []\n"), 0o600)
	write("monok8s.yaml", []byte(ctl(t, "create", "config").stdout), 0o644)

	url := startServe(t, ".")
	for _, name := range secrets {
		status, _ := httpGet(t, url+name)
		assert.Equal(t, http.StatusNotFound, status, name)
	}
	public := []string{"catalog.yaml", "monok8s.yaml", "raw", "release.img.zst", "signing.pub", "site"}
	for _, name := range public {
		status, _ := httpGet(t, url+name)
		assert.Equal(t, http.StatusOK, status, name)
	}
	_, listing := httpGet(t, url)
	assert.Equal(t, public, strings.Fields(listing))
}
