package v1alpha1

// NetworkSpec sets up a node's links, and its way to other hosts.
type NetworkSpec struct {
	// Hostname is the node's hostname. The default is the one that DHCP gives, or
	// else monok8s- and the end of the MAC address.
	// +optional
	Hostname string `json:"hostname,omitempty"`
	// ManagementIface names the link. The default is the first with a carrier.
	// +optional
	// +kubebuilder:validation:MaxLength=15
	ManagementIface string `json:"managementIface,omitempty"`
	// ManagementMAC picks the link by its MAC address, in place of its name.
	// +optional
	ManagementMAC string `json:"managementMAC,omitempty"`
	// ManagementVLAN tags the management network's packets with this ID.
	// +optional
	ManagementVLAN int32 `json:"managementVLAN,omitempty"`
	// ManagementMTU is the link's largest packet. The default is its driver's.
	// +optional
	ManagementMTU int32 `json:"managementMTU,omitempty"`
	// ManagementCIDR is a static address with its prefix length, such as
	// 192.0.2.10/24. Without it the node uses DHCP.
	// +optional
	ManagementCIDR string `json:"managementCIDR,omitempty"`
	// ManagementGateway is the default route's gateway. It needs managementCIDR,
	// and must be in that subnet.
	// +optional
	ManagementGateway string `json:"managementGateway,omitempty"`
	// ManagementIPv6CIDR is a static IPv6 address with its prefix length, beside the
	// IPv4 one and any that a router advertises.
	// +optional
	ManagementIPv6CIDR string `json:"managementIPv6CIDR,omitempty"`
	// ManagementIPv6Gateway is the default IPv6 route's gateway.
	// +optional
	ManagementIPv6Gateway string `json:"managementIPv6Gateway,omitempty"`
	// DNSNameservers are up to three DNS servers. The default is DHCP's.
	// +optional
	// +listType=atomic
	DNSNameservers []string `json:"dnsNameservers,omitempty"`
	// DNSSearchDomains are the domains tried for a short name. The default is
	// DHCP's.
	// +optional
	// +listType=atomic
	DNSSearchDomains []string `json:"dnsSearchDomains,omitempty"`
	// Links are further links to bring up. They can be set only in YAML.
	// +optional
	// +listType=atomic
	Links []LinkSpec `json:"links,omitempty"`
	// Routes are static routes. They can be set only in YAML.
	// +optional
	// +listType=atomic
	Routes []RouteSpec `json:"routes,omitempty"`
	// NTPServers set the clock. Each is a host, with a port if that isn't 123. The
	// default is DHCP's, or none.
	// +optional
	// +listType=atomic
	NTPServers []string `json:"ntpServers,omitempty"`
	// Firewall drops what is sent to the node itself, except what its cluster needs,
	// its remote control, its metrics, and firewallAllow.
	// +optional
	Firewall bool `json:"firewall,omitempty"`
	// FirewallAllow lists what else gets in: tcp/22, udp/5000-5010,
	// tcp/22@192.0.2.0/24, or a subnet alone for all that it sends.
	// +optional
	// +listType=atomic
	FirewallAllow []string `json:"firewallAllow,omitempty"`
	// HTTPProxy is the URL of a proxy for downloads and image pulls, be they HTTP or
	// HTTPS. It may hold a password, so it is a secret, and is left out of the mirror.
	// +optional
	HTTPProxy string `json:"httpProxy,omitempty"`
	// NoProxy lists the hosts, domains and subnets that are reached without it.
	// +optional
	// +listType=atomic
	NoProxy []string `json:"noProxy,omitempty"`
}

// LinkSpec is a link beside the management link, or a VLAN on any link.
type LinkSpec struct {
	// Name is that of the port, such as eth2.
	// +optional
	Name string `json:"name,omitempty"`
	// MAC picks the port by its MAC address, in place of its name.
	// +optional
	MAC string `json:"mac,omitempty"`
	// VLAN makes a link with this ID on the port, and the other fields apply to that.
	// +optional
	VLAN int32 `json:"vlan,omitempty"`
	// MTU is its largest packet.
	// +optional
	MTU int32 `json:"mtu,omitempty"`
	// Addresses are IPv4 or IPv6, each with its prefix length.
	// +optional
	// +listType=atomic
	Addresses []string `json:"addresses,omitempty"`
}

// RouteSpec is a static route, of IPv4 or IPv6.
type RouteSpec struct {
	// To is the subnet that it leads to.
	To string `json:"to"`
	// Via is the router. One that is link-local is looked for on the management link.
	Via string `json:"via"`
}
