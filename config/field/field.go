// Package field names the fields of a node's config that can change while the agent runs.
package field

// Path is a field's path in a MonoKSConfig, as config.Differences gives it.
type Path string

// The fields.
const (
	Name Path = "metadata.name"

	RemoteControlAddress Path = "spec.remoteControlAddress"
	MetricsAddress       Path = "spec.metricsAddress"
	KernelModules        Path = "spec.kernelModules"
	Sysctls              Path = "spec.sysctls"
	Disks                Path = "spec.disks"
	WritablePaths        Path = "spec.writablePaths"
	Services             Path = "spec.services"
	RuntimePatch         Path = "spec.runtimePatch"
	RegistryMirrors      Path = "spec.registryMirrors"
	RegistryAuth         Path = "spec.registryAuth"
	ShutdownGracePeriod  Path = "spec.shutdownGracePeriodSeconds"
	ExtraCAs             Path = "spec.extraCAs"
	KubeletPatch         Path = "spec.kubeletPatch"
	TrustedReleaseKeys   Path = "spec.trustedReleaseKeys"
	IgnoreUSBSticks      Path = "spec.ignoreUSBSticks"
	EnableControlAgent   Path = "spec.enableControlAgent"
	ConsoleShell         Path = "spec.consoleShell"
	NodeLabels           Path = "spec.nodeLabels"
	NodeAnnotations      Path = "spec.nodeAnnotations"
	NodeTaints           Path = "spec.nodeTaints"
	KubernetesVersion    Path = "spec.kubernetesVersion"

	CatalogURL    Path = "spec.updates.catalogURL"
	Channel       Path = "spec.updates.channel"
	Follow        Path = "spec.updates.follow"
	Window        Path = "spec.updates.window"
	HealthTimeout Path = "spec.updates.healthTimeout"
	ReportURL     Path = "spec.updates.reportURL"
	CatalogLogin  Path = "spec.updates.catalogLogin"

	LocalStorage     Path = "spec.addons.localStorage"
	LocalStoragePath Path = "spec.addons.localStoragePath"
	LoadBalancer     Path = "spec.addons.loadBalancer"
	LoadBalancerPool Path = "spec.addons.loadBalancerPool"
	NetworkPolicy    Path = "spec.addons.networkPolicy"
	Metrics          Path = "spec.addons.metrics"

	ManagementIface       Path = "spec.network.managementIface"
	ManagementMAC         Path = "spec.network.managementMAC"
	ManagementVLAN        Path = "spec.network.managementVLAN"
	ManagementCIDR        Path = "spec.network.managementCIDR"
	ManagementGateway     Path = "spec.network.managementGateway"
	DNSNameservers        Path = "spec.network.dnsNameservers"
	DNSSearchDomains      Path = "spec.network.dnsSearchDomains"
	ManagementMTU         Path = "spec.network.managementMTU"
	ManagementIPv6CIDR    Path = "spec.network.managementIPv6CIDR"
	ManagementIPv6Gateway Path = "spec.network.managementIPv6Gateway"
	Links                 Path = "spec.network.links"
	Routes                Path = "spec.network.routes"
	Firewall              Path = "spec.network.firewall"
	FirewallAllow         Path = "spec.network.firewallAllow"
	NTPServers            Path = "spec.network.ntpServers"
	HTTPProxy             Path = "spec.network.httpProxy"
	NoProxy               Path = "spec.network.noProxy"
)
