// Package base gets a distribution's root file system and cuts it down to what
// a node needs. It keeps what is asked for and what that depends on, so whatever
// else the packages bring stays out.
package base

import (
	"errors"
	"fmt"
	"path"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/kmod"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// CABundle is where Go, OpenSSL and kubeadm's static pods look for the public CAs.
const CABundle = "/etc/ssl/certs/ca-certificates.crt"

// Base is all that differs between distributions. Its paths are patterns of path.Match.
type Base struct {
	Name  string
	Suite string
	// Packages are what to fetch; $ARCH in a name is the architecture.
	Packages []string

	Kernel, KernelConfig string
	Modules, DeviceTrees string // folders
	Certificates         string
	// Libraries are the folders that the loader searches with no cache.
	Libraries []string
	// Links are made first, in place of the packages' install scripts.
	Links map[string]string
	// Companions are the files that a tool opens as it runs.
	Companions map[string][]string
}

// Needs is what a release wants of any base.
type Needs struct {
	Arch string
	// Tools are programs on the node's PATH.
	Tools []string
	// Applets are the tools for which BusyBox is enough.
	Applets []string
	// Modules are kernel modules by name. ModulesUnder are prefixes of the
	// paths of more, which a kernel may lack.
	Modules, ModulesUnder []string
	DeviceTree            string
}

// prune returns what n asks for of a whole root file system, which it changes.
// Its error names everything that is missing.
func (b Base) prune(whole tree.Tree, n Needs) (tree.Tree, error) {
	links := tree.Tree{}
	for _, applet := range n.Applets {
		links["/usr/bin/"+applet] = tree.Link("busybox")
	}
	for name, target := range b.Links {
		links[name] = tree.Link(target)
	}
	if err := whole.Merge(links); err != nil {
		return nil, err
	}
	root := tree.Tree{}
	errs := []error{b.CopyTools(root, whole, n.Tools...), b.copyKernel(root, whole, n), b.bundleCertificates(root, whole)}
	for _, applet := range n.Applets {
		errs = append(errs, b.copyProgram(root, whole, "/usr/bin/"+applet))
	}
	// Scripts and the kernel itself name programs and modules by these.
	for _, dir := range []string{"/bin", "/sbin", "/lib"} {
		errs = append(errs, root.Copy(whole, dir))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("the %s base lacks what a node needs:\n%w", b.Name, err)
	}
	return root, nil
}

// OpenKernel returns the modules in root.
func (b Base) OpenKernel(root tree.Tree) (*kmod.Kernel, error) {
	dir, err := only(root, b.Modules)
	if err != nil {
		return nil, err
	}
	return kmod.Open(root, dir), nil
}

func (b Base) copyKernel(root, whole tree.Tree, n Needs) error {
	// The config keeps its name, by which kubeadm's preflight finds it.
	config, err := only(whole, b.KernelConfig)
	if err != nil {
		return err
	}
	kernel, err := b.OpenKernel(whole)
	if err != nil {
		return err
	}
	errs := []error{root.Copy(whole, config), copyAs(root, paths.Kernel, whole, b.Kernel)}
	if n.DeviceTree != "" {
		errs = append(errs, copyAs(root, paths.DeviceTree, whole, path.Join(b.DeviceTrees, n.DeviceTree)))
	}
	for _, module := range n.Modules {
		errs = append(errs, kernel.Pick(module))
	}
	errs = append(errs, kernel.PickUnder(n.ModulesUnder...))
	return errors.Join(append(errs, root.Merge(kernel.Files()))...)
}

func copyAs(root tree.Tree, name string, whole tree.Tree, pattern string) error {
	source, err := only(whole, pattern)
	if err != nil {
		return err
	}
	data, _ := whole.Read(source)
	return root.Put(name, tree.File(data))
}

func only(root tree.Tree, pattern string) (string, error) {
	names := root.Glob(pattern)
	if len(names) != 1 {
		return "", fmt.Errorf("%s: found %d, and there must be one", pattern, len(names))
	}
	return names[0], nil
}

func (b Base) bundleCertificates(root, whole tree.Tree) error {
	var bundle []byte
	for _, name := range whole.Glob(b.Certificates) {
		pem, _ := whole.Read(name)
		bundle = append(append(bundle, pem...), '\n')
	}
	if bundle == nil {
		return fmt.Errorf("no CA certificates at %s", b.Certificates)
	}
	return root.Put(CABundle, tree.File(bundle))
}
