package main

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/internal/command"
)

const (
	stockEnvironment = "bootcmd=run emmc || run recovery\nethaddr=02:00:00:00:00:01\nrecovery=echo rescued\n"
	gatewayBootcmd   = "if load mmc 0:1 0x80200000 boot.scr; then source 0x80200000; fi; run recovery"
)

func gatewayInstallation(t *testing.T, variables string) (path string, args []string) {
	path = filepath.Join(t.TempDir(), "emmc.img")
	disktest.StockGateway(t, path, variables)
	return path, []string{"install", "--disk", path, "--image", disktest.GatewayRelease(t)}
}

func diskHead(t *testing.T, path string) []byte {
	f, err := os.Open(path)
	require.NoError(t, err)
	defer f.Close()
	head := make([]byte, 32<<20)
	_, err = io.ReadFull(f, head)
	require.NoError(t, err)
	return head
}

func TestInstallOnAGatewayChangesOfItsFirmwareOnlyWhatItIsAskedTo(t *testing.T) {
	path, args := gatewayInstallation(t, stockEnvironment)
	stock := diskHead(t, path)

	got := ctl(t, append(args, "--yes")...)
	require.Equal(t, 0, got.code, got.stderr)
	assert.Contains(t, got.stdout, "  setenv bootcmd '"+gatewayBootcmd+"'\n  saveenv\n")
	assert.True(t, bytes.Equal(stock[4<<10:], diskHead(t, path)[4<<10:]), "the firmware changed")
	_, err := disk.Read(path)
	require.NoError(t, err)

	got = ctl(t, append(args, "--yes", "--set-bootcmd")...)
	require.Equal(t, 0, got.code, got.stderr)
	assert.Contains(t, got.stdout, "Old bootcmd: run emmc || run recovery\n")
	const start, end = 3 << 20, 3<<20 + 8<<10
	set := diskHead(t, path)
	assert.True(t, bytes.Equal(stock[4<<10:start], set[4<<10:start]) && bytes.Equal(stock[end:], set[end:]),
		"more than the environment changed")
	config := filepath.Join(t.TempDir(), "fw_env.config")
	require.NoError(t, os.WriteFile(config, []byte(path+" 0x300000 0x2000\n"), 0o600))
	printed, err := command.Run(t.Context(), "fw_printenv", "-c", config)
	require.NoError(t, err)
	assert.Equal(t, strings.Replace(stockEnvironment, "run emmc || run recovery", gatewayBootcmd, 1), string(printed))

	got = ctl(t, append(args, "--yes", "--set-bootcmd")...)
	assert.Contains(t, got.stdout, "set already")
	assert.True(t, bytes.Equal(set[4<<10:], diskHead(t, path)[4<<10:]), "a second install changed the firmware")
}

func TestRefusedInstallOnAGatewayWritesNeitherDiskNorBootcmd(t *testing.T) {
	for cause, c := range map[string]struct {
		variables string
		flags     []string
	}{
		"answer y":       {stockEnvironment, nil},
		"wrong checksum": {stockEnvironment, []string{"--yes", "--checksum", strings.Repeat("0", 64)}},
		"too small":      {stockEnvironment, []string{"--yes", "--size", "4G"}},
		"image file":     {stockEnvironment, []string{"--yes", "--uboot-env", "nor"}},
		"fall back on":   {"bootcmd=run other\n", []string{"--yes"}},
	} {
		path, args := gatewayInstallation(t, c.variables)
		stock := diskHead(t, path)
		got := ctl(t, append(append(args, "--set-bootcmd"), c.flags...)...)
		assert.Equal(t, 1, got.code, cause)
		assert.Contains(t, got.stderr, cause)
		assert.True(t, bytes.Equal(stock, diskHead(t, path)), cause)
	}
}

func TestInstallSaysWhatARecoverySystemLacksForHTTPS(t *testing.T) {
	for remedy, from := range map[string]time.Time{"SSL_CERT_FILE": time.Now().Add(-time.Hour),
		"date -s": time.Now().AddDate(1, 0, 0)} {
		t.Run(remedy, func(t *testing.T) {
			t.Parallel()
			public, private, err := ed25519.GenerateKey(nil)
			require.NoError(t, err)
			template := &x509.Certificate{
				NotBefore: from, NotAfter: from.AddDate(1, 0, 0), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
			}
			certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
			require.NoError(t, err)
			server := httptest.NewUnstartedServer(nil)
			server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			server.StartTLS()
			defer server.Close()

			got := ctl(t, "install", "--disk", t.TempDir()+"/disk.img", "--image", server.URL,
				"--checksum", strings.Repeat("0", 64))
			assert.Equal(t, 1, got.code)
			assert.Contains(t, got.stderr, remedy)
		})
	}
}
