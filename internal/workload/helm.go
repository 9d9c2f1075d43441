package workload

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/kube"
)

// HelmOptions say how to render a chart.
type HelmOptions struct {
	// Name is the Helm release's name, by default the chart's.
	Name string
	// Namespace is by default "default".
	Namespace string
	// Values are files of values. A later one wins.
	Values []string
}

func (o HelmOptions) isZero() bool { return o.Name == "" && o.Namespace == "" && len(o.Values) == 0 }

func (s Source) renderChart(ctx context.Context) (Set, error) {
	// helm would otherwise take the namespace from the user's kubeconfig.
	namespace := cmp.Or(s.Helm.Namespace, metav1.NamespaceDefault)
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return Set{}, fmt.Errorf("--helm-namespace %q is not a namespace's name, "+
			"which has up to 63 lowercase letters, digits and inner dashes", namespace)
	}
	output, err := s.helmTemplate(ctx, namespace)
	if err != nil {
		return Set{}, err
	}
	objects, err := chartObjects(output)
	if err != nil {
		return Set{}, err
	}
	if len(objects) == 0 {
		return Set{}, fmt.Errorf("helm template rendered no objects to install from %s; check its values", s.Path)
	}
	if objects, err = inNamespace(objects, namespace); err != nil {
		return Set{}, err
	}
	return setOf(objects, "helm.json")
}

func (s Source) helmTemplate(ctx context.Context, namespace string) ([]byte, error) {
	// helm could take a relative path for a flag, a URL or a repository's chart.
	chart, err := filepath.Abs(s.Path)
	if err != nil {
		return nil, err
	}
	args := []string{"template", "--include-crds", "--kube-version", s.Kubernetes.String(), "--namespace", namespace}
	for _, file := range s.Helm.Values {
		if _, err := os.Stat(file); err != nil {
			return nil, fmt.Errorf("--helm-values: %w", err)
		}
		if file, err = filepath.Abs(file); err != nil {
			return nil, err
		}
		// helm reads this flag as CSV.
		args = append(args, "--values", `"`+strings.ReplaceAll(file, `"`, `""`)+`"`)
	}
	metadata := struct{ Name string }{s.Helm.Name}
	if metadata.Name == "" {
		text, err := s.run(ctx, formChart, "helm", "show", "chart", chart)
		if err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal(text, &metadata); err != nil {
			return nil, fmt.Errorf("reading the name of the chart %s: %w", s.Path, err)
		}
	}
	return s.run(ctx, formChart, "helm", append(args, "--", metadata.Name, chart)...)
}

// sourceHeader starts each part of helm's output, and names the chart's file that it comes from.
var sourceHeader = regexp.MustCompile(`(?m)^---\n# Source: (.*)\n`)

// chartObjects returns the objects in the output of helm template that an install or an upgrade creates.
func chartObjects(output []byte) (objects []object, err error) {
	output = bytes.ReplaceAll(output, []byte("\r\n"), []byte("\n"))
	start, linesBefore, file := 0, 0, rendered("the chart")
	seen := map[string]bool{}
	for _, header := range append(sourceHeader.FindAllSubmatchIndex(output, -1), []int{len(output), 0, 0, 0}) {
		part := output[start:header[0]]
		found, err := parsePart(part, linesBefore)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		for _, o := range found {
			// Two subcharts may bring the same CRD.
			if !seen[string(o.JSON)] {
				objects = append(objects, object{Object: o, file: file})
			}
			seen[string(o.JSON)] = true
		}
		start, linesBefore = header[0], linesBefore+bytes.Count(part, []byte("\n"))
		file = rendered(string(output[header[2]:header[3]]))
	}
	return objects, nil
}

// parsePart returns the objects in one part of helm's output, with the lines that they have in the whole.
func parsePart(part []byte, linesBefore int) ([]kube.Object, error) {
	// A hook that is left out need not pass the checks. A test's pod often has only a generateName.
	if isUnwantedHook(part) {
		return nil, nil
	}
	objects, err := kube.Parse(part)
	if err != nil {
		// Parse again at the part's own place, so that the error has the right line.
		_, placed := kube.Parse(append(bytes.Repeat([]byte("\n"), linesBefore), part...))
		return nil, cmp.Or(placed, err)
	}
	for i := range objects {
		objects[i].Line += linesBefore
	}
	return objects, nil
}

var installEvents = []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade"}

// isUnwantedHook reports whether a document is a hook that neither an install nor an upgrade runs.
func isUnwantedHook(document []byte) bool {
	var head struct {
		Metadata struct{ Annotations map[string]string }
	}
	if yaml.Unmarshal(document, &head) != nil {
		return false
	}
	events, isHook := head.Metadata.Annotations["helm.sh/hook"]
	return isHook && !slices.ContainsFunc(strings.Split(events, ","), func(event string) bool {
		return slices.Contains(installEvents, strings.ToLower(strings.TrimSpace(event)))
	})
}

// setOf returns a set with the objects in one file. That is JSON, because another trip through YAML could change a
// value.
func setOf(objects []object, name string) (Set, error) {
	var file bytes.Buffer
	for _, o := range objects {
		if o.isTemplate() {
			return Set{}, fmt.Errorf("%s: %s still has %q after rendering, so a node would refuse it as a template; "+
				"check the values, or move the text to a ConfigMap", o.place(), o.Ref, template.Find(o.JSON))
		}
		if err := json.Indent(&file, o.JSON, "", "  "); err != nil {
			return Set{}, err
		}
		file.WriteByte('\n')
	}
	text, err := decode(file.Bytes())
	if err != nil {
		return Set{}, fmt.Errorf("a node could not read the rendered objects: %w", err)
	}
	set := Set{Files: map[string][]byte{name: text}, objects: objects}
	return set, set.checkNames()
}
