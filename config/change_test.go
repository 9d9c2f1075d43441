package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
)

const site = `spec:
  podSubnet: 10.1.0.0/16
  bootstrapToken: abcdef.0123456789abcdef
  allowSchedulingOnControlPlane: false
  nodeLabels: {rack: "1", shelf: top}
  services: [{name: vpn, command: [/bin/vpn]}]
  network:
    managementCIDR: 192.0.2.10/24
    dnsNameservers: [192.0.2.1, 192.0.2.2]
    routes: [{to: 198.51.100.0/24, via: 192.0.2.7}]
`

// formedStore refuses another pod subnet, as the store of a node with a cluster does.
func formedStore(t *testing.T) Store {
	s := newStore(t)
	s.Admit = func(spec v1alpha1.MonoKSConfigSpec) error {
		if spec.PodSubnet != "10.1.0.0/16" {
			return errors.New("erase the node")
		}
		return nil
	}
	return s
}

func TestAPatchChangesOnlyWhatItNames(t *testing.T) {
	type spec = v1alpha1.MonoKSConfigSpec
	for text, edit := range map[string]func(*spec){
		"# Nothing.": func(*spec) {},
		"spec: {bootstrapToken: <kept>, nodeLabels: {}}": func(*spec) {},
		"spec: {consoleShell: true}":                     func(s *spec) { s.ConsoleShell = true },
		"MKS_CONSOLE_SHELL=yes":                          func(s *spec) { s.ConsoleShell = true },
		"spec: {allowSchedulingOnControlPlane: null}":    func(s *spec) { s.AllowSchedulingOnControlPlane = new(true) },
		"spec: {nodeLabels: {rack: 010, row: }}":         func(s *spec) { s.NodeLabels["rack"], s.NodeLabels["row"] = "010", "" },
		"MKS_NODE_LABELS=row=a":                          func(s *spec) { s.NodeLabels["row"] = "a" },
		"spec: {nodeLabels: {rack: null, absent: ~}}":    func(s *spec) { delete(s.NodeLabels, "rack") },
		"spec: {nodeLabels: null}":                       func(s *spec) { s.NodeLabels = nil },
		"MKS_NODE_LABELS=":                               func(s *spec) { s.NodeLabels = nil },
		"spec: {services: [], network: {routes: []}}":    func(s *spec) { s.Services, s.Network.Routes = nil, nil },
		"spec: {network: {dnsNameservers: [192.0.2.3]}}": func(s *spec) { s.Network.DNSNameservers = []string{"192.0.2.3"} },
	} {
		running, want := load(t, yamlFile(site)), load(t, yamlFile(site))
		edit(&want.Spec)
		change, err := formedStore(t).PreparePatch(running, File{"patch", []byte(text)})
		require.NoError(t, err, text)
		assert.Equal(t, want, change.Config, text)
		assert.Equal(t, Differences(running, want), change.Fields, text)
		assert.Equal(t, load(t, yamlFile(site)), running, text)
	}
}

func TestAPatchIsCheckedTogetherWithTheConfigInForce(t *testing.T) {
	for text, want := range map[string]string{
		"spec: {network: {managementGateway: 203.0.113.1}}": "the subnet of spec.network.managementCIDR in the config in force",
		"spec: {serviceSubnet: 10.1.0.0/24}":                "monok8s.yaml:1: spec.serviceSubnet: \"10.1.0.0/24\" overlaps",
		"spec: {nodeLables: {a: b}}":                        `did you mean "nodeLabels"`,
		"spec: {podSubnet: 10.2.0.0/16}":                    "erase the node",
		" \n":                                               "is empty, so there is nothing to change",
	} {
		_, err := formedStore(t).PreparePatch(load(t, yamlFile(site)), yamlFile(text))
		assert.ErrorContains(t, err, want)
	}
	_, err := newStore(t).PreparePatch(nil, yamlFile(site))
	assert.ErrorContains(t, err, "no config to patch")
}

func TestTheDefaultEndpointFollowsAPatchedVirtualIP(t *testing.T) {
	running := load(t, yamlFile("spec: {initControlPlane: true, virtualIP: 192.0.2.5}"))
	change, err := newStore(t).PreparePatch(running, yamlFile("spec: {virtualIP: 192.0.2.6}"))
	require.NoError(t, err)
	assert.Equal(t, "192.0.2.6", change.Config.Spec.APIServerEndpoint)
}

func TestApplyingAFileWithOneFieldPointsToPatch(t *testing.T) {
	const advice = "replaces the whole config, and this one lacks spec.allowSchedulingOnControlPlane, "
	running := load(t, yamlFile(site))
	for _, text := range []string{"spec: {consoleShell: true}", "spec: {network: {managementGateway: 192.0.2.1}}"} {
		_, err := formedStore(t).Prepare(running, yamlFile(text))
		require.ErrorContains(t, err, advice)
		assert.True(t, strings.HasSuffix(err.Error(), "use `ctl config patch`"), err)
	}

	_, err := formedStore(t).Prepare(running, yamlFile("spec: {podSubnet: 10.2.0.0/16}"))
	assert.ErrorContains(t, err, "erase the node", "a patch would not help")

	change, err := newStore(t).Prepare(running, yamlFile("spec: {consoleShell: true}"))
	require.NoError(t, err)
	assert.Contains(t, strings.Join(change.Warnings, "\n"), advice)

	change, err = newStore(t).Prepare(running, yamlFile(strings.Replace(site, "  services:", "#", 1)))
	require.NoError(t, err)
	assert.Empty(t, change.Warnings, "the file is a whole config, less one field")
}

func FuzzPatchAppliedTwiceChangesNothingMore(f *testing.F) {
	f.Add("spec: {bootstrapToken: <kept>, nodeLabels: {rack: null, row: a}, network: {routes: []}}")
	f.Add("spec: {updates: {catalogURL: 'https://a.example', window: 'Sat,Sun 22:00-04:00 Europe/Berlin', follow: 6h}}")
	f.Add("MKS_NODE_LABELS=\nMKS_LOAD_BALANCER_POOL=192.0.2.48/28\nMKS_BACKUP_SCHEDULE='30 2 * * *'")
	f.Fuzz(func(t *testing.T, text string) {
		running, patch := load(t, yamlFile(site)), File{"patch", []byte(text)}
		first, err := Store{}.PreparePatch(running, patch)
		require.Equal(t, load(t, yamlFile(site)), running)
		if err != nil {
			return
		}
		second, err := Store{}.PreparePatch(first.Config, patch)
		require.NoError(t, err)
		require.Empty(t, second.Fields)
	})
}
