//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"runtime"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/provision"
)

// Board is the board that a sandbox's releases are built for.
const Board = "namespaces-amd64"

// ErrInstalledDifferently means that Up was asked for another cluster than the one in the folder.
var ErrInstalledDifferently = errors.New("the sandbox was installed")

// record says what a sandbox was installed with. It is written last, so its presence means that all disks are whole.
type record struct {
	Size         Size   `json:"size"`
	ImageDigest  string `json:"imageDigest"`
	ConfigDigest string `json:"configDigest"`
}

func newRecord(opts UpOptions) (record, error) {
	configs, release := sha256.New(), sha256.New()
	for _, file := range opts.Config {
		configs.Write(file.Data)
	}
	if opts.Image != "" {
		file, err := os.Open(opts.Image)
		if err != nil {
			return record{}, err
		}
		defer file.Close()
		if _, err := io.Copy(release, file); err != nil {
			return record{}, err
		}
	}
	return record{
		Size:        cmp.Or(opts.Size, Size{ControlPlanes: 1}),
		ImageDigest: fmt.Sprintf("%x", release.Sum(nil)), ConfigDigest: fmt.Sprintf("%x", configs.Sum(nil)),
	}, nil
}

func (s *Sandbox) readRecord() (r record, err error) {
	data, err := os.ReadFile(s.path(recordFile))
	if err == nil && json.Unmarshal(data, &r) != nil {
		err = fmt.Errorf("%w, but %s is damaged", ErrInstalledDifferently, s.path(recordFile))
	}
	return r, err
}

// matches refuses options that would be ignored because the nodes are installed already.
func (r record) matches(opts UpOptions) error {
	asked, err := newRecord(opts)
	switch {
	case err != nil:
		return err
	case opts.Size != Size{} && asked.Size != r.Size:
		return fmt.Errorf("%w with other numbers of nodes (control planes: %d, workers: %d)",
			ErrInstalledDifferently, r.Size.ControlPlanes, r.Size.Workers)
	case opts.Image != "" && asked.ImageDigest != r.ImageDigest:
		return fmt.Errorf("%w from another release than %s", ErrInstalledDifferently, opts.Image)
	case len(opts.Config) > 0 && asked.ConfigDigest != r.ConfigDigest:
		return fmt.Errorf("%w with another config", ErrInstalledDifferently)
	}
	return nil
}

// planInstall checks the options, and returns the cluster that they describe.
func planInstall(ctx context.Context, opts UpOptions) (provision.Plan, error) {
	if opts.Image == "" {
		return provision.Plan{}, ErrNoImage
	}
	if _, err := os.Stat(opts.Image); err != nil {
		return provision.Plan{}, fmt.Errorf("the release must be a file on this machine: %w", err)
	}
	manifest, err := image.Peek(ctx, opts.Image)
	if err != nil {
		return provision.Plan{}, err
	}
	if err := checkRelease(manifest, runtime.GOARCH); err != nil {
		return provision.Plan{}, fmt.Errorf("%s %w", opts.Image, err)
	}
	return planCluster(cmp.Or(opts.Size, Size{ControlPlanes: 1}), opts.Config)
}

// checkRelease refuses a release that can't run on the host's kernel. Its error continues the file's name.
func checkRelease(m *manifest.Manifest, hostArch string) error {
	switch {
	case m == nil || m.Board == "":
		return errors.New("is not a release for any board; a sandbox needs one for " + Board)
	case m.Board != Board:
		return fmt.Errorf("is for the board %s (%s); a sandbox needs a release for %s, from: make image BOARD=%[3]s",
			m.Board, m.Arch, Board)
	case m.Arch != hostArch:
		return fmt.Errorf("is for the architecture %s, and this machine is %s; a sandbox emulates nothing", m.Arch,
			hostArch)
	}
	return nil
}

// planCluster adds what a node in namespaces needs to the user's settings.
func planCluster(size Size, files []config.File) (provision.Plan, error) {
	plan := provision.Plan{Gateway: Gateway.Addr().String()}
	if err := size.Check(); err != nil {
		return plan, err
	}
	shared, err := config.Load(files...)
	if err != nil {
		return plan, err
	}
	spec, network := &shared.Spec, &shared.Spec.Network
	for _, field := range []struct{ name, value string }{
		{"nodeName", spec.NodeName}, {"apiServerAdvertiseAddress", spec.APIServerAdvertiseAddress},
		{"network.hostname", network.Hostname}, {"network.managementCIDR", network.ManagementCIDR},
		{"network.managementGateway", network.ManagementGateway}, {"network.managementMAC", network.ManagementMAC},
	} {
		if field.value != "" {
			return plan, fmt.Errorf("the config sets spec.%s, but the sandbox names and addresses its nodes; remove it",
				field.name)
		}
	}
	spec.SharedKernel, network.ManagementIface = true, nodeLinkName
	if spec.APIServerEndpoint == "" && size.ControlPlanes > 1 {
		plan.VirtualIP = cmp.Or(spec.VirtualIP, VirtualIP)
	}
	data, err := yaml.Marshal(shared)
	plan.Shared = []config.File{{Name: provision.ConfigFile, Data: data}}
	var nodes []provision.Node
	for id := nodeID(1); int(id) <= size.nodes(); id++ {
		nodes = append(nodes, provision.Node{Name: id.name(), Address: netip.PrefixFrom(id.address(), Gateway.Bits())})
	}
	plan.ControlPlanes, plan.Workers = nodes[:size.ControlPlanes], nodes[size.ControlPlanes:]
	return plan, err
}

// install writes the nodes' disks and the kubeconfig. If it fails, it leaves no sandbox behind.
func (s *Sandbox) install(ctx context.Context, opts UpOptions) error {
	// An install or a Down that was killed may have left some files.
	leftovers := []string{s.path(clusterDir)}
	for _, n := range s.Nodes() {
		leftovers = append(leftovers, s.path(n.Name()))
	}
	if err := s.killHolder(ctx); err != nil {
		return err
	}
	stopped, err := takeOver(ctx, s.path())
	if err != nil {
		return errors.Join(err, s.removeFiles())
	}
	defer stopped.Close()
	for _, path := range leftovers {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	if err := s.writeFiles(ctx, opts); err != nil {
		return errors.Join(err, s.removeFiles())
	}
	return nil
}

func (s *Sandbox) writeFiles(ctx context.Context, opts UpOptions) error {
	plan, err := planInstall(ctx, opts)
	if err != nil {
		return err
	}
	installed, err := newRecord(opts)
	if err != nil {
		return err
	}
	if _, err := provision.Create(s.path(clusterDir), plan); err != nil {
		return err
	}
	for number := 1; number <= installed.Size.nodes(); number++ {
		if err := s.installNode(ctx, number, opts); err != nil {
			return err
		}
	}
	kubeconfig, err := os.ReadFile(s.path(clusterDir, provision.KubeconfigFile))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(s.Kubeconfig(), kubeconfig, 0o600); err != nil {
		return err
	}
	data, err := json.Marshal(installed)
	if err != nil {
		return err
	}
	return durable.WriteFile(s.path(recordFile), data, 0o600)
}

func (s *Sandbox) installNode(ctx context.Context, number int, opts UpOptions) error {
	n, err := s.AddNode(number)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(s.path(clusterDir, n.Name(), provision.ConfigFile))
	if err != nil {
		return err
	}
	fmt.Fprintf(opts.Log, "Installing %s.\n", n.Name())
	err = disk.Install(ctx, disk.InstallOptions{
		Disk: n.DiskPath(), Image: opts.Image, Progress: opts.Progress,
		Config: []disk.File{{Name: provision.ConfigFile, Data: data}},
	})
	if err != nil {
		return fmt.Errorf("installing %s: %w", n.Name(), err)
	}
	return nil
}
