package config

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/textfile"
)

// onlyError checks that a single mistake gives a single line.
func onlyError(t *testing.T, file File, want string) {
	t.Helper()
	got := refusal(t, file)
	assert.Contains(t, got, want, "%s", file.Data)
	assert.NotContains(t, got, "\n", "%s", file.Data)
}

func TestEveryErrorAtOnceInTheOrderOfTheFiles(t *testing.T) {
	got := refusal(t, envFile("\nMKS_HOSTNAM=a"), yamlFile(`spec:
  podSubnet: 10.96.0.0/16
  nodeLabels:
    kubernetes.io/rack: a
  network:
    managementCIDR: 192.0.2.10
    managementGateway: 192.0.2.1
`))
	assert.Equal(t, `monok8s.yaml:2: spec.podSubnet: "10.96.0.0/16" overlaps "10.96.0.0/12", the default spec.serviceSubnet; give podSubnet a range of its own
monok8s.yaml:4: spec.nodeLabels: the kubelet won't take "kubernetes.io/rack", whose domain is reserved for Kubernetes; try "example.com/rack"
monok8s.yaml:6: spec.network.managementCIDR: "192.0.2.10" has no prefix length; try "192.0.2.10/24"
cluster.env:2: MKS_HOSTNAM: unknown key; did you mean "MKS_HOSTNAME"?`, got)
}

func TestMistakesInYAML(t *testing.T) {
	for text, want := range map[string]string{
		"spec:\n  nodename: a":                           `:2: spec.nodename: unknown field; did you mean "nodeName"?`,
		"spec:\n  network:\n    gateway: a":              `:3: spec.network.gateway: unknown field; did you mean "managementGateway"?`,
		"spec:\n  managementGateway: a":                  `did you mean "spec.network.managementGateway"? It goes indented under network:`,
		"spec:\n  network.hostname: a":                   `did you mean "spec.network.hostname"?`,
		"spec:\n  netwrok: {}":                           `did you mean "network"?`,
		"metadata:\n  labels: {a: b}":                    `did you mean "spec.nodeLabels"?`,
		"spec:\n  zzzzzzzz: a":                           "unknown field; the nearest is",
		"spec:\n  nodeName: a\n  nodeName: b":            ":3: spec.nodeName: is repeated: it is already set on line 2",
		"spec:\n  nodeLabels:\n    a: b\n    a: c":       ":4: spec.nodeLabels.a: is repeated",
		"spec: {}\n---\nspec: {}":                        ":3: a second YAML document",
		"kind: OSUpgrade\nspec: {a: b, c: d}":            `:1: kind: is "OSUpgrade"`,
		"apiVersion: v1":                                 `must have "monok8s.io/v1alpha1"`,
		"MKS_HOSTNAME=a":                                 "belongs in cluster.env",
		"```yaml\nspec: {}\n```":                         "remove the ``` lines",
		"kind:\u00a0MonoKSConfig\nspec: {}":              "no-break space",
		"- a":                                            "not a MonoKSConfig",
		"spec:\n  nodeName: a\n\tclusterName: b":         ":3: not valid YAML",
		"spec:\n  nodeName: a\n\n clusterName: b\n#":     ":4: not valid YAML",
		"spec:\n  subjectAltNames: [a\n  nodeName: b":    "not valid YAML",
		"spec:\n\u00a0\u00a0nodeName: a":                 "no-break space",
		"spec:\n  subjectAltNames:\n  - *.example.com":   ":3: not valid YAML",
		"spec:\n  nodeName:a":                            "with a space after the colon",
		"spec:\n  nodeName: [a]":                         "must be a single value, not a list",
		"spec:\n  subjectAltNames: a":                    "must be a list",
		"spec:\n  subjectAltNames:\n  - a\n  - B":        `:4: spec.subjectAltNames[1]: "B" must be`,
		"spec:\n  nodeLabels: {a: null}":                 `write "null" for the text`,
		"spec:\n  nodeAnnotations: {monok8s.io/turn: a}": "monok8s sets",
		"spec:\n  nodeAnnotations:\n    a: !urgent b":    "YAML tag",
		"spec:\n  nodeAnnotations:\n    a: “b”":          "curly quote",
		"spec:\n  nodeAnnotations: {a: \"\\e[2J\"}":      "control character U+001B",
		"spec:\n  nodeName: \"a\\nb\"":                   `"a\nb" must be`,
		"spec:\n  nodeName: caf\xe9":                     ":2: has a character that isn't UTF-8",
		"spec: {services: [{name: a}]}":                  "spec.services[0]: has no command",
		"spec: {services: [{name: a, comand: [/a]}]}":    `did you mean "command"?`,
		"spec: {services: [{name: a, command: [sh]}]}":   "spec.services[0].command[0]: is not an absolute path",
		"spec: {services: [{name: a, command: []}]}":     "is empty",
		"spec: {services: [{name: a/b, command: [/a]}]}": `try "a-b"`,

		"spec: {services: [{name: kubelet, command: [/a]}]}":                     "the node's own services",
		"spec: {services: [{name: a, command: [/a]}, {name: a, command: [/b]}]}": "already names the service on line 1",
	} {
		onlyError(t, yamlFile(text), want)
	}
}

func TestMistakesInEnv(t *testing.T) {
	for text, want := range map[string]string{
		"HOSTNAME=a":                        `:1: HOSTNAME: unknown key; did you mean "MKS_HOSTNAME"?`,
		"mks_node_name=a":                   `did you mean "MKS_NODE_NAME"?`,
		"MKS_HOSTNAME=a\nMKS_HOSTNAME=b":    ":2: MKS_HOSTNAME: is repeated: it is already set on line 1",
		"MKS_HOSTNAME: a":                   ":1: MKS_HOSTNAME: the line is not KEY=value",
		"MKS_HOSTNAME='a":                   "no closing '",
		`MKS_HOSTNAME="a"b`:                 "after its closing quote",
		"MKS_HOSTNAME=a MKS_NODE_NAME=b":    "another setting on the same line",
		"MKS_HOSTNAME=$(hostname)":          `"$(hostname)" must be`,
		"MKS_SERVICES=a":                    "only in YAML",
		"MKS_CONSOLE_SHELL=maybe":           "neither true nor false",
		"MKS_NODE_LABELS=a=b,a=c":           `"a" is repeated`,
		"MKS_NODE_ANNOTATIONS=a=shelf,left": `"left" has no "="`,
	} {
		onlyError(t, envFile(text), want)
	}
}

func TestValuesThatCannotWork(t *testing.T) {
	for setting, want := range map[string]string{
		"HOSTNAME=My_Node":                            `MKS_HOSTNAME (spec.network.hostname): "My_Node" must be`,
		"NODE_NAME=My_Node":                           `try "my-node"`,
		"NODE_NAME=" + strings.Repeat("x.", 32) + "x": "up to 63",
		"NAMESPACE=a.b":                               "metadata.namespace",
		"CLUSTER_ROLE=controlplane":                   `try "control-plane"`,
		"CNI_PLUGIN=calico":                           "default or bridge or none",
		"KUBERNETES_VERSION=1.36":                     "all three numbers",
		"KUBERNETES_VERSION=v1.36.3-r1":               `try "v1.36.3"`,
		"POD_SUBNET=10.244.1.0/16":                    `try "10.244.0.0/16"`,
		"POD_SUBNET=fd00::/48":                        "only IPv4",
		"SERVICE_SUBNET=10.0.0.0/8":                   "from /12 to /28",
		"MANAGEMENT_CIDR=192.0.2.9/255.255.255.0":     `try "192.0.2.9/24"`,
		"MANAGEMENT_CIDR=192.0.2.010/24":              "leading zeros",
		"MANAGEMENT_CIDR=192.0.2.0/24":                "no host can have",
		"MANAGEMENT_CIDR=192.0.2.255/24":              "no host can have",
		"MANAGEMENT_CIDR=192.0.2.9/33":                "from 0 to 32",
		"MANAGEMENT_CIDR=DHCP":                        "leave the setting out",
		"MANAGEMENT_CIDR=10.100.0.5/24":               "give serviceSubnet a range of its own",
		"MANAGEMENT_GATEWAY=192.0.2.1":                "set managementCIDR too",
		"MANAGEMENT_IFACE=../eth0":                    "not a link's name",
		"API_SERVER_ADVERTISE_ADDRESS=10.244.0.5":     "overlaps",
		"API_SERVER_ADVERTISE_ADDRESS=127.0.0.1":      "loopback",
		"API_SERVER_ENDPOINT=https://k8s:6443/":       `try "k8s:6443"`,
		"API_SERVER_ENDPOINT=k8s:99999":               "a port from 1 to 65535",
		"API_SERVER_ENDPOINT=192.0.2.300":             "not an IPv4 address",
		"CONTAINER_RUNTIME_ENDPOINT=/run/a.sock":      `try "unix:///run/a.sock"`,
		"DNS_NAMESERVERS=192.0.2.1/24":                `try "192.0.2.1"`,
		"NODE_LABELS=a=two words":                     `the value "two words"`,
		"NODE_LABELS=a/b/c=d":                         `the key "a/b/c"`,
		"NODE_LABELS=topology.kubernetes.io/zon=a":    `try "topology.kubernetes.io/zone"`,
		"NODE_LABELS=monok8s.io/control-agent=no":     "use enableControlAgent",
		"CLUSTER_ROLE=worker":                         "set apiServerEndpoint",
		"INIT_CONTROL_PLANE=no":                       "set apiServerEndpoint",

		"NODE_LABELS=node-role.kubernetes.io/master=":                              "follows from clusterRole",
		"DISCOVERY_TOKEN_CA_CERT_HASH=" + strings.Repeat("a", 64):                  `put "sha256:" before`,
		"KUBE_PROXY_NODE_PORT_ADDRESSES=primary,192.0.2.0/24":                      "can't be mixed",
		"DNS_NAMESERVERS=192.0.2.1 192.0.2.2 192.0.2.3 192.0.2.4":                  "only 3 would be used",
		"MANAGEMENT_CIDR=192.0.2.9/24\nMKS_MANAGEMENT_GATEWAY=192.0.3.1":           "not a host in 192.0.2.0/24",
		"MANAGEMENT_CIDR=192.0.2.9/24\nMKS_MANAGEMENT_GATEWAY=192.0.2.9":           "the node's own address",
		"MANAGMENT_CIDR=192.0.2.9/24\nMKS_MANAGEMENT_GATEWAY=192.0.2.1":            "unknown key",
		"CLUSTER_ROLE=worker\nMKS_INIT_CONTROL_PLANE=1\nMKS_API_SERVER_ENDPOINT=a": "a worker can't form",
	} {
		onlyError(t, envFile(envPrefix+setting), want)
	}
}

func TestNoMessageRepeatsASecret(t *testing.T) {
	const revealing = "0123456789abcde"
	for _, secret := range []string{"abcdef." + revealing + "f", strings.Repeat(revealing+"f", 4)} {
		files := []File{
			envFile(secret), envFile(secret + "=a"), envFile("MKS_BOOTSTRAP_TOKEN " + secret),
			envFile(`MKS_BOOTSTRAP_TOKEN="` + secret),
			envFile("MKS_BOOTSTRAP_TOKEN=" + revealing), envFile("MKS_CONTROL_PLANE_CERT_KEY=" + revealing),
			envFile("MKS_BOOTSTRAP_TOKN=" + revealing), envFile("MKS_API_SERVER_ENDPOINT=https://me:" + revealing + "@k8s"),
			yamlFile(secret), yamlFile("spec:\n  bootstrapToken: *" + secret), yamlFile("spec: {bootstrapToken:" + secret + "}"),
		}
		for _, f := range newLoader().fields {
			files = append(files, envFile(f.envKey()+"=?"+secret), envFile(f.envKey()+"="+strings.Repeat("?", 57)+secret))
		}
		for _, file := range files {
			assert.NotContains(t, refusal(t, file), revealing)
		}
	}
}

func TestHugeFilesAreRefusedBriefly(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 25 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	onlyError(t, yamlFile(strings.Repeat("#\n", 64<<10)+"a: *secret"), "not valid YAML (unknown alias)")
	onlyError(t, yamlFile(bomb), "aliases expand to too much")
	onlyError(t, yamlFile("spec: &a {<<: *a}"), "aliases expand to too much")
	onlyError(t, yamlFile(strings.Repeat("#", textfile.MaxSize+1)), "1 MiB")
	onlyError(t, envFile("MKS_NODE_ANNOTATIONS=a="+strings.Repeat("x", 300<<10)), "that a Node has room for")
	assert.Less(t, len(refusal(t, envFile("MKS_HOSTNAME="+strings.Repeat("x", 1<<16)))), 300)
	assert.True(t, strings.HasSuffix(refusal(t, envFile(strings.Repeat("A=b\n", 1050))), "\nand 1000 more"))
}

func FuzzMessagesAreSafeForAConsole(f *testing.F) {
	f.Add(sample(f, "control-plane.yaml").Data, sample(f, "cluster.env").Data)
	f.Add([]byte(`spec: {"\e[2J\n": a, nodeName: "\x9b\u202e", nodeLabels: {"\e": "\e"}}`),
		[]byte("MKS_HOSTNAME=\x1b[2J\n\x1b=a"))
	f.Fuzz(func(t *testing.T, yaml, env []byte) {
		_, lines, err := Check(File{"\x1b.yaml", yaml}, File{"b.env", env})
		if err != nil {
			lines = strings.Split(err.Error(), "\n")
		}
		for _, line := range lines {
			require.Regexp(t, `^(\\x1b\.yaml:|b\.env:|and \d+ more)`, line)
			require.False(t, strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsPrint(r) }), "%q", line)
		}
	})
}
