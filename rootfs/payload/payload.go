// Package payload builds the programs that a release carries, from the Go
// modules in the folders beside it, and caches them. Each module's go.mod
// names the version of what it builds.
package payload

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/version"
)

// DefaultMinor is the Kubernetes that a release has unless another is asked for.
const DefaultMinor = "1.36"

// etcdMinors names the etcd that goes with each Kubernetes.
var etcdMinors = map[string]string{"1.35": "3.6", "1.36": "3.6", "1.37": "3.7"}

// Minors lists the Kubernetes minors that can be built.
func Minors() []string { return slices.Sorted(maps.Keys(etcdMinors)) }

// KubeCommands are the commands in the multi-call binary.
var KubeCommands = []string{
	"kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "kubeadm", "kubectl", "kubelet",
}

// Builder builds for one platform. The paths that it returns are in the cache:
// run, link or copy those files, but don't change them.
type Builder struct {
	Source string    // the checkout
	Arch   string    // as GOARCH; "" is this machine's
	OS     string    // as GOOS; "" is linux
	Log    io.Writer // gets a line for each build that isn't cached; may be nil
}

// KubernetesVersion returns the full version of a minor, such as "1.36".
func (b Builder) KubernetesVersion(minor string) (version.Version, error) {
	if _, err := etcdModule(minor); err != nil {
		return version.Version{}, err
	}
	return b.reportedVersion("kubernetes/"+minor, "k8s.io/kubernetes")
}

// EtcdVersion returns the version of the etcd that goes with a Kubernetes minor.
func (b Builder) EtcdVersion(minor string) (version.Version, error) {
	module, err := etcdModule(minor)
	if err != nil {
		return version.Version{}, err
	}
	return b.reportedVersion(module, etcdServer)
}

func etcdModule(minor string) (string, error) {
	etcd, ok := etcdMinors[minor]
	if !ok {
		return "", fmt.Errorf("no payload for Kubernetes %q; there is one for %s", minor, strings.Join(Minors(), ", "))
	}
	return "etcd/" + etcd, nil
}

// Kubernetes returns the multi-call binary. Beside it is a link for each of KubeCommands.
func (b Builder) Kubernetes(ctx context.Context, minor string) (string, error) {
	return b.buildKubernetes(ctx, minor,
		program{name: "kube", pkg: ".", links: KubeCommands, buildTime: "about 8 minutes"})
}

// Kubectl returns kubectl alone.
func (b Builder) Kubectl(ctx context.Context, minor string) (string, error) {
	return b.buildKubernetes(ctx, minor, program{name: "kubectl", pkg: "./kubectl", buildTime: "about 3 minutes"})
}

func (b Builder) buildKubernetes(ctx context.Context, minor string, p program) (string, error) {
	v, err := b.KubernetesVersion(minor)
	if err != nil {
		return "", err
	}
	p.module, p.variant, p.version = "kubernetes", minor, v.String()
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		p.stamps = append(p.stamps,
			pkg+".gitVersion="+v.String(),
			pkg+".gitMajor="+strconv.Itoa(v.Major),
			pkg+".gitMinor="+strconv.Itoa(v.Minor),
			pkg+".gitCommit=") // A module has no commit, and the default is a placeholder.
	}
	return b.build(ctx, p)
}

const (
	etcdServer = "go.etcd.io/etcd/server/v3"
	coreDNS    = "github.com/coredns/coredns"
)

// Etcd returns the etcd that goes with a Kubernetes minor. Under the name etcdutl, it is that tool.
func (b Builder) Etcd(ctx context.Context, minor string) (string, error) {
	v, err := b.EtcdVersion(minor)
	if err != nil {
		return "", err
	}
	return b.build(ctx, program{
		module: "etcd", variant: etcdMinors[minor], name: "etcd", pkg: ".", version: v.String(), buildTime: "about a minute",
		stamps: []string{"go.etcd.io/etcd/api/v3/version.Version=" + strings.TrimPrefix(v.String(), "v")},
	})
}

// CoreDNS returns the cluster's DNS server.
func (b Builder) CoreDNS(ctx context.Context) (string, error) {
	v, err := b.required("coredns", coreDNS)
	if err != nil {
		return "", err
	}
	return b.build(ctx, program{module: "coredns", name: "coredns", pkg: ".", version: v, buildTime: "about 2 minutes"})
}

// Pause returns the program that holds a pod's namespaces open.
func (b Builder) Pause(ctx context.Context) (string, error) {
	return b.build(ctx, program{module: "pause", name: "pause", pkg: ".", buildTime: "a few seconds"})
}

// Containerd returns containerd and its shim, each in a file of its proper name.
func (b Builder) Containerd(ctx context.Context) ([]string, error) {
	const upstream = "github.com/containerd/containerd/v2"
	v, err := b.required("containerd", upstream)
	if err != nil {
		return nil, err
	}
	return b.buildEach(ctx, program{
		module: "containerd", version: v, buildTime: "about 2 minutes",
		tags:   []string{"no_btrfs", "no_devmapper", "no_zfs", "no_tracing", "urfave_cli_no_docs"},
		stamps: []string{upstream + "/version.Version=" + v},
	}, upstream+"/cmd/", "containerd", "containerd-shim-runc-v2")
}

// CNIPlugins returns the plugins of the default pod network, each in a file of its proper name.
func (b Builder) CNIPlugins(ctx context.Context) ([]string, error) {
	const upstream = "github.com/containernetworking/plugins"
	v, err := b.required("cni", upstream)
	if err != nil {
		return nil, err
	}
	return b.buildEach(ctx, program{
		module: "cni", version: v, buildTime: "about 10 seconds",
		stamps: []string{upstream + "/pkg/utils/buildversion.BuildVersion=" + v},
	}, upstream+"/plugins/", "main/bridge", "ipam/host-local", "main/loopback", "meta/portmap")
}

func (b Builder) buildEach(ctx context.Context, p program, prefix string, pkgs ...string) ([]string, error) {
	var paths []string
	for _, pkg := range pkgs {
		p.name, p.pkg = filepath.Base(pkg), prefix+pkg
		path, err := b.build(ctx, p)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
		p.buildTime = "a few seconds" // The first one compiled what they share.
	}
	return paths, nil
}

// Images asks kubeadm's own code where it looks for a cluster's images.
// The tags of etcd and CoreDNS name the versions that are built here, which may not be kubeadm's defaults.
func (b Builder) Images(ctx context.Context, minor string) (manifest.Images, error) {
	kube, err := b.KubernetesVersion(minor)
	if err != nil {
		return manifest.Images{}, err
	}
	etcd, err := b.EtcdVersion(minor)
	if err != nil {
		return manifest.Images{}, err
	}
	dns, err := b.required("coredns", coreDNS)
	if err != nil {
		return manifest.Images{}, err
	}
	b.OS, b.Arch = runtime.GOOS, runtime.GOARCH
	lister, err := b.buildKubernetes(ctx, minor,
		program{name: "kubeadm-images", pkg: "./images", buildTime: "about 2 minutes"})
	if err != nil {
		return manifest.Images{}, err
	}
	// etcd's image tags have no "v", and end in the number of the image's build.
	out, err := command.Run(ctx, lister, kube.String(), strings.TrimPrefix(etcd.String(), "v")+"-0", dns)
	if err != nil {
		return manifest.Images{}, err
	}
	var images manifest.Images
	if err := json.Unmarshal(out, &images); err != nil {
		return manifest.Images{}, fmt.Errorf("reading kubeadm's image names: %w", err)
	}
	return images, nil
}
