package config

import (
	"cmp"
	"regexp"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
)

// field is one setting of one config. Exactly one of its pointers is set.
type field struct {
	path string

	text     *string
	flag     *bool
	optional **bool
	list     *[]string
	pairs    *map[string]string
	services *[]v1alpha1.ServiceSpec

	check     func(string) error            // of text, or of each item of list
	checkPair func(key, value string) error // of each of pairs
	maxItems  int                           // of list; 0 for no limit
	fallback  string                        // the default of text
	secret    bool
	yamlOnly  bool
}

// The paths that rules about several fields name.
const (
	pathRole          = "spec.clusterRole"
	pathInit          = "spec.initControlPlane"
	pathPodSubnet     = "spec.podSubnet"
	pathServiceSubnet = "spec.serviceSubnet"
	pathAdvertise     = "spec.apiServerAdvertiseAddress"
	pathEndpoint      = "spec.apiServerEndpoint"
	pathVirtualIP     = "spec.virtualIP"
	pathKeys          = "spec.clusterKeys"
	pathNodePorts     = "spec.kubeProxyNodePortAddresses"
	pathCIDR          = "spec.network.managementCIDR"
	pathGateway       = "spec.network.managementGateway"
)

// fieldsOf is the one list of settings, which both readers, the defaults and
// the redaction follow.
func fieldsOf(c *v1alpha1.MonoKSConfig) []field {
	s, n := &c.Spec, &c.Spec.Network
	return []field{
		{path: "metadata.name", text: &c.Name, check: checkDomain, yamlOnly: true},
		{path: "metadata.namespace", text: &c.Namespace, check: checkDNSLabel, fallback: "kube-system"},

		{path: "spec.kubernetesVersion", text: &s.KubernetesVersion, check: checkKubernetesVersion},
		{path: "spec.nodeName", text: &s.NodeName, check: checkNodeName},
		{path: "spec.clusterName", text: &s.ClusterName, check: checkClusterName, fallback: "monok8s"},
		{path: "spec.clusterDomain", text: &s.ClusterDomain, check: checkDomain, fallback: "cluster.local"},
		{path: pathRole, text: (*string)(&s.ClusterRole), fallback: string(v1alpha1.RoleControlPlane),
			check: oneOf(v1alpha1.RoleControlPlane, v1alpha1.RoleWorker)},
		{path: pathInit, optional: &s.InitControlPlane},
		{path: "spec.enableControlAgent", optional: &s.EnableControlAgent},
		{path: "spec.allowSchedulingOnControlPlane", optional: &s.AllowSchedulingOnControlPlane},

		// Each node gets a /24 of the pods' range, and kubeadm wants ten service
		// addresses at least and 2^20 at most.
		{path: pathPodSubnet, text: &s.PodSubnet, check: subnetOf(8, 24), fallback: "10.244.0.0/16"},
		{path: pathServiceSubnet, text: &s.ServiceSubnet, check: subnetOf(12, 28), fallback: "10.96.0.0/12"},
		{path: pathAdvertise, text: &s.APIServerAdvertiseAddress, check: checkAddress},
		{path: pathEndpoint, text: &s.APIServerEndpoint, check: checkEndpoint},
		{path: pathVirtualIP, text: &s.VirtualIP, check: checkAddress},
		{path: "spec.controlPlaneAddresses", list: &s.ControlPlaneAddresses, check: checkAddress},
		{path: "spec.containerRuntimeEndpoint", text: &s.ContainerRuntimeEndpoint, check: checkSocket},

		{path: "spec.bootstrapToken", text: &s.BootstrapToken, check: checkToken, secret: true},
		{path: "spec.keepBootstrapToken", flag: &s.KeepBootstrapToken},
		{path: "spec.discoveryTokenCACertHash", text: &s.DiscoveryTokenCACertHash, check: checkCAHash},
		{path: "spec.controlPlaneCertKey", text: &s.ControlPlaneCertKey, check: checkCertKey, secret: true},
		{path: pathKeys, text: &s.ClusterKeys, check: checkClusterKeys, secret: true},

		{path: "spec.cniPlugin", text: (*string)(&s.CNIPlugin), fallback: string(v1alpha1.CNIDefault),
			check: oneOf(v1alpha1.CNIDefault, v1alpha1.CNIBridge, v1alpha1.CNINone)},
		{path: "spec.skipImageCheck", flag: &s.SkipImageCheck},
		{path: pathNodePorts, list: &s.KubeProxyNodePortAddresses, check: checkNodePortRange},
		{path: "spec.subjectAltNames", list: &s.SubjectAltNames, check: checkAltName},
		{path: "spec.nodeLabels", pairs: &s.NodeLabels, checkPair: checkLabel},
		{path: "spec.nodeAnnotations", pairs: &s.NodeAnnotations, checkPair: checkAnnotation},
		{path: "spec.nodeTaints", list: &s.NodeTaints, check: checkTaint},
		{path: "spec.trustedReleaseKeys", list: &s.TrustedReleaseKeys, check: checkReleaseKey},
		{path: "spec.consoleShell", flag: &s.ConsoleShell},
		{path: "spec.slowHardware", flag: &s.SlowHardware},
		{path: "spec.sharedKernel", flag: &s.SharedKernel},
		{path: "spec.services", services: &s.Services, yamlOnly: true},

		{path: "spec.network.hostname", text: &n.Hostname, check: checkNodeName},
		{path: "spec.network.managementIface", text: &n.ManagementIface, check: checkLinkName},
		{path: pathCIDR, text: &n.ManagementCIDR, check: checkHostPrefix},
		{path: pathGateway, text: &n.ManagementGateway, check: checkAddress},
		// Resolvers drop all servers after the third, and the kubelet all domains
		// after the 32nd.
		{path: "spec.network.dnsNameservers", list: &n.DNSNameservers, check: checkAddress, maxItems: 3},
		{path: "spec.network.dnsSearchDomains", list: &n.DNSSearchDomains, check: checkSearchDomain, maxItems: 32},
	}
}

func setDefaults(c *v1alpha1.MonoKSConfig) {
	c.APIVersion, c.Kind = v1alpha1.GroupVersion.String(), kind
	for _, f := range fieldsOf(c) {
		if f.text != nil {
			*f.text = cmp.Or(*f.text, f.fallback)
		}
	}
	s := &c.Spec
	s.APIServerEndpoint = cmp.Or(s.APIServerEndpoint, s.VirtualIP)
	s.InitControlPlane = cmp.Or(s.InitControlPlane, new(s.ClusterRole == v1alpha1.RoleControlPlane && s.APIServerEndpoint == ""))
	s.EnableControlAgent = cmp.Or(s.EnableControlAgent, new(true))
	s.AllowSchedulingOnControlPlane = cmp.Or(s.AllowSchedulingOnControlPlane, new(true))
}

func lastName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

const envPrefix = "MKS_"

var (
	afterWord    = regexp.MustCompile(`([a-z])([A-Z])`)
	afterAcronym = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
)

// envKey is the field's own name in upper snake case.
func (f field) envKey() string {
	name := afterWord.ReplaceAllString(lastName(f.path), "${1}_$2")
	return envPrefix + strings.ToUpper(afterAcronym.ReplaceAllString(name, "${1}_$2"))
}
