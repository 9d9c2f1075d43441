package v1alpha1

import (
	_ "embed"
	"slices"
)

var (
	//go:embed manifests/crds/monok8s.io_monoksconfigs.yaml
	configCRD []byte
	//go:embed manifests/crds/monok8s.io_osupgrades.yaml
	upgradeCRD []byte
	//go:embed manifests/crds/monok8s.io_osupgradeprogresses.yaml
	progressCRD []byte
	//go:embed manifests/policies.yaml
	policies []byte
	//go:embed manifests/rbac.yaml
	rbac []byte
)

// Manifests returns the CRDs, their admission policies and their RBAC as one
// YAML stream. The policies come before the grants that they narrow.
func Manifests() []byte {
	return slices.Concat(configCRD, upgradeCRD, progressCRD, policies, rbac)
}
