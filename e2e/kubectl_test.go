//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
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
	flags := []string{"--kubeconfig", kubeconfig, "--cache-dir", t.TempDir(), "--request-timeout", "1m"}
	return kubectl{m, slices.Concat(enter, []string{kubectlPath(t)}, flags), healthTimeout}
}

// strictJSONPath makes kubectl fail on a key that is missing, where it would print nothing. So a misspelt key can't
// pass for an empty value. To check that a field is not set, use getObject or awaitObject.
func strictJSONPath(args []string) []string {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "jsonpath=") }) {
		return append(slices.Clone(args), "--allow-missing-template-keys=false")
	}
	return args
}

func (k kubectl) try(stdin string, args ...string) (string, error) {
	out, err := command.Command{
		Name: k.words[0], Args: slices.Concat(k.words[1:], strictJSONPath(args)), Stdin: strings.NewReader(stdin),
	}.Run(context.Background())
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

// awaitPage waits until the site's client pod gets an edition from a Service, which it finds through DNS.
func (k kubectl) awaitPage(edition, service string) {
	url := "http://" + service + ".default.svc.cluster.local./edition"
	k.awaitOutput(edition, "exec", "deploy/client", "--", "/site", "get", url)
}

// tryObject returns what `kubectl get` prints for some words, as a Go type.
func tryObject[T any](k kubectl, words string) (object T, err error) {
	out, err := k.try("", strings.Fields("get -o json "+words)...)
	if err == nil {
		err = json.Unmarshal([]byte(out), &object)
	}
	return object, err
}

func getObject[T any](t *testing.T, k kubectl, words string) T {
	t.Helper()
	object, err := tryObject[T](k, words)
	require.NoError(t, err)
	return object
}

// awaitObject waits until check returns nil for an object.
func awaitObject[T any](k kubectl, words string, check func(T) error) {
	k.machine.Eventually(func() error {
		object, err := tryObject[T](k, words)
		if err != nil {
			return err
		}
		return check(object)
	})
}

// A wait outlasts a download and the whole trial, so that it is the node that
// gives up on a slow release, and says why.
const (
	healthTimeout  = 20 * time.Minute
	upgradeTimeout = healthTimeout + 15*time.Minute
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
		"spec": {"desiredVersion": %q, "imageURL": %q, "checksum": %q, "healthTimeout": %q}}`,
		name, version, url, checksum, k.healthTimeout), "apply", "-f", "-")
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
