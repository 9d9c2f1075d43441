// Package base gets a root file system and a kernel, and prunes them to what a node needs. It keeps only what is
// asked for and its dependencies. Only the fetching depends on the distribution; everything else is found by
// searching the files.
package base

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// CABundle is where Go, OpenSSL and kubeadm's static pods look for the public CAs.
const CABundle = "/etc/ssl/certs/ca-certificates.crt"

var caBundles = []string{CABundle, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// caFiles are the certificates that the package's install script would have joined into a bundle.
const caFiles = "/usr/share/ca-certificates/mozilla/*.crt"

// Needs lists what a release requires of any base.
type Needs struct {
	Arch string
	// Tools are programs on the node's PATH for which BusyBox's version is not enough.
	Tools []string
	// Applets are programs that BusyBox may provide.
	Applets []string
	// OptionalApplets are applets that a base may lack.
	OptionalApplets []string
	// ToolGroups are groups of further tools. A group is required if the base has its first tool.
	ToolGroups [][]string

	// HostKernel leaves out the kernel. The fields below are then ignored.
	HostKernel bool
	Features   []Feature
	// ToolFeatures are further options, for a release that has the tool which is their key.
	ToolFeatures map[string][]Feature
	// BoardOptions are the options for the board's devices.
	BoardOptions []Feature
	// Modules and Drivers are kernel modules by name, and ModulesUnder are prefixes of modules' paths. A missing one
	// of Modules is an error, and a missing one of Drivers is a warning.
	Modules, Drivers, ModulesUnder []string
	// Detected are modules by name or folder that only some machines need. One warning lists the missing ones.
	Detected []string
	// FirmwarePackages are Debian's packages with the firmware that the modules name, and with BootFiles.
	FirmwarePackages []string
	DeviceTree       string
	// BootFiles are copied to BootFilesDir.
	BootFiles []board.BootFile
}

// Pruned is a base with only what a node needs.
type Pruned struct {
	Files tree.Tree `json:"-"`
	// Name is the distribution's, as in os-release.
	Name string
	// Modules is the folder of the kernel's modules.
	Modules string
	// Options are those of the needed kernel options that the kernel has.
	Options  []string
	Warnings []string
	// Packages are those of which a file was kept. Unlisted are the flags of the inputs that name no packages.
	Packages []sbom.Package
	Unlisted []string
}

// pruner copies what is needed from a whole root file system. It continues when something is missing, so that one
// error can list every problem.
type pruner struct {
	Pruned
	whole    tree.Tree
	arch     string
	problems []string
	// missing are the libraries already named in problems.
	missing map[string]bool
	// installed are the packages of every layer.
	installed []installedPackage
	// converted is the original content of the files that were unpacked or joined on their way into Files.
	converted [][]byte
}

func newPruner(whole tree.Tree, arch string) *pruner {
	return &pruner{Pruned: Pruned{Files: tree.Tree{}}, whole: whole, arch: arch, missing: map[string]bool{}}
}

func (c *pruner) problem(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		if !slices.Contains(c.problems, line) {
			c.problems = append(c.problems, line)
		}
	}
}

func (c *pruner) check(err error) {
	if err != nil {
		c.problem("%v", err)
	}
}

func (c *pruner) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

func (c *pruner) err() error {
	if len(c.problems) == 0 {
		return nil
	}
	return fmt.Errorf("the inputs lack what a node needs:\n  %s\n"+
		"--tools adds programs and libraries; --kernel, --kernel-config, --modules and --dtb give another kernel",
		strings.Join(c.problems, "\n  "))
}

// prune returns the files that n asks for, from a root file system and the user's parts.
func prune(root tree.Tree, p parts, n Needs) (Pruned, error) {
	whole := emptyRoot()
	if _, err := applyLayer(whole, root); err != nil {
		return Pruned{}, err
	}
	c := newPruner(whole, n.Arch)
	c.Name = distribution(whole)
	c.Unlisted = p.kernelFlags()
	c.readPackages(root, "--rootfs")
	var fromUser []string
	for _, tools := range p.tools {
		layer, err := tools.tree()
		if err != nil {
			return Pruned{}, fmt.Errorf("%s: %w", tools.name, err)
		}
		c.readPackages(layer, "--tools")
		programs, err := applyTools(whole, layer)
		if err != nil {
			return Pruned{}, fmt.Errorf("%s: %w", tools.name, err)
		}
		fromUser = append(fromUser, programs...)
	}
	c.copyPrograms(n, fromUser)
	c.bundleCertificates()
	if !n.HostKernel {
		c.copyKernel(p, n)
		c.copyBootFiles(n.BootFiles)
	}
	// Scripts and the kernel use these paths for programs and modules.
	for _, dir := range []string{"/bin", "/sbin", "/lib"} {
		c.check(c.Files.Copy(whole, dir))
	}
	c.listPackages()
	return c.Pruned, c.err()
}

func (c *pruner) bundleCertificates() {
	for _, name := range caBundles {
		if bundle, _ := c.whole.Read(name); bytes.Contains(bundle, []byte("BEGIN CERTIFICATE")) {
			c.check(c.Files.Put(CABundle, tree.File(bundle)))
			return
		}
	}
	var bundle []byte
	for _, name := range c.whole.Glob(caFiles) {
		pem, _ := c.whole.Read(name)
		bundle = append(append(bundle, pem...), '\n')
		c.converted = append(c.converted, pem)
	}
	if bundle == nil {
		c.problem("no CA certificates, at %s or %s", CABundle, caFiles)
	}
	c.check(c.Files.Put(CABundle, tree.File(bundle)))
}
