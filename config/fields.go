package config

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
)

// field is one setting of one config. Exactly one of its pointers, or records, is set.
type field struct {
	path string

	text     *string
	flag     *bool
	optional **bool
	list     *[]string
	pairs    *map[string]string
	number   *int32
	records  func(l *loader, f field, list entry) // reads a list of maps

	check     func(string) error            // of text, or of each item of list
	checkPair func(key, value string) error // of each of pairs
	maxItems  int                           // of list; 0 for no limit
	min, max  int32                         // of number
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
	pathIface         = "spec.network.managementIface"
	pathMAC           = "spec.network.managementMAC"
	pathCIDR6         = "spec.network.managementIPv6CIDR"
	pathGateway6      = "spec.network.managementIPv6Gateway"
	pathPodSubnet6    = "spec.podSubnetIPv6"
	pathServices6     = "spec.serviceSubnetIPv6"
	pathAllow         = "spec.network.firewallAllow"
	pathRemote        = "spec.remoteControlAddress"
	pathMetrics       = "spec.metricsAddress"
	pathSysctls       = "spec.sysctls"
	pathModules       = "spec.kernelModules"
	pathDisks         = "spec.disks"
	pathCatalog       = "spec.updates.catalogURL"
	pathWritable      = "spec.writablePaths"
	pathWait          = "spec.waitForConfig"
	pathVolumes       = "spec.addons.localStoragePath"
	pathPool          = "spec.addons.loadBalancerPool"
	pathDestination   = "spec.backup.destination"
	pathBackupLogin   = "spec.backup.login"
	pathRecipients    = "spec.backup.recipients"
	pathBackupPaths   = "spec.backup.paths"
	pathOwnerKeys     = "spec.ownerKeys"
)

// fieldsOf returns the one list of settings, which both readers, the defaults and the redaction use.
func fieldsOf(c *v1alpha1.MonoKSConfig) []field {
	s, n, u, a, b := &c.Spec, &c.Spec.Network, &c.Spec.Updates, &c.Spec.Addons, &c.Spec.Backup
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
		{path: pathPodSubnet6, text: &s.PodSubnetIPv6, check: subnet6Of(48, 64)},
		{path: pathServices6, text: &s.ServiceSubnetIPv6, check: subnet6Of(108, 124)},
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
		{path: "spec.disableKubeProxy", flag: &s.DisableKubeProxy},
		{path: pathNodePorts, list: &s.KubeProxyNodePortAddresses, check: checkNodePortRange},
		{path: "spec.subjectAltNames", list: &s.SubjectAltNames, check: checkAltName},
		{path: "spec.nodeLabels", pairs: &s.NodeLabels, checkPair: checkLabel},
		{path: "spec.nodeAnnotations", pairs: &s.NodeAnnotations, checkPair: checkAnnotation},
		{path: "spec.nodeTaints", list: &s.NodeTaints, check: checkTaint},
		{path: "spec.trustedReleaseKeys", list: &s.TrustedReleaseKeys, check: checkReleaseKey},
		{path: "spec.ignoreUSBSticks", flag: &s.IgnoreUSBSticks},
		{path: pathWait, flag: &s.WaitForConfig},
		{path: pathOwnerKeys, list: &s.OwnerKeys, check: checkReleaseKey, maxItems: 32},
		{path: "spec.extraCAs", list: &s.ExtraCAs, check: checkCA},
		{path: "spec.registryMirrors", pairs: &s.RegistryMirrors, checkPair: checkMirror},
		{path: "spec.registryAuth", text: &s.RegistryAuth, check: checkRegistryAuth, secret: true},
		{path: "spec.shutdownGracePeriodSeconds", number: &s.ShutdownGracePeriodSeconds, min: 1, max: 3600},
		{path: pathRemote, text: &s.RemoteControlAddress, check: checkListenAddress},
		{path: pathMetrics, text: &s.MetricsAddress, check: checkListenAddress},
		{path: "spec.consoleShell", flag: &s.ConsoleShell},
		{path: "spec.slowHardware", flag: &s.SlowHardware},
		{path: "spec.sharedKernel", flag: &s.SharedKernel},
		{path: "spec.services", records: (*loader).setServices, yamlOnly: true},
		{path: pathSysctls, pairs: &s.Sysctls, checkPair: checkSysctl},
		{path: pathModules, list: &s.KernelModules, check: checkModule},
		{path: pathDisks, records: recordsOf(&s.Disks, diskFields, checkDisk), yamlOnly: true},
		{path: pathWritable, list: &s.WritablePaths, check: checkMountPoint},
		{path: "spec.kubeletPatch", text: &s.KubeletPatch, check: checkKubeletPatch},
		{path: "spec.kubeadmPatch", text: &s.KubeadmPatch, check: checkKubeadmPatch, secret: true},
		{path: "spec.runtimePatch", text: &s.RuntimePatch, check: checkRuntimePatch, secret: true},

		{path: "spec.addons.localStorage", optional: &a.LocalStorage},
		{path: pathVolumes, text: &a.LocalStoragePath, check: checkMountPoint},
		{path: "spec.addons.loadBalancer", optional: &a.LoadBalancer},
		{path: pathPool, list: &a.LoadBalancerPool, check: checkPoolEntry, maxItems: 64},
		{path: "spec.addons.networkPolicy", optional: &a.NetworkPolicy},
		{path: "spec.addons.metrics", optional: &a.Metrics},

		{path: pathDestination, text: &b.Destination, check: checkDestination},
		{path: pathBackupLogin, text: &b.Login, check: checkBucketLogin, secret: true},
		{path: "spec.backup.region", text: &b.Region, check: checkDomain},
		{path: pathRecipients, list: &b.Recipients, check: checkRecipient, maxItems: 16},
		{path: "spec.backup.schedule", text: &b.Schedule, check: checkSchedule},
		{path: "spec.backup.retention", number: &b.Retention, min: 1, max: 1000},
		{path: "spec.backup.retentionDays", number: &b.RetentionDays, min: 1, max: 1000},
		{path: pathBackupPaths, list: &b.Paths, check: checkMountPoint, maxItems: 64},
		{path: "spec.backup.maxPauseSeconds", number: &b.MaxPauseSeconds, min: 1, max: 3600},

		{path: pathCatalog, text: &u.CatalogURL, check: checkUpdateURL},
		{path: "spec.updates.channel", text: &u.Channel, check: checkChannel},
		{path: "spec.updates.follow", text: &u.Follow, check: durationFrom(time.Second)},
		{path: "spec.updates.window", text: &u.Window, check: checkWindow},
		{path: "spec.updates.healthTimeout", text: &u.HealthTimeout, check: durationFrom(3 * time.Minute)},
		{path: "spec.updates.reportURL", text: &u.ReportURL, check: checkUpdateURL},
		{path: "spec.updates.catalogLogin", text: &u.CatalogLogin, check: checkCatalogLogin, secret: true},

		{path: "spec.network.hostname", text: &n.Hostname, check: checkNodeName},
		{path: pathIface, text: &n.ManagementIface, check: checkLinkName},
		{path: pathMAC, text: &n.ManagementMAC, check: checkMAC},
		{path: "spec.network.managementVLAN", number: &n.ManagementVLAN, min: 1, max: maxVLAN},
		{path: "spec.network.managementMTU", number: &n.ManagementMTU, min: minMTU, max: maxMTU},
		{path: pathCIDR, text: &n.ManagementCIDR, check: checkHostPrefix},
		{path: pathGateway, text: &n.ManagementGateway, check: checkAddress},
		{path: pathCIDR6, text: &n.ManagementIPv6CIDR, check: checkHostPrefix6},
		{path: pathGateway6, text: &n.ManagementIPv6Gateway, check: checkAddress6},
		// Resolvers drop all servers after the third, and the kubelet all domains
		// after the 32nd.
		{
			path: "spec.network.dnsNameservers", list: &n.DNSNameservers, check: either(checkAddress, checkRoutable6),
			maxItems: 3,
		},
		{path: "spec.network.dnsSearchDomains", list: &n.DNSSearchDomains, check: checkSearchDomain, maxItems: 32},
		{path: "spec.network.links", records: recordsOf(&n.Links, linkFields, checkLink), yamlOnly: true},
		{path: "spec.network.routes", records: recordsOf(&n.Routes, routeFields, checkRoute), yamlOnly: true},
		{path: "spec.network.ntpServers", list: &n.NTPServers, check: checkServer},
		{path: "spec.network.firewall", flag: &n.Firewall},
		{path: pathAllow, list: &n.FirewallAllow, check: checkAllowed},
		{path: "spec.network.httpProxy", text: &n.HTTPProxy, check: checkProxy, secret: true},
		{path: "spec.network.noProxy", list: &n.NoProxy, check: checkNoProxy},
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
	s.InitControlPlane = cmp.Or(s.InitControlPlane,
		new(s.ClusterRole == v1alpha1.RoleControlPlane && s.APIServerEndpoint == ""))
	s.EnableControlAgent = cmp.Or(s.EnableControlAgent, new(true))
	s.AllowSchedulingOnControlPlane = cmp.Or(s.AllowSchedulingOnControlPlane, new(true))
}

func lastName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

const envPrefix = "MKS_"

var (
	afterWord    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	mixedCase    = strings.NewReplacer("IPv6", "Ipv6", "CAs", "Cas")
	afterAcronym = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
)

// envKey is the field's own name in upper snake case. The names of spec.backup would say too little by themselves.
func (f field) envKey() string {
	name := afterWord.ReplaceAllString(mixedCase.Replace(lastName(f.path)), "${1}_$2")
	if strings.HasPrefix(f.path, backupSection) {
		name = "backup_" + name
	}
	return envPrefix + strings.ToUpper(afterAcronym.ReplaceAllString(name, "${1}_$2"))
}
