package standalone

import (
	_ "embed"
	"io"
	"text/template"
)

//go:embed manifests.yaml.tmpl
var manifests string

// WriteManifests writes the Deployment control-agent, and what gives it the controller's rights.
func WriteManifests(w io.Writer, namespace, image string) error {
	return template.Must(template.New("").Parse(manifests)).Execute(w, struct{ Namespace, Image string }{namespace, image})
}
