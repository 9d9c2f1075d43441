//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/adoption"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/doctor"
	"monok8s.io/monok8s/upgrade"
)

const waits = "waitForConfig: true\n"

func waiting(t *testing.T, options nodetest.Options) *box {
	t.Helper()
	options.Spec = waits + options.Spec
	b := install(t, options)
	b.switchOn()
	b.awaitWaiting()
	return b
}

func (b *box) awaitWaiting() {
	b.t.Helper()
	b.await("the wait for a config", func() bool { return b.status().Phase == status.WaitingForConfig })
}

// owner returns a workstation that has read the node's console.
func (b *box) owner() *adoption.Client { return b.ownerWho(*b.status().Adoption) }

func (b *box) ownerWho(read status.Adoption) *adoption.Client {
	return &adoption.Client{
		Target: read.Name, Code: adoption.Code(read.Code), Dial: b.Network.Visit, Say: func(string) {},
		Lookup: func(_ context.Context, name string) (netip.Addr, error) {
			if announced := b.Network.Announced(); announced == nil || announced.Name != name {
				return netip.Addr{}, errors.New("no answer")
			}
			state, _ := b.Network.Addresses()
			return netip.MustParsePrefix(state[0].String()).Addr(), nil
		},
	}
}

func adoptWithin(limit time.Duration, client *adoption.Client, spec string) (adoption.Progress, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var files []config.File
	if spec != "" {
		files = append(files, nodetest.ConfigFile(spec))
	}
	return client.Adopt(ctx, files)
}

func (b *box) adopt(client *adoption.Client, spec string) adoption.Progress {
	b.t.Helper()
	progress, err := adoptWithin(20*time.Minute, client, spec)
	require.NoError(b.t, err)
	require.NoError(b.t, client.Finish(b.t.Context()))
	b.awaitReady()
	return progress
}

func TestAWaitingNodeFormsNoClusterUntilItIsAdopted(t *testing.T) {
	story(t, func(t *testing.T) {
		b := waiting(t, nodetest.Options{Spec: "network: {firewall: true}"})
		time.Sleep(3 * time.Minute)
		report := b.status()
		assert.Empty(t, report.Problems)
		assert.Empty(t, report.Services)
		assert.NoFileExists(t, b.Path(state.AdminKubeconfig))
		assert.Contains(t, b.Console.String(), report.Adoption.Command())
		assert.NotContains(t, b.Console.String(), "is Ready")
		assert.Equal(t, "the node waits for its config", doctor.Judge(doctor.Facts{Report: report})[0].Detail)
		assert.Equal(t, "code", b.Network.Announced().Waiting.Needs)
		assert.Contains(t, fmt.Sprint(b.Take("firewall up")), "tcp 10281")

		owner := b.owner()
		progress := b.adopt(owner, "nodeName: shop\nnetwork: {managementCIDR: 192.0.2.77/24}")
		assert.Equal(t, "shop", progress.Node)
		want, err := adoption.AdminOf("monok8s", []byte(b.ReadFile(state.AdminKubeconfig)))
		require.NoError(t, err)
		assert.Equal(t, want, progress.Admin)

		assert.Nil(t, b.status().Adoption)
		assert.Nil(t, b.Network.Announced())
		rules := b.Take("firewall up")
		assert.NotContains(t, rules[len(rules)-1], "10281", "the image's firewall stays, and closes the port")
		_, err = adoptWithin(time.Minute, b.ownerWho(*report.Adoption), "")
		assert.ErrorContains(t, err, "doesn't answer")

		b.cutPower()
		b.switchOn()
		b.awaitReady()
		assert.NotContains(t, b.stepNames(), stepAdoption)
	})
}

func TestAKeyInTheImageAdoptsEachOfItsNodes(t *testing.T) {
	story(t, func(t *testing.T) {
		key, err := image.GenerateKey()
		require.NoError(t, err)
		options := nodetest.Options{Spec: fmt.Sprintf("ownerKeys: [%s]", key.Public()), WithoutKubernetes: true}
		first, second := waiting(t, options), waiting(t, options)
		assert.NotEqual(t, first.status().Adoption.Name, second.status().Adoption.Name)
		assert.NotEqual(t, first.status().Adoption.Code, second.status().Adoption.Code)
		for _, b := range []*box{first, second} {
			owner := b.owner()
			owner.Code, owner.Key = "", key
			assert.Nil(t, b.adopt(owner, "").Admin)
		}
	})
}

func TestABadConfigLeavesTheNodeWaiting(t *testing.T) {
	story(t, func(t *testing.T) {
		b := waiting(t, nodetest.Options{})
		before := b.ReadFile(paths.Config+"/config.json") + b.ReadFile(paths.Adoption)
		_, err := adoptWithin(time.Minute, b.owner(), "nodeNmae: shop")
		assert.ErrorContains(t, err, `monok8s.yaml:4: spec.nodeNmae: unknown field; did you mean "nodeName"?`)
		assert.Equal(t, before, b.ReadFile(paths.Config+"/config.json")+b.ReadFile(paths.Adoption))

		_, err = adoptWithin(time.Minute, b.owner(), "kubernetesVersion: v1.35.0")
		assert.ErrorContains(t, err, "the config asks for v1.35.0", "only the boot finds this one")
		assert.Nil(t, b.Network.Announced().Waiting)
		assert.NotNil(t, b.adopt(b.owner(), "nodeName: shop").Admin, "so the owner can still correct it")
	})
}

func TestAnAdoptionCanBeRepeatedAfterACutAtAnyMoment(t *testing.T) {
	for _, after := range []time.Duration{0, time.Second, 2 * time.Second, 3 * time.Second, 5 * time.Second, time.Minute} {
		t.Run(after.String(), func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := waiting(t, nodetest.Options{})
				read, start := *b.status().Adoption, time.Now()
				_, _ = adoptWithin(after+time.Millisecond, b.ownerWho(read), "nodeName: shop") // It may or may not get through.
				time.Sleep(after - time.Since(start))
				b.cutPower()
				b.Network.Lease("192.0.2.20/24")
				b.switchOn()
				progress := b.adopt(b.ownerWho(read), "nodeName: shop")
				assert.Equal(t, "shop", progress.Node)
				assert.NotNil(t, progress.Admin)
			})
		})
	}
}

func TestACutBetweenTheRecordAndTheConfigLeavesTheNodeWaiting(t *testing.T) {
	story(t, func(t *testing.T) {
		b := waiting(t, nodetest.Options{WithoutKubernetes: true})
		read := *b.status().Adoption
		b.cutPower()
		b.WriteFile(paths.Adoption, strings.Replace(b.ReadFile(paths.Adoption), "{", `{"claimed": true,`, 1))
		b.switchOn()
		b.awaitWaiting()
		assert.Equal(t, read, *b.status().Adoption)

		b.Apply("nodeName: shop")
		b.awaitReady()
		assert.Nil(t, b.status().Adoption, "a config from the console ends the wait, and the code")
		assert.NoFileExists(t, b.Path(paths.Adoption))
	})
}

func TestAWorkerIsAdoptedOnceItHasJoined(t *testing.T) {
	story(t, func(t *testing.T) {
		s := newSite(t)
		s.controlPlane(1)
		b := waiting(t, nodetest.Options{Cluster: s.cluster, Hostname: "node-4", Address: "192.0.2.14/24"})
		progress := b.adopt(b.owner(), "clusterRole: worker\napiServerEndpoint: 192.0.2.100:6443\nbootstrapToken: "+token+
			"\ndiscoveryTokenCACertHash: "+s.caHash())
		assert.Equal(t, adoption.Progress{Node: "node-4"}, progress)
		assert.Equal(t, "node-4", b.node().Name)
	})
}

func TestANodeWithAClusterNeverWaits(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.shutDown()
		require.NoError(t, disk.ReplaceConfig(b.Disk.Path, []disk.File{disk.File(nodetest.ConfigFile(waits))}))
		b.switchOn()
		b.awaitProblem("this node has a cluster already")
		b.await("the boot", func() bool { return b.status().Booted() })
		assert.Nil(t, b.status().Adoption)
	})
}

func TestAnErasedNodeWaitsAgainWithAnotherCode(t *testing.T) {
	story(t, func(t *testing.T) {
		b := waiting(t, nodetest.Options{WithoutKubernetes: true})
		old := b.status().Adoption.Code
		b.adopt(b.owner(), "nodeName: shop")
		b.shutDown()
		require.NoError(t, errors.Join(os.RemoveAll(b.Path(paths.State)), os.RemoveAll(b.Path(paths.Config))))
		b.switchOn()
		b.awaitWaiting()
		assert.NotEqual(t, old, b.status().Adoption.Code)
	})
}

func TestAWaitingNodePassesATrialAndNeedsNoDHCP(t *testing.T) {
	story(t, func(t *testing.T) {
		b := waiting(t, nodetest.Options{})
		b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.Committed)
		b.shutDown()
		b.Fail("link up", errors.New("no DHCP server answers"))
		b.switchOn()
		b.awaitWaiting()
		_, err := adoptWithin(time.Minute, b.owner(), "")
		assert.ErrorContains(t, err, "ConfigureNetwork had not succeeded: no DHCP server answers")
	})
}
