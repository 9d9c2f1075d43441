package base

import (
	"path"
	"strings"

	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

const apkDatabase = "/lib/apk/db/installed"

// apkPackages reads apk's database, which has a paragraph for each package and a letter for each field.
func apkPackages(layer tree.Tree) (packages []installedPackage) {
	database, _ := layer.Read(apkDatabase)
	distribution := vendor(layer, "alpine")
	for paragraph := range strings.SplitSeq(string(database), "\n\n") {
		p, dir := installedPackage{Package: sbom.Package{Type: "apk", Distribution: distribution}}, ""
		for line := range strings.SplitSeq(paragraph, "\n") {
			switch key, value, _ := strings.Cut(line, ":"); key {
			case "P":
				p.Name = value
			case "V":
				p.Version = value
			case "A":
				p.Arch = value
			case "o":
				p.Source = value
			case "L":
				p.Licenses = licenseNames(value)
			case "F":
				dir = value
			case "R":
				p.addFile(layer, path.Join(dir, value))
			}
		}
		if p.Name != "" {
			packages = append(packages, p)
		}
	}
	return packages
}
