package sbom

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"monok8s.io/monok8s/image/manifest"
)

// Inventory is what a document says that can't be read from a finished slot.
type Inventory struct {
	Packages []Component
	// Licenses has the names of each Go module's licences.
	Licenses map[module.Version][]string
	// Unlisted are the flags of the build that brought files of unknown origin.
	Unlisted []string
}

// Package is a distribution's package.
type Package struct {
	// Type and Distribution are the purl's type and namespace, such as deb and debian.
	Type, Distribution  string
	Name, Version, Arch string
	// Source names the source package, under which distributions track vulnerabilities.
	Source   string
	Licenses []string
}

// Component returns the package's entry in a document.
func (p Package) Component() Component {
	var qualifiers []string
	if p.Arch != "" {
		qualifiers = append(qualifiers, "arch="+escape(p.Arch))
	}
	if p.Source != "" && p.Source != p.Name {
		qualifiers = append(qualifiers, "upstream="+escape(p.Source))
	}
	id := purl(p.Type, p.Distribution+"/"+p.Name, p.Version)
	if qualifiers != nil {
		id += "?" + strings.Join(qualifiers, "&")
	}
	return Component{
		Ref: id, Type: library, Name: p.Name, Version: p.Version, PURL: id, Licenses: licenseChoices(p.Licenses),
	}
}

func purl(kind, name, version string) string {
	id := "pkg:" + kind + "/" + strings.ReplaceAll(escape(name), "%2F", "/")
	if version != "" {
		id += "@" + escape(version)
	}
	return id
}

// escape encodes one part of a purl, in which a colon stays as it is.
func escape(s string) string {
	return strings.NewReplacer("+", "%20", "%3A", ":").Replace(url.QueryEscape(s))
}

// Document describes a release that has the inventory and the programs. The order of neither affects it.
func (in Inventory) Document(m manifest.Manifest, programs []Program) Document {
	release := Component{Ref: "monok8s", Type: "operating-system", Name: "monok8s", Version: m.Version.String()}
	d := Document{Format: format, SpecVersion: "1.6", Version: 1, Metadata: Metadata{
		Timestamp: m.BuildTime, Component: release,
		Properties: []Property{{"monok8s:board", m.Board}, {"monok8s:revision", m.Revision}},
	}}
	for _, flag := range sortedSet(in.Unlisted) {
		d.Metadata.Properties = append(d.Metadata.Properties, Property{unlistedProperty, flag})
	}
	components, contains := map[string]Component{}, map[string][]string{}
	add := func(parent string, c Component) {
		components[c.Ref], contains[parent] = c, append(contains[parent], c.Ref)
	}
	for _, c := range in.Packages {
		add(release.Ref, c)
	}
	for _, p := range programs {
		add(release.Ref, Component{Ref: p.Place, Type: "application", Name: p.Place})
		add(p.Place, moduleComponent(module.Version{Path: "stdlib", Version: p.GoVersion}, []string{"BSD-3-Clause"}))
		for _, mod := range p.Modules {
			add(p.Place, moduleComponent(mod, in.Licenses[mod]))
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(components)) {
		d.Components = append(d.Components, components[ref])
	}
	for _, ref := range slices.Sorted(maps.Keys(contains)) {
		d.Dependencies = append(d.Dependencies, Dependency{ref, sortedSet(contains[ref])})
	}
	return d
}

func moduleComponent(m module.Version, licenses []string) Component {
	id := purl("golang", m.Path, m.Version)
	return Component{
		Ref: id, Type: library, Name: m.Path, Version: m.Version, PURL: id, Licenses: licenseChoices(licenses),
	}
}

func sortedSet(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

// Inventory returns the inventory from which the document was made.
func (d Document) Inventory() Inventory {
	in := Inventory{Licenses: map[module.Version][]string{}, Unlisted: d.Unlisted()}
	for _, c := range d.Components {
		if c.isPackage() {
			in.Packages = append(in.Packages, c)
		} else if c.isModule() {
			mod := module.Version{Path: c.Name, Version: c.Version}
			for _, choice := range c.Licenses {
				in.Licenses[mod] = append(in.Licenses[mod], choice.name())
			}
		}
	}
	return in
}
