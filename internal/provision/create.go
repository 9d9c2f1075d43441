package provision

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/remote"
	"monok8s.io/monok8s/kubeadm/keys"
)

// These are the files in a cluster's folder. Each node has a subfolder of its name, which holds its config.
const (
	SecretsFile    = "secrets.yaml"
	KubeconfigFile = "kubeconfig"
	ConfigFile     = "monok8s.yaml"
)

// Node is one node of a Plan. Without an address it uses DHCP.
type Node struct {
	Name    string
	Address netip.Prefix
}

// ParseNode reads NAME or NAME=ADDRESS/PREFIX.
func ParseNode(text string) (n Node, err error) {
	name, address, static := strings.Cut(text, "=")
	n.Name = name
	if static {
		n.Address, err = netip.ParsePrefix(address)
	}
	if err != nil || name == "" {
		return n, fmt.Errorf("%q is not NAME, or NAME=ADDRESS/PREFIX such as cp-1=192.0.2.11/24", text)
	}
	return n, nil
}

// host returns the node's address, or its name if it uses DHCP.
func (n Node) host() string {
	if n.Address.IsValid() {
		return n.Address.Addr().String()
	}
	return n.Name
}

// Plan describes a new cluster. The first control plane forms it.
type Plan struct {
	ControlPlanes, Workers []Node
	// Shared has the settings of every node. The three fields below override it.
	Shared                       []config.File
	VirtualIP, Endpoint, Gateway string
}

// Create writes a cluster's files to dir, which must be new or empty, and returns their paths. It writes nothing
// unless all of them are valid.
func Create(dir string, p Plan) (written []string, err error) {
	files, err := p.files()
	if err != nil {
		return nil, err
	}
	if old, err := os.ReadDir(dir); len(old) > 0 {
		return nil, fmt.Errorf("%s is not empty, and a cluster's secrets are never replaced; name a new folder", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		path := filepath.Join(dir, file.Name)
		if err := durable.WriteFile(path, file.Data, 0o600); err != nil {
			return nil, err
		}
		written = append(written, path)
	}
	return written, nil
}

func (p Plan) files() ([]config.File, error) {
	shared, err := p.shared()
	if err != nil {
		return nil, err
	}
	set, err := keys.New()
	if err != nil {
		return nil, err
	}
	endpoint := cmp.Or(shared.Spec.APIServerEndpoint, p.ControlPlanes[0].host())
	s := Secrets{secretsFormat, shared.Spec.ClusterName, endpoint, newToken(), set.Text()}
	hash, hashErr := keys.Hash(set.CA())
	secrets, secretsErr := s.text()
	kubeconfig, kubeconfigErr := s.Kubeconfig("")
	if err := errors.Join(hashErr, secretsErr, kubeconfigErr); err != nil {
		return nil, err
	}
	files := []config.File{{Name: SecretsFile, Data: secrets}, {Name: KubeconfigFile, Data: kubeconfig}}
	for i, node := range slices.Concat(p.ControlPlanes, p.Workers) {
		c := shared.DeepCopy()
		spec := &c.Spec
		spec.InitControlPlane = new(i == 0)
		if i >= len(p.ControlPlanes) {
			spec.ClusterRole, spec.VirtualIP, spec.ControlPlaneAddresses = v1alpha1.RoleWorker, "", nil
			spec.APIServerEndpoint, spec.BootstrapToken, spec.DiscoveryTokenCACertHash = endpoint, s.BootstrapToken, hash
		} else {
			spec.ClusterRole, spec.ClusterKeys = v1alpha1.RoleControlPlane, s.ClusterKeys
		}
		if i == 0 {
			spec.BootstrapToken, spec.KeepBootstrapToken = s.BootstrapToken, true
		}
		text, err := render(c, node, p.Gateway)
		if err != nil {
			return nil, err
		}
		files = append(files, config.File{Name: filepath.Join(node.Name, ConfigFile), Data: text})
	}
	return files, nil
}

// shared returns the settings that all nodes start from.
func (p *Plan) shared() (*v1alpha1.MonoKSConfig, error) {
	if len(p.ControlPlanes) == 0 {
		return nil, errors.New("a cluster needs a control plane")
	}
	c, err := config.Load(p.Shared...)
	if err != nil {
		return nil, err
	}
	spec := &c.Spec
	if n := spec.Network; spec.NodeName+n.Hostname+n.ManagementCIDR+n.ManagementMAC+spec.APIServerAdvertiseAddress != "" {
		return nil, errors.New("the shared config has a node's own name or address; give those with each node")
	}
	if spec.Network.ManagementIPv6CIDR != "" {
		return nil, errors.New("the shared config has a node's own IPv6 address; " +
			"add managementIPv6CIDR, podSubnetIPv6 and serviceSubnetIPv6 to the nodes' files afterwards")
	}
	if spec.BootstrapToken+spec.DiscoveryTokenCACertHash+spec.ControlPlaneCertKey+spec.ClusterKeys != "" {
		return nil, errors.New("the shared config has a token, a hash or keys, and a new cluster gets its own; remove them")
	}
	spec.RemoteControlAddress = cmp.Or(spec.RemoteControlAddress, ":"+remote.Port)
	spec.VirtualIP = cmp.Or(p.VirtualIP, spec.VirtualIP)
	spec.APIServerEndpoint = cmp.Or(p.Endpoint, p.VirtualIP, spec.APIServerEndpoint)
	// A single control plane gets no endpoint. With its own address as the endpoint, it could never get a virtual IP.
	// It may use DHCP only if no other node has to find it.
	stable := len(p.ControlPlanes) == 1 && (p.ControlPlanes[0].Address.IsValid() || len(p.Workers) == 0)
	if spec.APIServerEndpoint == "" && !stable {
		return nil, errors.New("the nodes need one stable address for the API; " +
			"give --virtual-ip, or --endpoint for your own load balancer or DNS name")
	}
	taken := map[string]string{spec.VirtualIP: "the virtual IP", p.Gateway: "the gateway"}
	for i, node := range slices.Concat(p.ControlPlanes, p.Workers) {
		if taken["="+node.Name] != "" || node.Name == SecretsFile || node.Name == KubeconfigFile {
			return nil, fmt.Errorf("the name %s is taken; give each node its own", node.Name)
		}
		taken["="+node.Name] = node.Name
		if !node.Address.IsValid() {
			continue
		}
		address := node.Address.Addr().String()
		if other := taken[address]; other != "" {
			return nil, fmt.Errorf("%s and %s both have the address %s", other, node.Name, address)
		}
		taken[address] = node.Name
		if i < len(p.ControlPlanes) && !slices.Contains(spec.ControlPlaneAddresses, address) {
			spec.ControlPlaneAddresses = append(spec.ControlPlaneAddresses, address)
		}
	}
	return c, nil
}

// render returns one node's config file, or an error if the node would refuse it.
func render(c *v1alpha1.MonoKSConfig, node Node, gateway string) ([]byte, error) {
	c.Name, c.Spec.Network.Hostname = node.Name, node.Name
	if node.Address.IsValid() {
		c.Spec.Network.ManagementCIDR, c.Spec.Network.ManagementGateway = node.Address.String(), gateway
	}
	text, err := yaml.Marshal(c)
	if err != nil {
		return nil, err
	}
	text = append([]byte("# Put this on the node's boot partition as "+ConfigFile+". It holds secrets.\n"), text...)
	if _, err := config.Load(config.File{Name: ConfigFile, Data: text}); err != nil {
		return nil, fmt.Errorf("the config of %s would be refused:\n%w", cmp.Or(node.Name, "the node"), err)
	}
	return text, nil
}
