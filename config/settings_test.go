package config

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSettingsOfTheMachineThatCannotWork(t *testing.T) {
	for spec, want := range map[string]string{
		"network: {managementVLAN: 010}":                                     "with no leading zero",
		"network: {managementMTU: 100}":                                      "from 1280",
		"network: {managementMAC: 0200.5e10.0001}":                           "not a MAC",
		"network: {managementMAC: 02:00:5e:10:00:01, managementIface: eth0}": "keep one",
		"network: {managementIPv6CIDR: '2001:db8::1'}":                       `try "2001:db8::1/64"`,
		"network: {managementIPv6Gateway: '2001:db8::1'}":                    "must be link-local",
		"network: {links: [{name: eth1, adresses: []}]}":                     `links[0].adresses: unknown field; did you mean "addresses"?`,
		"network: {links: [{vlan: 3}]}":                                      "either a name or a mac",
		"network: {links: [{name: a}, {name: a}]}":                           "links[1]: is the same link",
		"network: {links: [{name: a, addresses: [10.244.1.1/24]}]}":          "overlaps",
		"network: {routes: [{to: 10.0.0.0/8, via: 'fe80::1'}]}":              "both be IPv4",
		"network: {firewall: true, firewallAllow: [22]}":                     "like tcp/22",
		"network: {firewall: true, firewallAllow: [192.0.2.7/24]}":           "would let in all of 192.0.2.0/24",
		"network: {ntpServers: ['a.example:0']}":                             "the port",
		"network: {httpProxy: 'proxy:3128'}":                                 "must be a URL",
		"podSubnetIPv6: 'fd00::/56'":                                         "needs serviceSubnetIPv6",
		"podSubnetIPv6: 'fd00::/56', serviceSubnetIPv6: 'fd01::/112'":        "set managementIPv6CIDR",
		"remoteControlAddress: 10280":                                        `try ":10280"`,
		"metricsAddress: ':6443'":                                            "uses port 6443",
		"extraCAs: [/etc/ca.pem]":                                            "not a whole certificate",
		"registryMirrors: {a.example: mirror.example}":                       "must be a URL",
		"sysctls: {../../x: 1}":                                              "not a sysctl's name",
		`sysctls: {a.b: "1\n2"}`:                                             "one line",
		"sysctls: {vm.swappiness: 1}, sharedKernel: true":                    "the host's to set",
		"kernelModules: [-r]":                                                "not a module's name",
		"disks: [{device: /dev/sda}]":                                        "needs a mountPoint",
		"disks: [{device: /dev/sda, mountPoint: /var}]":                      "the node's own",
		"writablePaths: [/mnt/a, /mnt/a/b]":                                  "one is in the other",
		"kubeletPatch: 'maxPods 3'":                                          "must be a map",
		`kubeletPatch: "a: 1\na: 2"`:                                         "repeats a key",
		"kubeadmPatch: 'a: 1'":                                               "needs a kind",
		"kubeadmPatch: 'kind: KubeletConfiguration'":                         "put that in kubeletPatch",
		"kubeletPatch: 'maxPods: 050'":                                       "leading zero",
		"writablePaths: [/var/lib/containerd]":                               "the node's own",
		"runtimePatch: 'a: 1'":                                               "is not TOML",
		"bootstrapToken: <kept>":                                             "give the value itself",
	} {
		onlyError(t, yamlFile("spec: {"+spec+"}"), want)
	}
}

func TestAProxysPasswordIsNeverRepeated(t *testing.T) {
	const url = "http://user:hunter2@proxy.example.com/x y"
	for _, key := range []string{"HTTP_PROXY", "NO_PROXY", "NTP_SERVERS", "API_SERVER_ENDPOINT",
		"HOSTNAME", "RUNTIME_PATCH", "REGISTRY_MIRRORS", "EXTRA_CAS"} {
		assert.NotContains(t, refusal(t, envFile("MKS_"+key+"="+url)), "hunter2", key)
	}
}

func TestAnEditedConfigKeepsItsSecretsAndATryEnds(t *testing.T) {
	s, files := newStore(t), []File{envFile("MKS_HOSTNAME=a\nMKS_BOOTSTRAP_TOKEN=abcdef.0123456789abcdef")}
	s.TryFile = filepath.Join(t.TempDir(), "try")
	running := boot(t, s, files).Config
	assert.Equal(t, Kept, Masked(running).Spec.BootstrapToken)
	change, err := s.Prepare(running, yamlFile("spec: {bootstrapToken: <kept>, network: {hostname: b, firewall: true}}"))
	require.NoError(t, err)
	assert.Equal(t, []string{"spec.network.hostname", "spec.network.firewall"}, change.Fields)
	_, err = s.Prepare(running, yamlFile(" \n"))
	assert.ErrorContains(t, err, "is empty")

	before := s.Stamp(0)
	require.NoError(t, s.Try(change.Config, time.Minute))
	tried, left := s.Tried(time.Second)
	assert.Equal(t, change.Config, tried)
	assert.Equal(t, 59*time.Second, left)
	assert.Equal(t, s.Stamp(time.Second), s.Stamp(2*time.Second))
	assert.NotEqual(t, before, s.Stamp(time.Second))
	assert.Equal(t, before, s.Stamp(time.Minute))
	assert.Equal(t, "a", hostname(boot(t, s, files)))

	require.NoError(t, s.Apply(tried, files))
	assert.NoFileExists(t, s.TryFile)
	assert.Equal(t, tried, boot(t, s, files).Config)
}
