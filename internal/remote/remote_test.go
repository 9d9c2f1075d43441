package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509/pkix"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/kubeadm/keys"
)

func newCA(t *testing.T) keys.Set {
	set, err := keys.New()
	require.NoError(t, err)
	return set
}

func signed(t *testing.T, ca keys.Set, subject pkix.Name, life time.Duration) tls.Certificate {
	cert, key, err := ca.Sign(subject, life)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(cert, key)
	require.NoError(t, err)
	return pair
}

type fixture struct {
	Client
	ca             keys.Set
	server         *Server
	stdout, stderr strings.Builder
}

// serve runs sh. The word after a script is a file to read, and the next one to write.
func serve(t *testing.T) *fixture {
	f := &fixture{ca: newCA(t)}
	own := signed(t, f.ca, keys.Node("edge-1"), time.Hour)
	f.server = &Server{
		Program: "sh", Memory: t.TempDir(), Disk: t.TempDir(), RoleOf: users.List{}.RoleOf,
		Credential: func() ([]byte, tls.Certificate, error) { return f.ca.CA(), own, nil },
		Plan: func(args []string) (Plan, error) {
			if args[0] != "-c" {
				return Plan{}, errors.New("only -c")
			} else if len(args) == 4 {
				return Plan{Args: args, Reads: []int{2}, Writes: []int{3}}, nil
			}
			return Plan{Args: args}, nil
		},
	}
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.server.ServeHTTP(w, r)
	}))
	web.Listener = tls.NewListener(web.Listener, f.server.TLS())
	web.Start()
	t.Cleanup(web.Close)
	f.Client = Client{
		Node: web.Listener.Addr().String(), CA: f.ca.CA(), Admin: signed(t, f.ca, keys.Admin, time.Hour),
		Stdout: &f.stdout, Stderr: &f.stderr,
	}
	return f
}

func TestOutputAndExitStatusAreTheCommands(t *testing.T) {
	f := serve(t)
	code, err := f.Run(t.Context(), []string{"-c", "echo out; echo err >&2; exit 3"})
	require.NoError(t, err)
	assert.Equal(t, 3, code)
	assert.Equal(t, "out\nerr\n", f.stdout.String()+f.stderr.String())
	_, err = f.Run(t.Context(), []string{"-x"})
	assert.ErrorIs(t, err, ErrUsage)
}

func TestFilesGoBothWaysAndAFailureKeepsTheOldOne(t *testing.T) {
	f, dir := serve(t), t.TempDir()
	in, out := filepath.Join(dir, "in"), filepath.Join(dir, "out")
	for _, text := range []string{"", strings.Repeat("0123456789", smallUpload/8)} {
		require.NoError(t, os.WriteFile(in, []byte(text), 0o600))
		for script, want := range [...]string{`cp "$0" "$1"`, `echo half >"$1"; exit 1`} {
			code, err := f.Run(t.Context(), []string{"-c", want, in, out})
			require.NoError(t, err)
			require.Equal(t, script, code)
			got, err := os.ReadFile(out)
			require.NoError(t, err)
			assert.True(t, string(got) == text)
		}
	}
}

func TestAFileMayFollowAFlagAndAnEqualsSign(t *testing.T) {
	f, key := serve(t), filepath.Join(t.TempDir(), "key.txt")
	require.NoError(t, os.WriteFile(key, []byte("the key"), 0o600))
	f.server.Plan = func([]string) (Plan, error) { return Plan{Args: []string{"-c", `cat "$0"`, key}, Reads: []int{2}}, nil }

	_, err := f.Run(t.Context(), []string{"verify", "--key=" + key})
	require.NoError(t, err)
	assert.Equal(t, "the key", f.stdout.String())

	_, err = f.Run(t.Context(), []string{"verify", "name=" + key})
	assert.ErrorContains(t, err, "doesn't name")
}

func TestOnlyTheClustersAdminsGetIn(t *testing.T) {
	f := serve(t)
	ran := filepath.Join(t.TempDir(), "ran")
	for want, cert := range map[string]tls.Certificate{
		"certificate required":                   {},
		"not valid for this node's cluster":      signed(t, newCA(t), keys.Admin, time.Hour),
		"system:node:edge-2 is not in the group": signed(t, f.ca, keys.Node("edge-2"), time.Hour),
		"has expired":                            signed(t, f.ca, keys.Admin, -time.Hour),
	} {
		f.Admin = cert
		_, err := f.Run(t.Context(), []string{"-c", "touch " + ran})
		if len(cert.Certificate) > 0 { // Otherwise the alert races with the request.
			assert.ErrorContains(t, err, want)
		}
		assert.Error(t, err)
		_, err = f.upload(t.Context(), []byte(`["-c", "touch `+ran+`"]`), nil)
		assert.Error(t, err, "with no plan first")
	}
	assert.NoFileExists(t, ran)
}

func TestAViewerGetsOnlyTheCommandsForViewers(t *testing.T) {
	f := serve(t)
	f.server.RoleOf = func(pkix.Name) (users.Role, error) { return users.View, nil }
	f.server.Plan = func(args []string) (Plan, error) { return Plan{Args: args, ForViewers: args[1] == "true"}, nil }
	_, err := f.Run(t.Context(), []string{"-c", "true"})
	require.NoError(t, err)
	_, err = f.upload(t.Context(), []byte(`["-c", "false"]`), nil)
	assert.ErrorContains(t, err, "has the role view, and this takes an admin", "with no plan first")
}

func TestARevocationEndsACommandThatIsRunning(t *testing.T) {
	t.Parallel()
	f, revoked := serve(t), filepath.Join(t.TempDir(), "revoked")
	f.server.RoleOf = func(pkix.Name) (users.Role, error) {
		if _, err := os.Stat(revoked); err == nil {
			return "", errors.New("the credential is revoked")
		}
		return users.Admin, nil
	}
	code, err := f.Run(t.Context(), []string{"-c", "touch " + revoked + "; exec sleep 60"})
	require.NoError(t, err)
	assert.Equal(t, 1, code)
	assert.Contains(t, f.stderr.String(), "the credential is revoked")
}

func TestTheClientChecksTheNode(t *testing.T) {
	f := serve(t)
	run := func(c Client, args ...string) error {
		_, err := c.Run(t.Context(), append([]string{"-c", "true"}, args...))
		return err
	}
	named, other, stranger := f.Client, f.Client, f.Client
	named.Node, other.Node, stranger.CA = "edge-1="+f.Node, "edge-2="+f.Node, newCA(t).CA()
	assert.NoError(t, run(named))
	assert.ErrorContains(t, run(other), `it is "edge-1", not "edge-2"`)
	assert.ErrorContains(t, run(stranger), "not a node of your kubeconfig's cluster")

	f.server.Plan = func([]string) (Plan, error) { return Plan{Args: []string{"-c", "client.go"}, Reads: []int{1}}, nil }
	assert.ErrorContains(t, run(f.Client), "doesn't name")
}

func TestACommandEndsWhenItsClientHangsUp(t *testing.T) {
	f := serve(t)
	ctx, cancel := context.WithCancel(t.Context())
	f.Stdout = writerFunc(func([]byte) { cancel() })
	_, err := f.Run(ctx, []string{"-c", "echo following; exec sleep 600"})
	require.Error(t, err)
	assert.Eventually(t, func() bool {
		left, err := os.ReadDir(f.server.Memory)
		return err == nil && len(left) == 0
	}, time.Minute, 10*time.Millisecond)
}

func TestAFileThatHasNoPlaceIsRefusedBeforeTheCommandRuns(t *testing.T) {
	f, dir := serve(t), t.TempDir()
	in := filepath.Join(dir, "in")
	require.NoError(t, os.WriteFile(in, make([]byte, smallUpload), 0o600))
	_, err := f.Run(t.Context(), []string{"-c", "echo ran", in, dir})
	assert.ErrorContains(t, err, "a folder or a device")
	f.server.Spare = 1 << 60
	_, err = f.Run(t.Context(), []string{"-c", "echo ran", in, in + ".out"})
	assert.ErrorContains(t, err, "no room for 4 MiB")
	assert.Empty(t, f.stdout.String())
}
