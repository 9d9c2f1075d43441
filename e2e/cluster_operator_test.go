//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status/doctor"
)

type spec = v1alpha1.MonoKSConfigSpec

// installFirst makes the files of a cluster whose one control plane is the group's first node, and installs that.
func (g *group) installFirst(t *testing.T, release qemutest.Release, change func(*spec)) {
	_, err := g.ctl("create", "cluster", g.dir, "--control-plane", g.describe(g.nodes[0]),
		"--gateway", g.network.Gateway().Addr().String(), "--config", writeTemp(t, "cluster.env", inNamespaces))
	require.NoError(t, err)
	text, err := os.ReadFile(g.dir + "/node-1/monok8s.yaml")
	require.NoError(t, err)
	g.nodes[0].Install(release, "--config", edited(t, string(text), change))
}

// edited returns a file with a config, changed.
func edited(t *testing.T, text string, change func(*spec)) string {
	var config v1alpha1.MonoKSConfig
	require.NoError(t, yaml.Unmarshal([]byte(text), &config))
	change(&config.Spec)
	next, err := yaml.Marshal(config)
	require.NoError(t, err)
	return writeTemp(t, "monok8s.yaml", string(next))
}

// on runs a command on a node from the workstation.
func (g *group) on(node *nstest.Node, args ...string) (string, error) {
	return g.ctl(append([]string{"--node", node.Name + "=" + node.Address.String()}, args...)...)
}

// must waits for the node to answer, and then runs a command on it that must succeed.
func (g *group) must(t *testing.T, node *nstest.Node, args ...string) string {
	t.Helper()
	node.Eventually(func() error {
		_, err := g.on(node, "version")
		return err
	})
	out, err := g.on(node, args...)
	require.NoError(t, err)
	return out
}

// change gets a node's config, edits it and applies it, as an operator would.
func (g *group) change(t *testing.T, node *nstest.Node, change func(*spec), flags ...string) string {
	t.Helper()
	file := edited(t, g.must(t, node, "config", "get"), change)
	return g.must(t, node, append([]string{"config", "apply", file}, flags...)...)
}

// get fetches a page from the gateway.
func (g *group) get(url string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Transport{DialContext: g.network.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s", url, response.Status)
	}
	return string(text), err
}

// awaitText waits until read succeeds, with some text in its result.
func awaitText(node *nstest.Node, want string, read func() (string, error)) {
	node.Within(3*time.Minute, func() error {
		got, err := read()
		if err == nil && !strings.Contains(got, want) {
			err = fmt.Errorf("want %q in: %s", want, got)
		}
		return err
	})
}

// awaitError waits until read fails, with some text in its error.
func awaitError(node *nstest.Node, want string, read func() (string, error)) {
	awaitText(node, want, func() (string, error) {
		got, err := read()
		if err == nil {
			return "", fmt.Errorf("want an error with %q, not: %s", want, got)
		}
		return err.Error(), nil
	})
}

func awaitShell(node *nstest.Node, want, script string) {
	awaitText(node, want, func() (string, error) { return node.Try(script) })
}

func awaitShellError(node *nstest.Node, want, script string) {
	awaitError(node, want, func() (string, error) { return node.Try(script) })
}

// awaitCause waits until the doctor's first failure is that of a check, with some words.
// With no check, it waits until the doctor finds no failure.
func awaitCause(node *nstest.Node, check, words string) {
	node.Within(3*time.Minute, func() error {
		out, failure := node.Try("ctl doctor -o json")
		var findings doctor.Findings
		if err := json.Unmarshal([]byte(out), &findings); err != nil {
			return fmt.Errorf("%w: %w", failure, err)
		}
		cause := findings.Cause()
		healthy := failure == nil && cause == nil && len(findings) > 0
		named := failure != nil && cause != nil && cause.Check == check && strings.Contains(cause.Detail, words)
		if check == "" && healthy || named {
			return nil
		}
		return fmt.Errorf("the doctor says: %s", out)
	})
}
