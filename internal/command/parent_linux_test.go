package command

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProgramDiesWithItsKilledCaller(t *testing.T) {
	const role = "COMMAND_TEST_CALLER"
	if os.Getenv(role) != "" {
		_, err := shell("echo >&3; exec sleep 120").Run(t.Context())
		require.Fail(t, "the caller wasn't killed", "%v", err)
	}
	// The program inherits the pipe, which so ends only when both are gone.
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	require.NoError(t, r.SetDeadline(time.Now().Add(time.Minute)))
	caller := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	caller.Env, caller.ExtraFiles = append(os.Environ(), role+"=1"), []*os.File{w}
	require.NoError(t, caller.Start())
	require.NoError(t, w.Close())
	_, err = r.Read(make([]byte, 1))
	require.NoError(t, err)

	require.NoError(t, caller.Process.Signal(syscall.SIGKILL))
	assert.Error(t, caller.Wait())
	_, err = r.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
}
