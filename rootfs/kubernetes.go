package rootfs

import (
	"context"
	"os"
	"path"
	"path/filepath"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// addKubernetes adds the payload: the node's programs and the cluster's images.
func (b builder) addKubernetes(ctx context.Context, slot tree.Tree, runtime string) (*manifest.Kubernetes, error) {
	// After a failure, nothing more is built.
	var err error
	program := func(build func() (string, error)) (node tree.Node) {
		var file string
		if err == nil {
			file, err = build()
		}
		if err == nil {
			node, err = readProgram(file)
		}
		return node
	}
	p := b.payload
	programs := imagePrograms{
		kube:    program(func() (string, error) { return p.Kubernetes(ctx, b.Kube) }),
		etcd:    program(func() (string, error) { return p.Etcd(ctx, b.Kube) }),
		coreDNS: program(func() (string, error) { return p.CoreDNS(ctx) }),
		pause:   program(func() (string, error) { return p.Pause(ctx) }),
	}
	if err != nil {
		return nil, err
	}
	if runtime == containerd {
		if err := addPrograms(ctx, slot, "/usr/bin", p.Containerd); err != nil {
			return nil, err
		}
	}
	if err := addPrograms(ctx, slot, paths.CNIPlugins, p.CNIPlugins); err != nil {
		return nil, err
	}
	refs, err := p.Images(ctx, b.Kube)
	if err != nil {
		return nil, err
	}
	kubernetes := &manifest.Kubernetes{Version: b.Version.Kubernetes(), Images: refs}
	return kubernetes, b.addImages(slot, kubernetes.Images, programs)
}

func addPrograms(ctx context.Context, slot tree.Tree, dir string, build func(context.Context) ([]string, error)) error {
	files, err := build(ctx)
	if err != nil {
		return err
	}
	for _, file := range files {
		node, err := readProgram(file)
		if err != nil {
			return err
		}
		if err := slot.Put(path.Join(dir, filepath.Base(file)), node); err != nil {
			return err
		}
	}
	return nil
}

func readProgram(file string) (tree.Node, error) {
	data, err := os.ReadFile(file)
	return tree.Program(data), err
}
