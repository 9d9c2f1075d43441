package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"monok8s.io/monok8s/internal/yamlfile"
)

// Ref names an object of any kind, as its manifest does.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func (r Ref) String() string { return r.Kind + " " + path.Join(r.Namespace, r.Name) }

// GroupKind returns the kind without its version, as in "Deployment.apps" or "Pod".
func (r Ref) GroupKind() string {
	return r.groupVersion().WithKind(r.Kind).GroupKind().String()
}

func (r Ref) groupVersion() schema.GroupVersion {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupVersion()
}

// Object is one manifest.
type Object struct {
	Ref
	JSON []byte
	// Line is where its document starts.
	Line        int
	annotations map[string]string
}

// Parse reads a stream of YAML or JSON documents as kubectl does, and replaces
// each list with its items. Its errors name the line.
func Parse(stream []byte) ([]Object, error) {
	documents, err := yamlfile.Manifests(stream)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, document := range documents {
		found, err := objectsIn(document)
		if err != nil {
			return nil, fmt.Errorf("the document at line %d: %w", document.Line, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func objectsIn(d yamlfile.Manifest) ([]Object, error) {
	if !bytes.HasPrefix(d.JSON, []byte("{")) {
		return nil, errors.New("it is not a Kubernetes object, which has apiVersion, kind and metadata.name")
	}
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name        string            `json:"name"`
			Namespace   string            `json:"namespace"`
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
		Items json.RawMessage `json:"items"`
	}
	if err := utiljson.Unmarshal(d.JSON, &head); err != nil {
		return nil, fmt.Errorf("names, labels and annotations must be text, so quote numbers, yes and no: %w", err)
	}
	ref := Ref{head.APIVersion, head.Kind, head.Metadata.Namespace, head.Metadata.Name}
	switch {
	case strings.HasSuffix(ref.Kind, "List") && head.Items != nil:
		return itemsIn(head.Items, d.Line)
	case ref.APIVersion == "" || ref.Kind == "" || ref.Name == "":
		return nil, errors.New("it needs apiVersion, kind and metadata.name")
	case ref.groupVersion().Version == "":
		return nil, fmt.Errorf("apiVersion %q is neither VERSION nor GROUP/VERSION", ref.APIVersion)
	}
	// They become parts of a URL.
	for _, name := range []string{ref.Namespace, ref.Name} {
		if name == "." || name == ".." || strings.ContainsAny(name, "/%") {
			return nil, fmt.Errorf("%q can't be the name of an object or a namespace", name)
		}
	}
	return []Object{{ref, d.JSON, d.Line, head.Metadata.Annotations}}, nil
}

func itemsIn(list []byte, line int) (objects []Object, err error) {
	var items []json.RawMessage
	if json.Unmarshal(list, &items) != nil {
		return nil, errors.New("its items are not a list")
	}
	for i, item := range items {
		found, err := objectsIn(yamlfile.Manifest{JSON: item, Line: line})
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
