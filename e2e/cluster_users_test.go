//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/e2e/nstest"
)

// addUser returns the group as a new user sees it, once every node has heard of them.
func (g *group) addUser(t *testing.T, name, role string) *group {
	kubeconfig, err := g.ctl("user", "add", name, "--role", role, "--ttl", "24h")
	require.NoError(t, err)
	user := g.withKubeconfig(t, kubeconfig)
	assert.Equal(t, name, user.k.run(t, "", "auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"))
	for _, node := range g.nodes {
		if node.IsOn() {
			user.must(t, node, "status")
		}
	}
	return user
}

func (g *group) withKubeconfig(t *testing.T, kubeconfig string) *group {
	user := *g
	user.kubeconfig = writeTemp(g.t, "kubeconfig", kubeconfig)
	user.k = newKubectl(t, g.nodes[0], user.kubeconfig, g.network.Enter()...)
	return &user
}

func (g *group) checkViewer(t *testing.T, viewer *group) {
	viewer.k.run(t, "", "get", "monoksconfigs,osupgrades,osupgradeprogresses,nodes,pods", "--all-namespaces")
	for _, args := range [][]string{{"get", "secrets"}, {"create", "configmap", "note"}} {
		_, err := viewer.k.try("", args...)
		assert.ErrorContains(t, err, "forbidden", args)
	}
	assert.Contains(t, viewer.must(t, g.nodes[0], "config", "get"), "clusterKeys: "+config.Kept)
	for _, line := range []string{
		"config get --secrets", "kubeconfig", "support " + t.TempDir() + "/bundle", "etcd snapshot " + t.TempDir() + "/backup",
		"reboot", "user add friend --role admin", "logs --dir /var/log/pods",
	} {
		_, err := viewer.on(g.nodes[0], strings.Fields(line)...)
		assert.ErrorContains(t, err, "has the role view", line)
	}
}

// checkRevocation revokes an admin who has just used both doors, and looks for that in both audit logs.
func (g *group) checkRevocation(t *testing.T, admin *group, name string) {
	admin.k.run(t, "", "create", "configmap", "made-by-"+name)
	admin.must(t, g.nodes[0], "config", "get", "--secrets")
	start := time.Now()
	_, err := g.ctl("user", "revoke", name)
	require.NoError(t, err)
	admin.awaitRefused(t, "is revoked", g.nodes...)
	t.Logf("refused at both doors of every node after %s", time.Since(start).Round(100*time.Millisecond))
	assert.Regexp(t, "user="+name+" .*config get --secrets", g.must(t, g.nodes[0], "logs", "-n", "-1"))
	var audit string
	for _, node := range g.nodes {
		log, _ := g.on(node, "logs", "audit", "-n", "-1") // A worker has none.
		audit += log
	}
	assert.Regexp(t, `"verb":"create","user":{"username":"`+name+`".*"name":"made-by-`+name, audit)
}

// awaitRefused waits at most a minute until the API and some nodes refuse the group's credential.
func (g *group) awaitRefused(t *testing.T, cause string, nodes ...*nstest.Node) {
	refusal := func(text string, call func() (string, error)) func() error {
		return func() error {
			if _, err := call(); err == nil || !strings.Contains(err.Error(), text) {
				return fmt.Errorf("not refused with %q: %v", text, err) //nolint:errorlint // It may be nil.
			}
			return nil
		}
	}
	t.Helper()
	nodes[0].Within(time.Minute, refusal("forbidden", func() (string, error) { return g.k.try("", "get", "nodes") }))
	for _, node := range nodes {
		node.Within(time.Minute, refusal(cause, func() (string, error) { return g.on(node, "status") }))
	}
}
