package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/textfile"
	"monok8s.io/monok8s/internal/yamlfile"
)

// Add lists a release in the catalog file at path, and creates the file if it is missing. It preserves comments. An
// entry of the same version and board is updated, and stays blocked if it was. With stable, exactly this revision
// becomes stable.
func Add(path string, image Image, stable bool) error {
	if _, err := parseURL(image.URL); err != nil {
		return fmt.Errorf("the release's URL %w", err)
	}
	data, err := textfile.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if data, err = add(path, data, image, stable); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
		// Replace the file that a link names, not the link.
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	return durable.WriteFile(path, data, mode)
}

func add(name string, data []byte, image Image, stable bool) ([]byte, error) {
	document, err := parseYAML(name, data)
	if err != nil {
		return nil, err
	}
	var before Catalog
	if document == nil {
		document = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	} else if before, err = Parse(name, data); err != nil {
		return nil, err
	}
	root := document.Content[0]
	if stable {
		text := image.Version.String()
		if image.Version.Revision == 0 {
			text += "-r0" // Or the next revision would become stable just by being added.
		}
		set(root, "stable", text)
	}
	list := child(root, "images")
	if len(list.Content) == 0 {
		*list = yaml.Node{Kind: yaml.SequenceNode}
	}
	i := slices.IndexFunc(before.Images, func(old Image) bool {
		return old.Version == image.Version && old.Board == image.Board
	})
	if i < 0 {
		i, list.Content = len(list.Content), append(list.Content, &yaml.Node{Kind: yaml.MappingNode})
	} else if stable && before.Images[i].Blocked {
		return nil, fmt.Errorf("%s: %s is blocked, so it can't be stable; remove its blocked line first", name, image.Version)
	}
	entry := list.Content[i]
	set(entry, "version", image.Version.String())
	set(entry, "url", image.URL)
	set(entry, "checksum", image.Checksum)
	set(entry, "indexChecksum", image.IndexChecksum)
	set(entry, "board", image.Board)

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return nil, err
	}
	if _, err := Parse(name, out.Bytes()); err != nil {
		return nil, fmt.Errorf("the release can't be added: %w", err)
	}
	return out.Bytes(), nil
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
