//go:build linux

package netcfg

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/jsonfile"
)

func golden(t *testing.T, name string) string {
	return string(must(os.ReadFile(filepath.Join("testdata", name)))(t))
}

var goldenMemory = memory{Format: 1, Hostname: "shelf-3", MAC: "02:00:00:ab:cd:00", Address: addr("192.0.2.50")}

func matchesGolden[T memory | bootRecord](t *testing.T, name string, want T) {
	var loaded T
	require.NoError(t, jsonfile.Read(filepath.Join("testdata", name), format, &loaded))
	assert.Equal(t, want, loaded)

	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, jsonfile.Write(path, want, 0o644))
	assert.Equal(t, golden(t, name), string(must(os.ReadFile(path))(t)))
}

func TestStoredFormatsStayAsTheyAre(t *testing.T) {
	matchesGolden(t, "network-v1.json", goldenMemory)
	matchesGolden(t, "network-boot-v1.json", bootRecord{
		Format: 1,
		Memory: goldenMemory,
		Lease: &lease{
			MAC: goldenMemory.MAC, Server: addr("192.0.2.1"), Address: prefix("192.0.2.50/24"), Gateway: addr("192.0.2.1"),
			Nameservers: []netip.Addr{addr("192.0.2.53")}, SearchDomains: []string{"office.example"}, Hostname: "shelf-3",
			Renews: 40 * time.Second, Rebinds: 70 * time.Second, Expires: 80 * time.Second,
		},
		Claims: []claim{{Link: 2, Address: prefix("192.0.2.50/24")}},
	})
}

func TestUnreadableRecordIsNotHalfLoaded(t *testing.T) {
	for content, message := range map[string]string{
		``:                 "is damaged",
		`{"hostname":"a"}`: "is damaged",
		`{"format":1,"hostname":"a","address":"?"}`: "is damaged",
		`{"format":2,"hostname":"a"}`:               "has format 2, and this release reads 1",
	} {
		path := filepath.Join(t.TempDir(), memoryFile)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		kept := goldenMemory
		assert.ErrorContains(t, jsonfile.Read(path, format, &kept), message)
		assert.Equal(t, goldenMemory, kept)
	}
}
