package rootfs

import (
	"errors"
	"io/fs"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/reserve"
	"monok8s.io/monok8s/rootfs/internal/base"
	"monok8s.io/monok8s/rootfs/internal/oci"
	"monok8s.io/monok8s/rootfs/internal/tree"
	"monok8s.io/monok8s/rootfs/payload"
)

// imageBin is where kubeadm's DaemonSet expects kube-proxy. Its static pods use PATH.
const imageBin = "/usr/local/bin/"

// bindsLowPorts is CAP_NET_BIND_SERVICE, permitted and effective, as a file capability. A process that isn't root
// loses its pod's capabilities at exec unless its file has them too. containerd 2 lets any process in a pod bind low
// ports, but only by default, and other runtimes don't.
const bindsLowPorts = "\x01\x00\x00\x02" + "\x00\x04\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"

// imagePrograms are the binaries that go into container images.
type imagePrograms struct{ kube, etcd, coreDNS, pause tree.Node }

// addImages adds the images that kubeadm runs, and the kube binary that they share with the node.
func (b builder) addImages(slot tree.Tree, refs manifest.Images, p imagePrograms) error {
	onNode := tree.Tree{paths.Kube: p.kube}
	for _, name := range []string{"kubeadm", "kubectl", "kubelet"} {
		onNode[path.Join(path.Dir(paths.Kube), name)] = tree.Link(path.Base(paths.Kube))
	}
	errs := []error{slot.Merge(onNode)}

	layout := oci.NewLayout(b.board.Arch)
	checked := func(layer v1.Descriptor, err error) v1.Descriptor {
		errs = append(errs, err)
		return layer
	}
	add := func(ref, user, entrypoint string, layers ...v1.Descriptor) {
		config := v1.Config{
			User: user, Entrypoint: []string{entrypoint}, WorkingDir: "/",
			Env: []string{"PATH=" + paths.SearchPath, reserve.SmallHeap},
		}
		errs = append(errs, layout.Image(ref, config, layers...))
	}

	files := containerRoot()
	files[imageBin+"kube"] = p.kube
	for _, name := range payload.KubeCommands {
		files[imageBin+name] = tree.Link("kube")
	}
	kube := checked(layout.SplicedLayer(files, imageBin+"kube", paths.Kube))
	add(refs.APIServer, "", imageBin+"kube-apiserver", kube)
	add(refs.ControllerManager, "", imageBin+"kube-controller-manager", kube)
	add(refs.Scheduler, "", imageBin+"kube-scheduler", kube)

	// kube-proxy gets the node's own iptables, so that each can read the other's rules.
	files, err := base.Tools(slot, b.board.Arch, firewallTools...)
	errs = append(errs, err)
	add(refs.Proxy, "", imageBin+"kube-proxy", kube, checked(layout.Layer(files)))

	files = containerRoot()
	// A restore copies etcdutl out of the image, and follows no link.
	files[imageBin+"etcd"], files[imageBin+"etcdutl"] = tree.Link("etcdutl"), p.etcd
	add(refs.Etcd, "", imageBin+"etcd", checked(layout.Layer(files)))

	files = containerRoot()
	p.coreDNS.Capabilities = bindsLowPorts
	files["/coredns"], files[base.CABundle] = p.coreDNS, slot[base.CABundle]
	add(refs.CoreDNS, "65532:65532", "/coredns", checked(layout.Layer(files)))

	files = containerRoot()
	files[imageBin+"ctl"], files[base.CABundle] = slot[paths.Ctl], slot[base.CABundle]
	add(manifest.Controller, "65532:65532", imageBin+"ctl", checked(layout.SplicedLayer(files, imageBin+"ctl", paths.Ctl)))

	add(refs.Pause, "65535:65535", "/pause", checked(layout.Layer(tree.Tree{"/pause": p.pause})))

	return errors.Join(append(errs, b.workload.addTo(slot, layout), layout.AddTo(slot))...)
}

func containerRoot() tree.Tree {
	files := accounts()
	files["/tmp"] = tree.Dir(fs.ModeSticky | 0o777)
	return files
}
