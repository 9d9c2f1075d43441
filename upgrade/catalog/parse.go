package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/internal/textfile"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/internal/yamlfile"
)

// maxErrors is the most errors that Parse reports for one catalog.
const maxErrors = 10

// ReadFile parses the catalog in a file.
func ReadFile(path string) (Catalog, error) {
	data, err := textfile.ReadFile(path)
	if err != nil {
		return Catalog{}, err
	}
	return Parse(path, data)
}

// Parse reads a catalog. Each problem is one line of the error, which starts with name, the line and the field.
func Parse(name string, data []byte) (Catalog, error) {
	document, err := parseYAML(name, data)
	if err != nil {
		return Catalog{}, err
	}
	if document == nil {
		return Catalog{}, fmt.Errorf("%s: the catalog is empty; it needs a list of releases under images", name)
	}
	p := parser{name: name}
	catalog := p.catalog(document.Content[0])
	if len(p.errors) > 0 {
		return Catalog{}, errors.Join(p.errors...)
	}
	text, _ := textfile.Decode(data) // parseYAML has decoded it once.
	_, publishing, signed := splitText(text)
	if catalog.Publishing, err = parsePublishing(publishing); err != nil {
		return Catalog{}, fmt.Errorf("%s: the lines that start with %s: %w", name, strings.TrimSpace(linePrefix), err)
	}
	if catalog.Signature != nil {
		catalog.signed = signed
	}
	return catalog, nil
}

// parseYAML returns the file's one document, or nil if it has none.
func parseYAML(name string, data []byte) (document *yaml.Node, err error) {
	text, err := textfile.Decode(data)
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("<")) {
		err = errors.New("this is a web page or XML, not a catalog")
	} else if err == nil {
		document, err = yamlfile.Parse(text)
	}
	if fault, ok := errors.AsType[*textfile.LineError](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", name, fault.Line, fault.Cause)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return document, nil
}

// parser collects errors, so that one run shows them all.
type parser struct {
	name   string
	errors []error
}

func (p *parser) full() bool { return len(p.errors) >= maxErrors }

func (p *parser) fail(at *yaml.Node, field, format string, args ...any) {
	if p.full() {
		return
	}
	if field != "" {
		field += ": "
	}
	p.errors = append(p.errors, fmt.Errorf("%s:%d: %s%s", p.name, at.Line, field, fmt.Sprintf(format, args...)))
}

// fields returns a mapping's values that aren't null, or nil if node is no mapping.
func (p *parser) fields(node *yaml.Node, field string, known ...string) map[string]*yaml.Node {
	mapping, names := yamlfile.Resolve(node), strings.Join(known, ", ")
	if mapping.Kind != yaml.MappingNode {
		p.fail(node, field, "expected the fields %s", names)
		return nil
	}
	values, lines := map[string]*yaml.Node{}, map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := yamlfile.Resolve(pair[0]).Value
		switch {
		case p.full():
			return nil
		case !slices.Contains(known, key):
			p.fail(pair[0], field, "unknown field %s; the fields are %s", quote(key), names)
		case lines[key] != 0:
			p.fail(pair[0], field, "%s is already set on line %d", key, lines[key])
		default:
			lines[key] = pair[0].Line
			if !yamlfile.IsNull(pair[1]) {
				values[key] = pair[1]
			}
		}
	}
	return values
}

// scalar calls read with the text of a node, unless the node is nil.
func (p *parser) scalar(node *yaml.Node, field string, read func(text string) error) {
	if node == nil {
		return
	}
	value := yamlfile.Resolve(node)
	if value.Kind != yaml.ScalarNode {
		p.fail(node, field, "expected one value, not a list or a map")
	} else if err := read(strings.TrimSpace(value.Value)); err != nil {
		p.fail(node, field, "%.300s", err)
	}
}

func (p *parser) catalog(root *yaml.Node) (c Catalog) {
	values := p.fields(root, "", "stable", "images")
	p.scalar(values["stable"], "stable", func(text string) error {
		c.Stable = text
		_, err := version.Parse(text)
		return err
	})
	list := values["images"]
	if list == nil {
		return c
	}
	if yamlfile.Resolve(list).Kind != yaml.SequenceNode {
		p.fail(list, "images", `expected a list, with "- " before each release`)
		return c
	}
	seen := map[Image]int{}
	for i, node := range yamlfile.Resolve(list).Content {
		if p.full() {
			break
		}
		field := fmt.Sprintf("images[%d]", i)
		image := p.image(node, field)
		key := Image{Version: image.Version, Board: image.Board}
		if line, repeated := seen[key]; repeated && !image.Version.IsZero() {
			p.fail(node, field, "%s is already listed on line %d; remove one, or give each its board", image.Version, line)
		}
		seen[key] = node.Line
		c.Images = append(c.Images, image)
	}
	return c
}

var boardPattern = regexp.MustCompile(`^[a-z0-9][-a-z0-9._]{0,62}$`)

func (p *parser) image(node *yaml.Node, field string) (image Image) {
	values := p.fields(node, field, "version", "url", "checksum", "indexChecksum", "board", "blocked")
	if values == nil {
		return image
	}
	for _, name := range []string{"version", "url", "checksum"} {
		if values[name] == nil {
			p.fail(node, field+"."+name, "is missing")
		}
	}
	read := func(name string, read func(string) error) { p.scalar(values[name], field+"."+name, read) }
	read("version", func(text string) (err error) {
		image.Version, err = version.Parse(text)
		return err
	})
	read("url", func(text string) error {
		image.URL = text
		_, err := parseURL(text)
		return err
	})
	read("checksum", func(text string) (err error) {
		image.Checksum, err = ParseChecksum(text)
		return err
	})
	read("indexChecksum", func(text string) (err error) {
		image.IndexChecksum, err = ParseChecksum(text)
		return err
	})
	read("board", func(text string) error {
		if image.Board = text; text != "" && !boardPattern.MatchString(text) {
			return fmt.Errorf("%s is not a board's name; write one like mono-gateway-dk", quote(text))
		}
		return nil
	})
	read("blocked", func(text string) error {
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			image.Blocked = true
		case "false", "no", "off":
		default:
			return fmt.Errorf("%s is neither true nor false", quote(text))
		}
		return nil
	})
	return image
}
