package workload

import (
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// fieldSet is the format FieldsV1 of managedFields. A key is "f:" and a field's name, "k:" and the keys of a list's
// item, or "v:" and a whole item. An empty set stands for all of a value.
type fieldSet map[string]fieldSet

// ownedFields returns the fields that a release has set in any of some versions of an object.
func ownedFields(versions ...*unstructured.Unstructured) fieldSet {
	owned := fieldSet{}
	for _, version := range versions {
		for _, entry := range version.GetManagedFields() {
			var set fieldSet
			if entry.Manager == fieldManager && entry.FieldsV1 != nil &&
				json.Unmarshal(entry.FieldsV1.GetRawBytes(), &set) == nil {
				owned.add(set)
			}
		}
	}
	return owned
}

func (s fieldSet) add(other fieldSet) {
	for key, below := range other {
		if s[key] == nil {
			s[key] = fieldSet{}
		}
		s[key].add(below)
	}
}

// manifestOf returns a manifest that gives those fields the values that they have in an object. An apply of it removes
// the fields that the object lacks.
func (s fieldSet) manifestOf(live *unstructured.Unstructured) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{Object: s.pickFields(live.DeepCopy().Object)}
	manifest.SetGroupVersionKind(live.GroupVersionKind())
	manifest.SetNamespace(live.GetNamespace())
	manifest.SetName(live.GetName())
	// The server turns stringData into data, and records no owner of that.
	if data := live.Object["data"]; data != nil && live.GetKind() == "Secret" && s["f:stringData"] != nil {
		manifest.Object["data"] = data
	}
	return manifest
}

// pick returns the part of decoded JSON that is in the set.
func (s fieldSet) pick(value any) any {
	switch fields, isMap := value.(map[string]any); {
	case len(s) == 0:
		return value
	case isMap:
		return s.pickFields(fields)
	}
	items, _ := value.([]any)
	picked := []any{}
	for _, item := range items {
		for key, below := range s {
			if part, matches := below.pickItem(key, item); matches {
				picked = append(picked, part)
			}
		}
	}
	return picked
}

func (s fieldSet) pickFields(fields map[string]any) map[string]any {
	picked := map[string]any{}
	for name, value := range fields {
		if below, found := s["f:"+name]; found {
			picked[name] = below.pick(value)
		}
	}
	return picked
}

// pickItem returns the part of a list's item that is in the set, if the key names that item.
func (s fieldSet) pickItem(key string, item any) (part any, matches bool) {
	kind, text, _ := strings.Cut(key, ":")
	var wanted any
	if utiljson.Unmarshal([]byte(text), &wanted) != nil {
		return nil, false
	}
	keys, _ := wanted.(map[string]any)
	fields, _ := item.(map[string]any)
	if kind == "v" {
		return item, reflect.DeepEqual(item, wanted)
	}
	picked := s.pickFields(fields)
	for name, value := range keys {
		picked[name] = value
		if !reflect.DeepEqual(fields[name], value) {
			return nil, false
		}
	}
	if len(s) == 0 {
		return item, true
	}
	return picked, true
}
