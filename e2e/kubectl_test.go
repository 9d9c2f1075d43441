//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/rootfs/payload"
)

// machine is a VM, or a node in namespaces.
type machine interface{ Eventually(check func() error) }

// kubectl is the real one, pointed at a machine.
type kubectl struct {
	machine machine
	words   []string
	// healthTimeout is that of its upgrades.
	healthTimeout time.Duration
}

func kubectlPath(t *testing.T) string {
	kube, err := payload.Builder{Source: ".."}.Kubernetes(t.Context(), *kubeMinor)
	require.NoError(t, err)
	return filepath.Join(filepath.Dir(kube), "kubectl")
}

// newKubectl puts any words of enter before each command line.
func newKubectl(t *testing.T, m machine, kubeconfig string, enter ...string) kubectl {
	return kubectl{m, append(enter, kubectlPath(t), "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir(), "--request-timeout", "1m"), healthTimeout}
}

func (k kubectl) try(stdin string, args ...string) (string, error) {
	out, err := command.Command{Name: k.words[0], Args: slices.Concat(k.words[1:], args), Stdin: strings.NewReader(stdin)}.Run(context.Background())
	return strings.TrimSpace(string(out)), err
}

func (k kubectl) run(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	out, err := k.try(stdin, args...)
	require.NoError(t, err)
	return out
}

func (k kubectl) get(t *testing.T, object, jsonPath string) string {
	t.Helper()
	return k.run(t, "", append(strings.Fields("get "+object), "-o", "jsonpath={"+jsonPath+"}")...)
}

func (k kubectl) awaitOutput(want string, args ...string) {
	k.machine.Eventually(func() error {
		out, err := k.try("", args...)
		if err == nil && out != want {
			err = fmt.Errorf("kubectl %s printed %q, not %q", args, out, want)
		}
		return err
	})
}

// A wait outlasts a download and the whole trial, so that it is the node that
// gives up on a slow release, and says why.
const (
	healthTimeout   = 20 * time.Minute
	upgradePatience = healthTimeout + 15*time.Minute
)

// upgrade applies an OSUpgrade, and returns the phase that it ends in.
func (k kubectl) upgrade(t *testing.T, name, version, url, checksum string) (phase string) {
	t.Helper()
	k.order(t, name, version, url, checksum)
	return k.outcome(t, name)
}

func (k kubectl) order(t *testing.T, name, version, url, checksum string) {
	t.Helper()
	k.run(t, fmt.Sprintf(`{"apiVersion": "monok8s.io/v1alpha1", "kind": "OSUpgrade", "metadata": {"name": %q},
		"spec": {"desiredVersion": %q, "imageURL": %q, "checksum": %q, "healthTimeout": %q}}`, name, version, url, checksum, k.healthTimeout), "apply", "-f", "-")
}

// outcome returns the phase that an OSUpgrade ends in.
func (k kubectl) outcome(t *testing.T, name string) (phase string) {
	t.Helper()
	k.machine.Eventually(func() (err error) {
		phase, err = k.try("", "get", "osu", name, "-o", "jsonpath={.status.phase}")
		if err == nil && !slices.Contains([]string{"Completed", "Failed", "Rejected"}, phase) {
			err = fmt.Errorf("the upgrade is %q", phase)
		}
		return err
	})
	t.Log("\n" + k.run(t, "", "get", "osu,osup", "-o", "wide"))
	return phase
}
