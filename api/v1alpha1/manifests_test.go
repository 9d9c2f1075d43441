package v1alpha1

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

type schemaNode struct {
	Description string
	Properties  map[string]schemaNode
	Items       *schemaNode
}

func TestEveryFieldIsExplained(t *testing.T) {
	var check func(path string, node schemaNode)
	check = func(path string, node schemaNode) {
		if node.Items != nil {
			check(path, *node.Items)
		}
		for name, field := range node.Properties {
			if name != "metadata" { // The API server describes that itself.
				assert.NotEmpty(t, field.Description, "%s.%s", path, name)
				check(path+"."+name, field)
			}
		}
	}
	for _, text := range [][]byte{configCRD, upgradeCRD, progressCRD} {
		var crd struct {
			Metadata metav1.ObjectMeta
			Spec     struct {
				Names    struct{ Kind string }
				Versions []struct {
					Schema struct{ OpenAPIV3Schema schemaNode }
				}
			}
		}
		require.NoError(t, yaml.Unmarshal(text, &crd))
		assert.Equal(t, strconv.Itoa(SchemaRevision), crd.Metadata.Annotations[AnnotationSchemaRevision])
		require.Len(t, crd.Spec.Versions, 1)
		root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		require.NotEmpty(t, root.Properties["spec"].Properties)
		check(crd.Spec.Names.Kind, root)
	}
}
