// Package patch merges a user's YAML into kubeadm's configuration.
package patch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Kubelet is the kind of the kubelet's settings.
const Kubelet = "KubeletConfiguration"

const kubeadmVersion = "kubeadm.k8s.io/v1beta4"

// versions has the apiVersion of each kind that can be patched.
var versions = map[string]string{
	"InitConfiguration": kubeadmVersion, "ClusterConfiguration": kubeadmVersion, "JoinConfiguration": kubeadmVersion,
	"KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1", Kubelet: "kubelet.config.k8s.io/v1beta1",
}

// APIVersion returns the apiVersion of one of the kinds in kubeadm's configuration.
func APIVersion(kind string) string { return cmp.Or(versions[kind], kubeadmVersion) }

// appendedLists are the lists that a patch adds to, because the node's own entries must stay.
var appendedLists = []string{"extraArgs", "extraEnvs", "extraVolumes", "certSANs", "ignorePreflightErrors"}

// Document is one YAML document and its kind.
type Document struct {
	kind string
	root *yaml.Node
}

var (
	lineNumber  = regexp.MustCompile(`line \d+`)
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9]+$`)
)

// Parse reads patches. If kind is given, every patch must be of that kind. Its errors never quote a value, which
// could be a secret.
func Parse(text, kind string) ([]Document, error) {
	documents, err := read([]byte(text))
	for i := range documents {
		d := &documents[i]
		d.kind = cmp.Or(d.kind, kind)
		version := lookup(d.root, "apiVersion")
		switch {
		case kind != "" && d.kind != kind:
			return nil, fmt.Errorf("must be a %s, and may leave out its kind", kind)
		case kind == "" && d.kind == Kubelet:
			return nil, errors.New("each node makes its own " + Kubelet + "; put that in kubeletPatch")
		case versions[d.kind] == "":
			kinds := slices.DeleteFunc(slices.Sorted(maps.Keys(versions)), func(kind string) bool { return kind == Kubelet })
			return nil, fmt.Errorf("each document needs a kind, one of %s", strings.Join(kinds, ", "))
		case version != nil && version.Value != versions[d.kind]:
			return nil, fmt.Errorf("a %s must be of %s, and may leave out its apiVersion", d.kind, versions[d.kind])
		}
	}
	return documents, err
}

func read(text []byte) (documents []Document, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("is not YAML, at its %s", cmp.Or(lineNumber.FindString(err.Error()), "start"))
		}
		d := Document{root: document.Content[0]}
		if d.root.Tag == "!!null" {
			continue
		} else if d.root.Kind != yaml.MappingNode {
			return nil, errors.New(`must be a map of settings; start it on a new line, after "|"`)
		} else if err := checkUnambiguous(d.root); err != nil {
			return nil, err
		}
		if kind := lookup(d.root, "kind"); kind != nil {
			d.kind = kind.Value
		}
		documents = append(documents, d)
	}
}

// checkUnambiguous refuses aliases, octal numbers and repeated keys.
func checkUnambiguous(n *yaml.Node) error {
	if n.Kind == yaml.AliasNode {
		return fmt.Errorf("has an alias on its line %d; write the value out", n.Line)
	}
	if n.Style == 0 && leadingZero.MatchString(n.Value) {
		return fmt.Errorf("has a number with a leading zero on its line %d, which would be read as octal; "+
			"drop the zero, or quote it if it is text", n.Line)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 && indexOf(n, child.Value) != i {
			return fmt.Errorf("repeats a key on its line %d; keep one", child.Line)
		}
		if err := checkUnambiguous(child); err != nil {
			return err
		}
	}
	return nil
}

// Apply merges each patch into config's document of its kind. Maps merge, null removes
// a key, and any other value replaces the config's. Lists such as extraArgs are appended to.
func Apply(config []byte, patches []Document) ([]byte, error) {
	if len(patches) == 0 {
		return config, nil
	}
	documents, err := read(config)
	if err != nil {
		return nil, err
	}
	find := func(kind string) int {
		return slices.IndexFunc(documents, func(d Document) bool { return d.kind == kind })
	}
	for _, p := range patches {
		// kubeadm reads the kubelet's and kube-proxy's settings only from a file with a ClusterConfiguration.
		if find(p.kind) < 0 && versions[p.kind] != kubeadmVersion && find("ClusterConfiguration") >= 0 {
			blank, _ := read(fmt.Appendf(nil, "apiVersion: %s\nkind: %s", versions[p.kind], p.kind)) // The text is valid.
			documents = append(documents, blank...)
		}
		if i := find(p.kind); i >= 0 {
			merge(documents[i].root, p.root)
		}
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	for _, d := range documents {
		err = errors.Join(err, encoder.Encode(d.root))
	}
	err = errors.Join(err, encoder.Close())
	return out.Bytes(), err
}

func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func lookup(mapping *yaml.Node, key string) *yaml.Node {
	if i := indexOf(mapping, key); i >= 0 {
		return mapping.Content[i+1]
	}
	return nil
}

func merge(into, from *yaml.Node) {
	for pair := range slices.Chunk(from.Content, 2) {
		key, value := pair[0].Value, pair[1]
		switch old := lookup(into, key); {
		case value.Tag == "!!null":
			if i := indexOf(into, key); i >= 0 {
				into.Content = slices.Delete(into.Content, i, i+2)
			}
		case old == nil:
			into.Content = append(into.Content, pair...)
		case old.Kind == yaml.MappingNode && value.Kind == yaml.MappingNode:
			merge(old, value)
		case old.Kind == yaml.SequenceNode && value.Kind == yaml.SequenceNode && slices.Contains(appendedLists, key):
			old.Content = append(old.Content, value.Content...)
		default:
			*old = *value
		}
	}
}
