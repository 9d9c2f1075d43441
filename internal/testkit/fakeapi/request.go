package fakeapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type kind struct {
	apiVersion, name, resource string
	namespaced                 bool
}

var kinds = []kind{
	{"v1", "Node", "nodes", false},
	{"v1", "Namespace", "namespaces", false},
	{"v1", "Pod", "pods", true},
	{"v1", "ConfigMap", "configmaps", true},
	{"v1", "Secret", "secrets", true},
	{"v1", "Event", "events", true},
	{"v1", "Service", "services", true},
	{"v1", "PersistentVolume", "persistentvolumes", false},
	{"v1", "PersistentVolumeClaim", "persistentvolumeclaims", true},
	{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true},
	{"storage.k8s.io/v1", "StorageClass", "storageclasses", false},
	{"discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true},
	{"networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", true},
	{"apiregistration.k8s.io/v1", "APIService", "apiservices", false},
	{"v1", "ServiceAccount", "serviceaccounts", true},
	{"certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests", false},
	{"coordination.k8s.io/v1", "Lease", "leases", true},
	{"monok8s.io/v1alpha1", "MonoKSConfig", "monoksconfigs", true},
	{"monok8s.io/v1alpha1", "OSUpgrade", "osupgrades", true},
	{"monok8s.io/v1alpha1", "OSUpgradeProgress", "osupgradeprogresses", true},
	{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false},
	{"rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false},
	{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", false},
	{"rbac.authorization.k8s.io/v1", "Role", "roles", true},
	{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true},
	{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", false},
	{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", false},
}

func kindOf(object runtime.Object) kind {
	name := reflect.TypeOf(object).Elem().Name()
	for _, k := range kinds {
		if k.name == name {
			return k
		}
	}
	panic("fakeapi doesn't serve " + name)
}

func (k kind) prefix() string {
	if k.apiVersion == "v1" {
		return "/api/v1"
	}
	return path.Join("/apis", k.apiVersion)
}

// discover returns the kinds that are served under a path such as /api/v1, or nil.
func discover(prefix string) *metav1.APIResourceList {
	var served []metav1.APIResource
	for _, k := range kinds {
		if k.prefix() == prefix {
			served = append(served, metav1.APIResource{Name: k.resource, Kind: k.name, Namespaced: k.namespaced})
		}
	}
	if served == nil {
		return nil
	}
	return &metav1.APIResourceList{APIResources: served}
}

// address names an object. Without a name it names a collection.
type address struct {
	kind            kind
	namespace, name string
}

func (a address) resource() schema.GroupResource {
	return schema.GroupResource{Resource: a.kind.resource}
}

func (a address) notFound() error { return apierrors.NewNotFound(a.resource(), a.name) }

type request struct {
	address
	subresource, contentType string
	labels                   labels.Selector
	fields                   fields.Selector
	body                     []byte
}

func parse(r *http.Request) (parsed request, err error) {
	parsed.contentType = r.Header.Get("Content-Type")
	if r.Body != nil {
		parsed.body, err = io.ReadAll(r.Body)
	}
	var labelsErr, fieldsErr error
	parsed.labels, labelsErr = labels.Parse(r.URL.Query().Get("labelSelector"))
	parsed.fields, fieldsErr = fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	if err := errors.Join(err, labelsErr, fieldsErr); err != nil {
		return parsed, apierrors.NewBadRequest(err.Error())
	}
	for _, k := range kinds {
		rest, found := strings.CutPrefix(r.URL.Path, k.prefix()+"/")
		parts, namespace := strings.Split(rest, "/"), ""
		if len(parts) > 2 && parts[0] == "namespaces" {
			namespace, parts = parts[1], parts[2:]
		}
		if found && parts[0] == k.resource {
			parts = append(parts, "", "")
			parsed.address, parsed.subresource = address{k, namespace, parts[1]}, parts[2]
			return parsed, nil
		}
	}
	return parsed, apierrors.NewNotFound(schema.GroupResource{}, r.URL.Path)
}

// selects reports whether an object belongs to the collection that the request asks for.
func (r request) selects(at address, object *unstructured.Unstructured) bool {
	values := fields.Set{}
	for _, wanted := range r.fields.Requirements() {
		if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(wanted.Field, ".")...); found {
			values[wanted.Field] = fmt.Sprint(value)
		}
	}
	return at.kind == r.kind && (r.namespace == "" || r.namespace == at.namespace) &&
		r.labels.Matches(labels.Set(object.GetLabels())) && r.fields.Matches(values)
}
