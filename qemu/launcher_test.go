package qemu

import (
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stoppedVM returns a VM that has printed log and exited.
func stoppedVM(t *testing.T, log string) *VM {
	t.Helper()
	vm := &VM{Dir: t.TempDir()}
	require.NoError(t, os.WriteFile(vm.path(consoleLog), []byte(log), 0o600))
	return vm
}

func TestConsoleReadsOnFromItsLastMatch(t *testing.T) {
	console := stoppedVM(t, "one\r\n\x1b[1mtwo\x1b[0m\r\nmonok8s> ").Console()
	before, _, err := console.Expect(t.Context(), regexp.MustCompile("two\n"))
	require.NoError(t, err)
	assert.Equal(t, "one\n", before)
	_, _, err = console.Expect(t.Context(), Prompt)
	require.NoError(t, err)
	_, _, err = console.Expect(t.Context(), Prompt)
	assert.ErrorIs(t, err, ErrNotRunning)
}

func TestAdminKeyIsNeverShown(t *testing.T) {
	vm := stoppedVM(t,
		"    client-key-data: c2VjcmV0[ 9.1] a kernel message\r\n"+strings.Repeat("c2VjcmV0", 20)+"\r\nmonok8s> ")
	var echo strings.Builder
	console := vm.Console()
	console.Echo = &echo
	_, _, err := console.Expect(t.Context(), Prompt)
	require.NoError(t, err)
	assert.Contains(t, echo.String(), "a kernel message")
	assert.NotContains(t, echo.String()+vm.Tail(10), "c2VjcmV0")
}

func TestStalePidFileKillsNobody(t *testing.T) {
	vm := stoppedVM(t, "")
	require.NoError(t, os.WriteFile(vm.path(pidFile), []byte(strconv.Itoa(os.Getpid())), 0o600))
	assert.False(t, vm.Running())
	assert.NoError(t, vm.Kill(t.Context()))
}

func TestRecordKeepsItsStoredForm(t *testing.T) {
	vm, err := readRecord("testdata")
	require.NoError(t, err)
	assert.Equal(t, uint16(40001), vm.APIAddress.Port())
	vm.Dir = t.TempDir()
	require.NoError(t, vm.save())
	saved, err := os.ReadFile(vm.path(recordFile))
	require.NoError(t, err)
	golden, err := os.ReadFile(filepath.Join("testdata", recordFile))
	require.NoError(t, err)
	assert.Equal(t, string(golden), strings.ReplaceAll(string(saved), vm.Dir, "/home/user/out/vm"))
}

func TestTakenPortIsReplaced(t *testing.T) {
	taken, err := listenOnLoopback(0)
	require.NoError(t, err)
	defer taken.Close()
	vm := &VM{APIAddress: netip.MustParseAddrPort(taken.Addr().String())}
	require.NoError(t, vm.choosePorts())
	assert.NotEqual(t, taken.Addr().String(), vm.APIAddress.String())
	assert.NotEqual(t, vm.APIAddress, vm.ServeAddress)
}

func TestStaticAddressMustFitTheVMsNetwork(t *testing.T) {
	for cidr, problem := range map[string]string{
		"192.0.2.10/24": "not on the VM's network",
		"10.0.2.10/16":  "not on the VM's network",
		"10.0.2.100/24": "QEMU's own",
	} {
		_, err := addressFor(cidr)
		assert.ErrorContains(t, err, problem, cidr)
	}
}

func TestMissingQEMUNamesItsPackage(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Start(t.Context(), Options{Dir: t.TempDir()})
	assert.ErrorContains(t, err, "apt-get install")
}

func TestPipeDeliversTheAnswerAfterTheGuestHasFinishedAsking(t *testing.T) {
	server, err := listenOnLoopback(0)
	require.NoError(t, err)
	defer server.Close()
	go func() {
		if conn, err := server.Accept(); err == nil {
			question, _ := io.ReadAll(conn)
			_, _ = conn.Write(append(question, " pong"...))
			_ = conn.Close()
		}
	}()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	guest, socket := os.NewFile(uintptr(pair[0]), "guest"), os.NewFile(uintptr(pair[1]), "socket")
	defer guest.Close()
	defer socket.Close()
	_, err = guest.WriteString("ping")
	require.NoError(t, err)
	require.NoError(t, syscall.Shutdown(pair[0], syscall.SHUT_WR))

	require.NoError(t, Pipe(t.Context(), socket, netip.MustParseAddrPort(server.Addr().String())))
	answer, err := io.ReadAll(guest)
	require.NoError(t, err)
	assert.Equal(t, "ping pong", string(answer))
}
