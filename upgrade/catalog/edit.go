package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/textfile"
	"monok8s.io/monok8s/internal/yamlfile"
)

// DefaultValidity is how long a signed catalog stays fresh.
const DefaultValidity = 90 * 24 * time.Hour

// File is a catalog file to change. Each change preserves comments, and leaves the file alone if it fails.
type File struct {
	Path string
	// Key, if set, signs the result, which is then fresh for ValidFor. Without one, the file loses its signature.
	Key      *image.PrivateKey
	ValidFor time.Duration
}

// draft is a catalog that is being changed.
type draft struct {
	// Catalog is the file as it was read, but for its Publishing.
	Catalog
	root *yaml.Node
}

func (f File) edit(create bool, change func(*draft) error) error {
	data, err := textfile.ReadFile(f.Path)
	if err != nil && (!create || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	if data, err = f.editText(data, change); err != nil {
		return err
	}
	path, mode := f.Path, fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
		// Replace the file that a link names, not the link.
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	return durable.WriteFile(path, data, mode)
}

func (f File) editText(data []byte, change func(*draft) error) ([]byte, error) {
	document, err := parseYAML(f.Path, data)
	if err != nil {
		return nil, err
	}
	var d draft
	if document == nil {
		document = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	} else if d.Catalog, err = Parse(f.Path, data); err != nil {
		return nil, err
	}
	d.root = document.Content[0]
	if err := change(&d); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return nil, err
	}
	if f.Key != nil {
		// With the time as the serial, a catalog that is made anew still counts as newer.
		d.Serial, d.Expires = max(d.Serial+1, time.Now().Unix()), time.Now().Add(f.ValidFor)
	}
	text, _, _ := splitText(out.Bytes())
	text = d.appendTo(text, f.Key)
	if _, err := Parse(f.Path, text); err != nil {
		return nil, fmt.Errorf("the catalog can't be changed: %w", err)
	}
	return text, nil
}

// keyIndex returns where a key is in a mapping's content, or -1.
func keyIndex(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if yamlfile.Resolve(mapping.Content[i]).Value == key {
			return i
		}
	}
	return -1
}

// child returns the value of a key, and adds the key if it is missing.
func child(mapping *yaml.Node, key string) *yaml.Node {
	if i := keyIndex(mapping, key); i >= 0 {
		return mapping.Content[i+1]
	}
	value := new(yaml.Node)
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}

// set gives a key a value, or removes it if the value is empty.
func set(mapping *yaml.Node, key, value string) {
	if value != "" {
		child(mapping, key).SetString(value)
	} else if i := keyIndex(mapping, key); i >= 0 {
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
}
