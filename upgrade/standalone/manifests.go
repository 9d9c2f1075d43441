package standalone

import (
	_ "embed"
	"io"
	"strconv"
	"strings"
)

//go:embed manifests.yaml
var manifests string

// WriteManifests writes the Deployment control-agent and its RBAC objects.
func WriteManifests(w io.Writer, namespace, image string) error {
	_, err := strings.NewReplacer("NAMESPACE", strconv.Quote(namespace), "IMAGE",
		strconv.Quote(image)).WriteString(w, manifests)
	return err
}
