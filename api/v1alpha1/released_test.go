package v1alpha1

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/testkit/released"
)

type fieldSchema struct {
	Type                        string
	Enum, Required              []string
	Properties                  map[string]fieldSchema
	Items, AdditionalProperties *fieldSchema
}

func (s fieldSchema) facts(path string) []string {
	facts := []string{path + ": type " + s.Type}
	for _, value := range s.Enum {
		facts = append(facts, fmt.Sprintf("%s: may be %q", path, value))
	}
	for name, field := range s.Properties {
		facts = append(facts, field.facts(path+"."+name)...)
		if !slices.Contains(s.Required, name) {
			facts = append(facts, path+"."+name+": optional")
		}
	}
	if s.Items != nil {
		facts = append(facts, s.Items.facts(path+"[]")...)
	}
	if s.AdditionalProperties != nil {
		facts = append(facts, s.AdditionalProperties.facts(path+".*")...)
	}
	return facts
}

func TestTheCRDsStillAcceptAllThatIsReleased(t *testing.T) {
	files, err := filepath.Glob("manifests/crds/*.yaml")
	require.NoError(t, err)
	var facts []string
	for _, file := range files {
		var crd struct {
			Spec struct {
				Group, Scope string
				Names        struct {
					Kind, Plural string
					ShortNames   []string
				}
				Versions []struct {
					Name   string
					Schema struct{ OpenAPIV3Schema fieldSchema }
				}
			}
		}
		text, err := os.ReadFile(file)
		require.NoError(t, errors.Join(err, yaml.Unmarshal(text, &crd)))
		spec, kind := crd.Spec, crd.Spec.Names.Kind
		for _, version := range spec.Versions {
			for _, name := range append(spec.Names.ShortNames, spec.Names.Plural) {
				facts = append(facts, fmt.Sprintf("%s: %s as %s in %s/%s", kind, spec.Scope, name, spec.Group, version.Name))
			}
			facts = append(facts, version.Schema.OpenAPIV3Schema.facts(kind)...)
		}
	}
	released.Check(t, "testdata/released-crds.txt", facts)
}
