//go:build e2e && soak

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/status"
)

// fillEtcd creates ConfigMaps with the label filler until etcd is so full that a defragmentation can't help.
func fillEtcd(t *testing.T, k kubectl, node *nstest.Node) {
	const object = `{"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": %q},
		"metadata": {"generateName": "filler-", "labels": {"filler": ""}}}`
	node.Eventually(func() (err error) {
		for err == nil {
			_, err = k.try(fmt.Sprintf(object, strings.Repeat("a", 900<<10)), "create", "-f", "-")
		}
		// Old revisions count as in use until they are compacted, so only a defragmentation shows what stays.
		var members []etcd.Usage
		if err := json.Unmarshal([]byte(node.Shell("ctl etcd defrag -o json 2>/dev/null || true")), &members); err != nil {
			return fmt.Errorf("reading the result of ctl etcd defrag: %w", err)
		}
		hasRoom := func(u etcd.Usage) bool { return !u.Full() || 100*u.Size <= etcd.WritablePercent*u.Quota }
		if slices.ContainsFunc(members, hasRoom) {
			return err
		}
		return nil
	})
	require.Contains(t, node.Shell("ctl etcd status || true"), "NOSPACE")
	awaitFault(node, status.AreaEtcd, "full")
}

// emptyEtcd deletes what fillEtcd has made.
func emptyEtcd(k kubectl) {
	k.machine.Eventually(func() error {
		_, err := k.try("", "delete", "configmaps", "--selector=filler", "--wait=false")
		return err
	})
}

func TestSoakLifeOfThreeWithAFullEtcdKeepsTheVirtualIP(t *testing.T) {
	g := upGroup(t, firstRelease(t), sandbox.Size{ControlPlanes: 3})
	changeSettings(kubeadmPatch(""), g.nodes...)
	g.awaitWell()

	g.network.Case("the API answers at the address, though nobody can renew its Lease", func(t *testing.T) {
		fillEtcd(t, g.k, g.nodes[0])
		time.Sleep(10 * time.Second) // The last renewal runs out.
		g.awaitHolder(nil)
		g.k.awaitOutput("ok", "get", "--raw", "/readyz")
	})

	g.network.Case("another node takes it when the holder loses power", func(*testing.T) {
		holder := g.awaitHolder(nil)
		holder.PowerCut()
		g.awaitHolder(holder)
		g.k.awaitOutput("ok", "get", "--raw", "/readyz")
		holder.PowerOn()
	})

	g.network.Case("a user deletes the objects through it, and writes work again", func(*testing.T) {
		emptyEtcd(g.k)
		g.awaitWell()
		g.awaitHolder(nil)
	})
}
