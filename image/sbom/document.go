// Package sbom owns a release's software bill of materials, which is a CycloneDX 1.6 document in JSON.
package sbom

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Document has the parts of CycloneDX that a release uses.
type Document struct {
	Format       string       `json:"bomFormat"`
	SpecVersion  string       `json:"specVersion"`
	Version      int          `json:"version"`
	Metadata     Metadata     `json:"metadata"`
	Components   []Component  `json:"components,omitempty"`
	Dependencies []Dependency `json:"dependencies,omitempty"`
}

// Metadata describes the release itself.
type Metadata struct {
	Timestamp  string     `json:"timestamp,omitempty"`
	Component  Component  `json:"component"`
	Properties []Property `json:"properties,omitempty"`
}

// Component is the release, a package, a Go program or a Go module.
type Component struct {
	Ref      string          `json:"bom-ref"`
	Type     string          `json:"type"`
	Name     string          `json:"name"`
	Version  string          `json:"version,omitempty"`
	PURL     string          `json:"purl,omitempty"`
	Licenses []LicenseChoice `json:"licenses,omitempty"`
}

// Dependency lists what one component contains.
type Dependency struct {
	Ref       string   `json:"ref"`
	DependsOn []string `json:"dependsOn,omitempty"`
}

// Property is a fact for which CycloneDX has no field.
type Property struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

const (
	format           = "CycloneDX"
	unlistedProperty = "monok8s:unlisted"
	library          = "library"
)

// isModule goes by the reference, so that no package can have the same one as a module.
func (c Component) isModule() bool { return strings.HasPrefix(c.Ref, "pkg:golang/") }

func (c Component) isPackage() bool { return c.Type == library && !c.isModule() }

// Parse reads a document.
func Parse(data []byte) (Document, error) {
	var d Document
	if err := json.Unmarshal(data, &d); err != nil {
		return Document{}, fmt.Errorf("the SBOM can't be read: %w", err)
	}
	if d.Format != format {
		return Document{}, fmt.Errorf("the SBOM is not a %s document", format)
	}
	return d, nil
}

// Encode returns the document as indented JSON.
func (d Document) Encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(d)
	return out.Bytes(), err
}

// Unlisted returns the flags of the build whose content the document doesn't list in full.
func (d Document) Unlisted() (flags []string) {
	for _, p := range d.Metadata.Properties {
		if p.Name == unlistedProperty {
			flags = append(flags, p.Value)
		}
	}
	return flags
}

// Summary counts the packages and the Go modules, in one line.
func (d Document) Summary() string {
	count := func(is func(Component) bool) int {
		return len(slices.DeleteFunc(slices.Clone(d.Components), func(c Component) bool { return !is(c) }))
	}
	unknown := func(c Component) bool { return c.Type == library && len(c.Licenses) == 0 }
	return fmt.Sprintf("%d packages, %d Go modules, %d with no known licence",
		count(Component.isPackage), count(Component.isModule), count(unknown))
}
