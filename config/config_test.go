package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	k8syaml "sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
)

func yamlFile(text string) File { return File{"monok8s.yaml", []byte(text)} }
func envFile(text string) File  { return File{"cluster.env", []byte(text)} }

func sample(t testing.TB, name string) File {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return File{name, data}
}

func load(t *testing.T, files ...File) *v1alpha1.MonoKSConfig {
	t.Helper()
	config, err := Load(files...)
	require.NoError(t, err)
	return config
}

func refusal(t *testing.T, files ...File) string {
	t.Helper()
	config, err := Load(files...)
	require.Error(t, err, "%q", files)
	assert.Nil(t, config)
	return err.Error()
}

func TestNoFilesFormAClusterOfOne(t *testing.T) {
	config := load(t)
	assert.Equal(t, "kube-system", config.Namespace)
	assert.Equal(t, v1alpha1.MonoKSConfigSpec{
		ClusterName: "monok8s", ClusterDomain: "cluster.local", ClusterRole: "control-plane",
		InitControlPlane: new(true), EnableControlAgent: new(true), AllowSchedulingOnControlPlane: new(true),
		PodSubnet: "10.244.0.0/16", ServiceSubnet: "10.96.0.0/12", CNIPlugin: "default",
	}, config.Spec)
	assert.Equal(t, config, load(t, yamlFile("# nothing\n---\n"), envFile("")))
}

func TestControlPlaneSampleReadsAsKubernetesReadsIt(t *testing.T) {
	file := sample(t, "control-plane.yaml")
	var want v1alpha1.MonoKSConfig
	require.NoError(t, k8syaml.UnmarshalStrict(file.Data, &want))
	got, warnings, err := Check(file)
	require.NoError(t, err)
	assert.Equal(t, &want, got)
	assert.Empty(t, warnings)
}

func TestWorkerSample(t *testing.T) {
	want := load(t).Spec
	want.ClusterRole, want.InitControlPlane, want.APIServerEndpoint = "worker", new(false), "192.0.2.10:6443"
	want.BootstrapToken = "abcdef.0123456789abcdef"
	want.DiscoveryTokenCACertHash = "sha256:" + strings.Repeat("0a1b2c3d4e5f60718293a4b5c6d7e8f9", 2)
	want.NodeLabels = map[string]string{"topology.kubernetes.io/zone": "attic", "example.com/uplink": "fibre"}
	want.Network = v1alpha1.NetworkSpec{
		Hostname: "gateway-2", ManagementIface: "eth1", ManagementCIDR: "192.0.2.11/24",
		ManagementGateway: "192.0.2.1", DNSNameservers: []string{"192.0.2.1", "192.0.2.2"},
	}
	assert.Equal(t, want, load(t, sample(t, "cluster.env")).Spec)
}

func TestEnvOverridesYAMLInEitherOrder(t *testing.T) {
	yaml, env := sample(t, "control-plane.yaml"), sample(t, "cluster.env")
	config, warnings, err := Check(env, yaml)
	require.NoError(t, err)
	assert.Equal(t, load(t, yaml, env), config)
	assert.Equal(t, "home", config.Spec.ClusterName)
	assert.Equal(t, "gateway-2", config.Spec.Network.Hostname)
	assert.Equal(t, []string{"192.0.2.1", "192.0.2.2"}, config.Spec.Network.DNSNameservers)
	assert.NotContains(t, config.Spec.NodeLabels, "node-role.kubernetes.io/gateway")
	assert.False(t, *config.Spec.InitControlPlane)
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], `"192.0.2.10" is not the address in spec.network.managementCIDR at cluster.env:11`)
	assert.Contains(t, warnings[1], "overrides spec.initControlPlane at control-plane.yaml:12")
}

func TestEmptyEnvValueBringsBackTheDefault(t *testing.T) {
	assert.Equal(t, load(t), load(t,
		yamlFile("spec: {clusterName: a, enableControlAgent: no, consoleShell: yes, subjectAltNames: [a], nodeLabels: {a: b}}"),
		envFile("MKS_CLUSTER_NAME=\nMKS_ENABLE_CONTROL_AGENT=''\nMKS_CONSOLE_SHELL=\n"+
			"MKS_SUBJECT_ALT_NAMES=\nMKS_NODE_LABELS= # none")))
}

func TestEndpointMakesAControlPlaneJoinUnlessItIsToldToInit(t *testing.T) {
	assert.False(t, *load(t, envFile("MKS_API_SERVER_ENDPOINT=k8s.example.com")).Spec.InitControlPlane)
	assert.True(t, *load(t, envFile("MKS_API_SERVER_ENDPOINT=k8s.example.com\nMKS_INIT_CONTROL_PLANE=1")).Spec.InitControlPlane)
}

func TestFilesSavedOnWindowsReadLikeCleanOnes(t *testing.T) {
	for name, saved := range map[string]string{"control-plane.yaml": "MONOK8S.YML", "cluster.env": "cluster.env.txt"} {
		clean := sample(t, name)
		text := "\ufeff" + strings.ReplaceAll(string(clean.Data), "\n", "\r\n")
		wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
		require.NoError(t, err)
		assert.Equal(t, load(t, clean), load(t, File{saved, []byte(text)}))
		assert.Equal(t, load(t, clean), load(t, File{saved, wide}))
		assert.Equal(t, load(t, clean), load(t, File{"/dev/stdin", clean.Data}), "the content tells the format")
	}
}

func TestNamesOfBootFiles(t *testing.T) {
	for _, name := range []string{"monok8s.yaml", "MONOK8S.YML", "monok8s.yaml.txt",
		"monok8s.yaml.yaml", "Cluster.env.TXT"} {
		assert.True(t, IsConfigFile(name), name)
	}
	for _, name := range []string{"._monok8s.yaml", "monok8s.yaml.bak", "monok8s.yaml~", "boot.scr", "old-cluster.env"} {
		assert.False(t, IsConfigFile(name), name)
	}
}

func TestTwoYAMLFilesAreAmbiguous(t *testing.T) {
	assert.Equal(t, "monok8s.yaml.txt: a node reads one YAML file, and there is also monok8s.yaml; keep one of them",
		refusal(t, File{Name: "monok8s.yaml.txt"}, File{Name: "monok8s.yaml"}))
}

func TestYAMLValuesStayAsTyped(t *testing.T) {
	for _, text := range []string{"1.10", "010", "0x1F", "1e3", "no", "True", "2026-01-02", "1_000"} {
		config := load(t, yamlFile(fmt.Sprintf("spec: {clusterName: %s, nodeLabels: {%[1]s: %[1]s}}", text)))
		assert.Equal(t, text, config.Spec.ClusterName)
		assert.Equal(t, map[string]string{text: text}, config.Spec.NodeLabels)
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	spec := load(t, yamlFile(`spec:
  nodeName: &name a
  network: {hostname: *name}
  nodeLabels: &labels {x: "1", y: "2", bare: }
  nodeAnnotations: {<<: *labels, y: "3"}`)).Spec
	assert.Equal(t, "a", spec.Network.Hostname)
	assert.Equal(t, map[string]string{"x": "1", "y": "3", "bare": ""}, spec.NodeAnnotations)
}

func TestCopyOfTheMirrorServesAsAFile(t *testing.T) {
	assert.Equal(t, load(t), load(t,
		yamlFile("metadata: {uid: x, resourceVersion: '7', generation: 2}\nstatus: {phase: Ready}")))
}

func TestEnvFileIsOnlyText(t *testing.T) {
	for raw, want := range map[string]string{
		`a=$(reboot)`:             "$(reboot)",
		"\"a=`reboot` ${HOME}\"":  "`reboot` ${HOME}",
		`a=b # comment`:           "b",
		`a=b#c`:                   "b#c",
		`"a=b # c" # it's a note`: "b # c",
		` 'a=say "hi" \n'`:        `say "hi" \n`,
		`"a=say \"hi\" \\ \n"`:    `say "hi" \ \n`,
		`a=b=c,`:                  "b=c",
		`a = two words`:           "two words",
	} {
		config := load(t, envFile("#!/bin/sh\n\n  export\tMKS_NODE_ANNOTATIONS ="+raw))
		assert.Equal(t, map[string]string{"a": want}, config.Spec.NodeAnnotations, raw)
	}
}

func TestBooleansInEverySpelling(t *testing.T) {
	for text, want := range map[string]bool{"true": true, "YES": true, "1": true, "False": false,
		"no": false, "0": false} {
		assert.Equal(t, want, *load(t, envFile("MKS_ENABLE_CONTROL_AGENT="+text)).Spec.EnableControlAgent)
		assert.Equal(t, want, load(t, yamlFile("spec: {consoleShell: "+text+"}")).Spec.ConsoleShell)
	}
}

func TestExtraServices(t *testing.T) {
	config := load(t, yamlFile("spec:\n  services:\n  - name: nap\n    command: [/bin/sleep, 010, '', \"a\\nb\"]"))
	assert.Equal(t, []v1alpha1.ServiceSpec{{Name: "nap", Command: []string{"/bin/sleep", "010", "", "a\nb"}}},
		config.Spec.Services)
}

func TestUnusualButValidValues(t *testing.T) {
	for _, line := range []string{
		"MKS_MANAGEMENT_CIDR=192.0.2.0/31\nMKS_MANAGEMENT_GATEWAY=192.0.2.1",
		"MKS_MANAGEMENT_CIDR=10.0.1.255/16",
		"MKS_MANAGEMENT_IFACE=enp1s0.100",
		"MKS_SUBJECT_ALT_NAMES=*.example.com, 127.0.0.1 ::1",
		"MKS_DNS_SEARCH_DOMAINS=Corp.Example.com.",
		"MKS_KUBE_PROXY_NODE_PORT_ADDRESSES=primary",
		"MKS_NODE_LABELS=node.kubernetes.io/pool=a,a.kubelet.kubernetes.io/b=,notkubernetes.io/c=d",
	} {
		load(t, envFile(line))
	}
}

func TestRedactedLeavesTheOriginalWhole(t *testing.T) {
	config := load(t, sample(t, "control-plane.yaml"), envFile("MKS_CONTROL_PLANE_CERT_KEY="+strings.Repeat("ab", 32)))
	want := config.DeepCopy()
	want.Spec.BootstrapToken, want.Spec.ControlPlaneCertKey = "", ""
	assert.Equal(t, want, Redacted(config))
	assert.NotEmpty(t, config.Spec.BootstrapToken)
	assert.NotEmpty(t, config.Spec.ControlPlaneCertKey)
}

func FuzzEnvFileIsRefusedOrMeansTheSameAsYAML(f *testing.F) {
	f.Add(sample(f, "cluster.env").Data)
	f.Add([]byte("export MKS_NODE_ANNOTATIONS='a=$(b) c,d=\"'\r\nMKS_DNS_NAMESERVERS=\"192.0.2.1 192.0.2.2\" # two"))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := Load(File{"cluster.env", data})
		if err != nil {
			return
		}
		text, err := k8syaml.Marshal(config)
		require.NoError(t, err)
		require.Equal(t, config, load(t, File{"monok8s.yaml", text}))
	})
}

func TestTrustedKeyIsCheckedAndNeverQuoted(t *testing.T) {
	const key = "RWS3qFv0djYGdnWGOiIuQyOmt0zyTZP1uPvl3lAjkRMbxOzFaUMQD2S6"
	assert.Equal(t, []string{key}, load(t, envFile("MKS_TRUSTED_RELEASE_KEYS="+key)).Spec.TrustedReleaseKeys)
	message := refusal(t, yamlFile("spec: {trustedReleaseKeys: ["+key+"private]}"))
	assert.Contains(t, message, "spec.trustedReleaseKeys")
	assert.NotContains(t, message, key)
}
