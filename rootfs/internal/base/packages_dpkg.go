package base

import (
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

const dpkgDir = "/var/lib/dpkg"

// dpkgPackages reads dpkg's database. It skips a package that has no list of files.
func dpkgPackages(layer tree.Tree) (packages []installedPackage) {
	status, _ := layer.Read(dpkgDir + "/status")
	distribution := vendor(layer, "debian")
	for paragraph := range strings.SplitSeq(string(status), "\n\n") {
		p := installedPackage{Package: sbom.Package{
			Type: "deb", Distribution: distribution, Name: controlField(paragraph, "Package"),
			Version: controlField(paragraph, "Version"), Arch: controlField(paragraph, "Architecture"),
		}}
		p.Source, _, _ = strings.Cut(controlField(paragraph, "Source"), " ") // Its version may follow.
		list, ok := layer.Read(dpkgDir + "/info/" + p.Name + ":" + p.Arch + ".list")
		if !ok {
			list, ok = layer.Read(dpkgDir + "/info/" + p.Name + ".list")
		}
		if !ok {
			continue
		}
		for name := range strings.SplitSeq(string(list), "\n") {
			p.addFile(layer, name)
		}
		copyright, _ := layer.Read("/usr/share/doc/" + p.Name + "/copyright")
		p.Licenses = copyrightLicenses(string(copyright))
		packages = append(packages, p)
	}
	return packages
}

// controlField returns the first line of a field's value.
func controlField(paragraph, name string) string {
	_, rest, _ := strings.Cut("\n"+paragraph, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// filesField matches the patterns of a paragraph in a copyright file, which may take several lines.
var filesField = regexp.MustCompile(`(?m)^Files:(.*(?:\n[ \t].*)*)`)

// copyrightLicenses returns the licences that a copyright file gives for the source package, without those of Debian's
// own packaging. A file in free form gives none: the licences that it mentions are often only the packaging's.
func copyrightLicenses(copyright string) (names []string) {
	isUpstream := func(pattern string) bool { return !strings.HasPrefix(pattern, "debian/") }
	for paragraph := range strings.SplitSeq(copyright, "\n\n") {
		files := filesField.FindStringSubmatch(paragraph)
		if files != nil && slices.ContainsFunc(strings.Fields(files[1]), isUpstream) {
			names = append(names, licenseNames(controlField(paragraph, "License"))...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
