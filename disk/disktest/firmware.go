package disktest

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/internal/command"
)

// Where the Mono Gateway's eMMC has U-Boot's environment.
const (
	EnvironmentOffset = 3 << 20
	EnvironmentSize   = 8 << 10
)

// StockGateway makes a disk image like the Mono Gateway's eMMC. Its firmware is random bytes, around an environment
// with the given name=value lines.
func StockGateway(t testing.TB, path, variables string) {
	t.Helper()
	text := filepath.Join(t.TempDir(), "environment")
	require.NoError(t, os.WriteFile(text, []byte(variables), 0o600))
	environment, err := command.Run(t.Context(), "mkenvimage", "-s", "0x2000", text)
	require.NoError(t, err)
	require.Len(t, environment, EnvironmentSize)
	firmware := make([]byte, board.FirmwareEnd)
	_, _ = rand.Read(firmware) // It never fails.
	copy(firmware[EnvironmentOffset:], environment)
	require.NoError(t, os.WriteFile(path, firmware, 0o600))
	require.NoError(t, os.Truncate(path, 5<<30))
}

// GatewayRelease returns the path of an empty release for the Mono Gateway.
func GatewayRelease(t testing.TB) string {
	t.Helper()
	m := Manifest("v1.36.3")
	m.Board = "mono-gateway-dk"
	return Release(t, m)
}
