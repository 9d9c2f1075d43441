package fakeapi

import (
	"cmp"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
)

// The methods in this file need the server's lock. A stored object is never changed, only replaced.

func (s *Server) list(r request) *unstructured.UnstructuredList {
	list := new(unstructured.UnstructuredList)
	list.SetAPIVersion(r.kind.apiVersion)
	list.SetKind(r.kind.name + "List")
	list.SetResourceVersion(strconv.Itoa(len(s.history)))
	for at, object := range s.objects {
		if r.selects(at, object) {
			list.Items = append(list.Items, *object)
		}
	}
	slices.SortFunc(list.Items, func(a, b unstructured.Unstructured) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return list
}

func (s *Server) write(method string, r request) (*unstructured.Unstructured, error) {
	if method == http.MethodDelete || r.subresource == "eviction" {
		return s.remove(r)
	}
	old, body := s.objects[r.address], r.body
	if old == nil && method != http.MethodPost && r.contentType != string(types.ApplyPatchType) {
		return nil, r.notFound()
	}
	if old != nil && method == http.MethodPatch {
		before, err := old.MarshalJSON()
		if err != nil {
			return nil, err
		}
		if body, err = jsonpatch.MergePatch(before, body); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
	}
	next := new(unstructured.Unstructured)
	if err := json.Unmarshal(body, &next.Object); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	r.name = cmp.Or(r.name, next.GetName(), next.GetGenerateName()+strconv.Itoa(len(s.history)))
	switch version := next.GetResourceVersion(); {
	case method == http.MethodPost && s.objects[r.address] != nil:
		return nil, apierrors.NewAlreadyExists(r.resource(), r.name)
	case old != nil && version != "" && version != old.GetResourceVersion():
		return nil, apierrors.NewConflict(r.resource(), r.name, errors.New("the object has changed"))
	}
	if r.kind.name == "CustomResourceDefinition" {
		established := map[string]any{"type": "Established", "status": "True"}
		next.Object["status"] = map[string]any{"conditions": []any{established}}
	}
	return s.store(r.address, next), nil
}

func (s *Server) store(at address, object *unstructured.Unstructured) *unstructured.Unstructured {
	object.SetAPIVersion(at.kind.apiVersion)
	object.SetKind(at.kind.name)
	object.SetNamespace(at.namespace)
	object.SetName(at.name)
	event := watch.Added
	if old := s.objects[at]; old == nil {
		object.SetUID(types.UID("uid-" + strconv.Itoa(len(s.history))))
		object.SetGeneration(1)
		object.SetCreationTimestamp(metav1.Now())
	} else {
		event = watch.Modified
		object.SetUID(old.GetUID())
		object.SetGeneration(old.GetGeneration())
		object.SetCreationTimestamp(old.GetCreationTimestamp())
		if !reflect.DeepEqual(old.Object["spec"], object.Object["spec"]) {
			object.SetGeneration(old.GetGeneration() + 1)
		}
	}
	s.objects[at] = object
	s.record(change{at, event, object})
	return object
}

// remove deletes one object, or without a name all that the request selects.
func (s *Server) remove(r request) (*unstructured.Unstructured, error) {
	if r.name != "" && s.objects[r.address] == nil {
		return nil, r.notFound()
	}
	for at, object := range s.objects {
		if r.selects(at, object) && (r.name == "" || r.name == at.name) {
			delete(s.objects, at)
			s.record(change{at, watch.Deleted, object.DeepCopy()})
		}
	}
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Status", "status": "Success"}}, nil
}

func (s *Server) record(c change) {
	s.history = append(s.history, c)
	c.object.SetResourceVersion(strconv.Itoa(len(s.history)))
	close(s.changed)
	s.changed = make(chan struct{})
}
