package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
)

// startServe runs ctl serve until the test ends, and returns the URL that it printed.
func startServe(t *testing.T, dir string) string {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	r, w := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- run(ctx, []string{"serve", dir, "--listen", "127.0.0.1:0"}, nil, w, io.Discard)
		w.Close()
	}()
	t.Cleanup(func() {
		cancel()
		assert.Equal(t, 0, <-code)
	})
	line, err := bufio.NewReader(r).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

func TestImageIsSignedServedAndFlashed(t *testing.T) {
	t.Chdir(t.TempDir())
	raw := bytes.Repeat([]byte("a block image "), 200_000)
	require.NoError(t, os.WriteFile("raw", raw, 0o644))
	fails := func(args string) string {
		got := ctl(t, strings.Fields(args)...)
		assert.Equal(t, 1, got.code, args)
		assert.Empty(t, got.stdout)
		return got.stderr
	}
	succeeds(t, "image keygen ours")
	succeeds(t, "image keygen theirs")
	assert.Contains(t, fails("image keygen ours"), "already exists")
	assert.Contains(t, fails("image pack raw --out r.img.zst --version v1.36.3 --key="), "--key")
	assert.Contains(t, succeeds(t, "image pack raw --out r.img.zst --version v1.36.3-r1 --key ours.key"), "good, by key")
	assert.Contains(t, succeeds(t, "image inspect r.img.zst"), "not checked")
	assert.Contains(t, fails("image inspect r.img.zst --pubkey theirs.pub"), "not trusted")
	var info image.Info
	require.NoError(t, json.Unmarshal([]byte(succeeds(t, "image inspect r.img.zst --pubkey ours.pub -o json")), &info))
	assert.Equal(t, "v1.36.3-r1", info.Version.String())

	flash := "image flash " + startServe(t, ".") + "r.img.zst slot "
	assert.Contains(t, fails(flash), "give --checksum")
	assert.Contains(t, fails(flash+"--pubkey theirs.pub"), "not trusted")
	assert.NoFileExists(t, "slot")
	assert.Contains(t, succeeds(t, flash+"--profile safe --checksum "+info.Checksum), "0 B reused")
	require.NoError(t, os.Remove("slot"))
	var progress image.Progress
	require.NoError(t, json.Unmarshal([]byte(succeeds(t, flash+"--reuse raw -o json --index-checksum "+info.IndexChecksum)),
		&progress))
	assert.Equal(t, info.Size, progress.Reused)
	slot, err := os.ReadFile("slot")
	require.NoError(t, err)
	assert.True(t, bytes.Equal(raw, slot))
}

func TestImageAndServeMistakesAreWrongUsage(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, cause := range map[string]string{
		"image pack raw --out x":                "--version",
		"image pack raw --out x --version next": "not a version",
		"image flash a":                         "2 arg",
		"image flash a b --profile gentle":      "fast, balanced or safe",
		"image flash a b --checksum abc":        "not a checksum",
		"image flash a b --checksum=":           "can't be empty",
		"serve . --listen 8080":                 "HOST:PORT",
	} {
		got := ctl(t, strings.Fields(args)...)
		assert.Equal(t, 2, got.code, args)
		assert.Contains(t, got.stderr, cause)
	}
}

func TestServeKeepsKeysAndOtherFoldersToItself(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "outside")
	for _, path := range []string{dir + "/catalog.yaml", dir + "/site.key", dir + "/.unfinished", outside} {
		require.NoError(t, os.WriteFile(path, []byte("content"), 0o644))
	}
	require.NoError(t, os.Symlink(outside, dir+"/link"))
	url := startServe(t, dir)
	const notFound = "404 page not found\n"
	for name, want := range map[string]string{
		"": "catalog.yaml\n", "catalog.yaml": "content",
		"site.key": notFound, ".unfinished": notFound, "link": notFound, "absent": notFound,
	} {
		_, body := httpGet(t, url+name)
		assert.Equal(t, want, body, name)
	}
}

func TestProgressBarEndsItsLineWhereTheWorkStopped(t *testing.T) {
	var screen strings.Builder
	bar := &progressBar{w: &screen, label: "Flashing", terminal: true}
	bar.update(image.Progress{Size: 4 << 20, Done: 1 << 20})
	assert.Equal(t, "\rFlashing [#####               ]  25% of 4.0 MiB", screen.String())
	bar.update(image.Progress{Size: 4 << 20, Done: 4 << 20, Verified: 2 << 20})
	bar.done()
	bar.done()
	assert.True(t, strings.HasSuffix(screen.String(), " 50% of 4.0 MiB read back\n"), screen.String())

	var log strings.Builder
	bar = newProgressBar(&log, "Flashing")
	bar.update(image.Progress{Done: 1})
	bar.done()
	assert.NotContains(t, log.String(), "\r")
}
