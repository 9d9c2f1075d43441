// Package base gets a root file system and a kernel, and cuts them down to what
// a node needs. It keeps what is asked for and what that depends on, so whatever
// else the packages bring stays out. Only the fetching knows one distribution
// from another: all else is searched for.
package base

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

// CABundle is where Go, OpenSSL and kubeadm's static pods look for the public CAs.
const CABundle = "/etc/ssl/certs/ca-certificates.crt"

var caBundles = []string{CABundle, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// caPieces are what an install script would have made a bundle of.
const caPieces = "/usr/share/ca-certificates/mozilla/*.crt"

// Needs is what a release wants of any base.
type Needs struct {
	Arch string
	// Tools are programs on the node's PATH for which BusyBox won't do.
	Tools []string
	// Applets are those for which it will.
	Applets []string
	// Conveniences are applets that a base may lack.
	Conveniences []string
	// Suites are more tools, wanted if the base has the first of them.
	Suites [][]string

	// HostKernel leaves out the kernel, and all below.
	HostKernel bool
	Features   []Feature
	// Modules are kernel modules by name. A kernel may lack Drivers, with a
	// warning, and ModulesUnder, which are prefixes of paths.
	Modules, Drivers, ModulesUnder []string
	DeviceTree                     string
}

// Cut is a base with only what a node needs.
type Cut struct {
	Files tree.Tree `json:"-"`
	// Name is the distribution's, as in os-release.
	Name string
	// Modules is the folder of the kernel's modules.
	Modules  string
	Warnings []string
}

// cutter copies from a whole root file system, and goes on past what is
// missing, so that one error can name it all.
type cutter struct {
	Cut
	whole    tree.Tree
	arch     string
	problems []string
	// lacking are the libraries already named in problems.
	lacking map[string]bool
}

func newCutter(whole tree.Tree, arch string) *cutter {
	return &cutter{Cut: Cut{Files: tree.Tree{}}, whole: whole, arch: arch, lacking: map[string]bool{}}
}

func (c *cutter) problem(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		if !slices.Contains(c.problems, line) {
			c.problems = append(c.problems, line)
		}
	}
}

func (c *cutter) check(err error) {
	if err != nil {
		c.problem("%v", err)
	}
}

func (c *cutter) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

func (c *cutter) err() error {
	if len(c.problems) == 0 {
		return nil
	}
	return fmt.Errorf("the inputs lack what a node needs:\n  %s\n"+
		"--tools adds programs and libraries; --kernel, --kernel-config, --modules and --dtb give another kernel",
		strings.Join(c.problems, "\n  "))
}

// cut returns what n asks for of a root file system and the user's parts.
func cut(root tree.Tree, p parts, n Needs) (Cut, error) {
	whole := emptyRoot()
	if _, err := lay(whole, root); err != nil {
		return Cut{}, err
	}
	c := newCutter(whole, n.Arch)
	c.Name = distribution(whole)
	var brought []string
	for _, tools := range p.tools {
		programs, err := layTools(whole, tools)
		if err != nil {
			return Cut{}, fmt.Errorf("%s: %w", tools.name, err)
		}
		brought = append(brought, programs...)
	}
	c.copyPrograms(n, brought)
	c.bundleCertificates()
	if !n.HostKernel {
		c.copyKernel(p, n)
	}
	// Scripts and the kernel itself name programs and modules by these.
	for _, dir := range []string{"/bin", "/sbin", "/lib"} {
		c.check(c.Files.Copy(whole, dir))
	}
	return c.Cut, c.err()
}

func (c *cutter) bundleCertificates() {
	for _, name := range caBundles {
		if bundle, _ := c.whole.Read(name); bytes.Contains(bundle, []byte("BEGIN CERTIFICATE")) {
			c.check(c.Files.Put(CABundle, tree.File(bundle)))
			return
		}
	}
	var bundle []byte
	for _, name := range c.whole.Glob(caPieces) {
		pem, _ := c.whole.Read(name)
		bundle = append(append(bundle, pem...), '\n')
	}
	if bundle == nil {
		c.problem("no CA certificates, at %s or %s", CABundle, caPieces)
	}
	c.check(c.Files.Put(CABundle, tree.File(bundle)))
}
