package base

import (
	"bytes"
	"slices"
	"strings"

	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// installedPackage is a package in a layer's database, with the content of its files.
type installedPackage struct {
	sbom.Package
	files [][]byte
}

// readPackages adds the packages in a layer's database. If there are none, it records the layer's flag as unlisted.
func (c *pruner) readPackages(layer tree.Tree, flag string) {
	found := slices.Concat(dpkgPackages(layer), apkPackages(layer))
	if len(found) == 0 {
		c.Unlisted = append(c.Unlisted, flag)
	}
	c.installed = append(c.installed, found...)
}

// listPackages lists the packages of which a file was kept. It compares content and not paths, because the pruner
// moves some files, and the user's tools may replace any.
func (c *pruner) listPackages() {
	keptBySize := map[int][][]byte{}
	for _, data := range c.converted {
		keptBySize[len(data)] = append(keptBySize[len(data)], data)
	}
	for _, node := range c.Files {
		keptBySize[len(node.Data)] = append(keptBySize[len(node.Data)], node.Data)
	}
	isKept := func(file []byte) bool {
		isSame := func(kept []byte) bool { return bytes.Equal(kept, file) }
		return len(file) > 0 && slices.ContainsFunc(keptBySize[len(file)], isSame)
	}
	for _, p := range c.installed {
		if slices.ContainsFunc(p.files, isKept) {
			c.Packages = append(c.Packages, p.Package)
		}
	}
}

// addFile adds a file of the layer. A link adds nothing, because its target may belong to another package.
func (p *installedPackage) addFile(layer tree.Tree, name string) {
	if node := layer[layer.Place(name)]; len(node.Data) > 0 {
		p.files = append(p.files, node.Data)
	}
}

// vendor returns the distribution that made a layer's packages, or usual if the layer doesn't name one.
func vendor(layer tree.Tree, usual string) string {
	if name := distribution(layer); name != unknownDistribution {
		return name
	}
	return usual
}

// licenseNames returns the licences in an expression such as "GPL-2+ or Artistic, and (MIT AND ISC)".
func licenseNames(expression string) (names []string) {
	var words []string
	for _, word := range strings.Fields(strings.NewReplacer("(", " ", ")", " ", ",", " ").Replace(expression) + " and") {
		if !strings.EqualFold(word, "and") && !strings.EqualFold(word, "or") {
			words = append(words, word)
		} else if words != nil {
			names, words = append(names, strings.Join(words, " ")), nil
		}
	}
	return names
}
