// Package manifest has the types with which a release describes itself. Package image stores and signs them.
package manifest

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"

	"monok8s.io/monok8s/internal/version"
)

// Manifest says what a release is and where it can run. Readers skip fields
// that they don't know, so a release can gain some without a new image.Format.
type Manifest struct {
	Version   version.Version `json:"version"`
	Board     string          `json:"board,omitempty"`
	Arch      string          `json:"arch,omitempty"`
	Base      string          `json:"base,omitempty"`
	Runtime   string          `json:"runtime,omitempty"`
	BuildTime string          `json:"buildTime,omitempty"`
	Revision  string          `json:"revision,omitempty"`
	Formats   Formats         `json:"formats"`
	// Quotas is true if the kernel can mount a file system that has project quotas.
	Quotas bool `json:"quotas,omitempty"`
	// Kubernetes is nil in a release that has none.
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
	// Verity is nil for a block image that is not a sealed slot.
	Verity *Verity `json:"verity,omitempty"`
	// BootFiles is where the slot holds the boot loader that an install writes. It is nil for a board that has its own.
	BootFiles *Span `json:"bootFiles,omitempty"`
	// SBOM is where the slot holds its software bill of materials. It is nil in a release that has none.
	SBOM *Span `json:"sbom,omitempty"`
}

// ID identifies a release by its version and its content, whichever file or slot it is in.
func (m Manifest) ID() string {
	text := m.Version.String()
	if m.Verity != nil {
		text += " " + m.Verity.RootHash
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text)))
}

// Span is a run of a slot's bytes.
type Span struct {
	Offset int64 `json:"offset"`
	Size   int64 `json:"size"`
}

// Formats are the versions of the stored formats that a release works with.
type Formats struct {
	Release   int `json:"release"`
	Disk      int `json:"disk"`
	BootState int `json:"bootState"`
	Journal   int `json:"journal"`
	// HandOver and Backup are 0 for a release that can't take over an older
	// control plane, or restore a backup.
	HandOver int `json:"handOver,omitempty"`
	Backup   int `json:"backup,omitempty"`
	// Cluster is 0 for a release that runs only a cluster of one.
	Cluster int `json:"cluster,omitempty"`
	// Addons is 0 for a release without the built-in services.
	Addons int `json:"addons,omitempty"`
	// Elections is 0 for a release that doesn't turn leader election on when a second control plane joins.
	Elections int `json:"elections,omitempty"`
}

// Kubernetes is the Kubernetes inside a release.
type Kubernetes struct {
	Version version.Version `json:"version"`
	Images  Images          `json:"images"`
}

// Images are the references of the container images that a release carries.
type Images struct {
	APIServer         string `json:"apiServer"`
	ControllerManager string `json:"controllerManager"`
	Scheduler         string `json:"scheduler"`
	Proxy             string `json:"proxy"`
	Etcd              string `json:"etcd"`
	CoreDNS           string `json:"coreDNS"`
	Pause             string `json:"pause"`
}

// Controller is the image of ctl in every release with Kubernetes. Its host name can't resolve, so only a node's own
// seed registry serves it.
const Controller = "monok8s.invalid/ctl:release"

// All returns the references in the order of the fields.
func (i Images) All() []string {
	return []string{i.APIServer, i.ControllerManager, i.Scheduler, i.Proxy, i.Etcd, i.CoreDNS, i.Pause}
}

// Verity describes a slot's dm-verity tree: SHA-256, 4096-byte blocks,
// format 1, no superblock.
type Verity struct {
	// RootHash and Salt are in hex.
	RootHash string `json:"rootHash"`
	Salt     string `json:"salt"`
	// DataSize is the size of the file system, and so the offset of the tree.
	DataSize int64 `json:"dataSize"`
}

// CheckText refuses terminal escapes in a manifest, because its fields are printed even when the release is refused.
func (m Manifest) CheckText() error {
	fields := []string{m.Board, m.Arch, m.Base, m.Runtime, m.BuildTime, m.Revision}
	if m.Kubernetes != nil {
		fields = append(fields, m.Kubernetes.Images.All()...)
	}
	if m.Verity != nil {
		fields = append(fields, m.Verity.RootHash, m.Verity.Salt)
	}
	for _, field := range fields {
		if len(field) > 1024 || strings.ContainsFunc(field, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return fmt.Errorf("the manifest has a field that is not one short line of text: %.40q", field)
		}
	}
	return nil
}
