package config

import (
	"fmt"
	"testing"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/testkit/released"
)

func (f field) shape() string {
	switch {
	case f.text != nil:
		return fmt.Sprintf("text, by default %q", f.fallback)
	case f.flag != nil || f.optional != nil:
		return "boolean"
	case f.number != nil:
		return "number"
	case f.list != nil:
		return "list"
	case f.pairs != nil:
		return "map"
	}
	return "list of maps"
}

func TestReleasedFieldsRemain(t *testing.T) {
	var facts []string
	for prefix, fields := range map[string][]field{
		"":                       fieldsOf(new(v1alpha1.MonoKSConfig)),
		"spec.network.links[].":  linkFields(new(v1alpha1.LinkSpec)),
		"spec.network.routes[].": routeFields(new(v1alpha1.RouteSpec)),
		"spec.disks[].":          diskFields(new(v1alpha1.DiskSpec)),
	} {
		for _, f := range fields {
			facts = append(facts, prefix+f.path+": "+f.shape())
			if prefix == "" && !f.yamlOnly {
				facts = append(facts, f.path+": env key "+f.envKey())
			}
			if f.secret {
				facts = append(facts, f.path+": secret")
			}
		}
	}
	released.Check(t, "testdata/released-fields.txt", facts)
}
