package metrics

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"monok8s.io/monok8s/internal/kube"
)

// Server answers the API server's proxy, which has checked the user's rights already.
type Server struct {
	Client   *kube.Client
	Nodes    func() []*corev1.Node
	Kubelets *Kubelets
	// SharedKernel is true if containers have no cgroups of their own. The kubelet then gives each the node's figures.
	SharedKernel bool
	// Report gets the result of each attempt to read the kubelets.
	Report func(error)
}

// object is a NodeMetrics or a PodMetrics.
type object struct {
	metav1.TypeMeta
	Metadata   metav1.ObjectMeta   `json:"metadata"`
	Timestamp  metav1.Time         `json:"timestamp"`
	Window     metav1.Duration     `json:"window"`
	Usage      corev1.ResourceList `json:"usage,omitempty"`
	Containers []container         `json:"containers,omitempty"`
}

type container struct {
	Name  string              `json:"name"`
	Usage corev1.ResourceList `json:"usage"`
}

type list struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []object        `json:"items"`
}

func typeOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: groupVersion, Kind: kind}
}

func newObject(kind string, of metav1.Object, at metav1.Time) object {
	return object{
		TypeMeta: typeOf(kind), Timestamp: at, Window: metav1.Duration{Duration: freshFor},
		Metadata: metav1.ObjectMeta{
			Namespace: of.GetNamespace(), Name: of.GetName(), Labels: of.GetLabels(), CreationTimestamp: metav1.Now(),
		},
	}
}

// query is what a request asks for.
type query struct {
	namespace string
	labels    labels.Selector
	fields    fields.Selector
}

func (q query) matches(o metav1.Object) bool {
	return q.labels.Matches(labels.Set(o.GetLabels())) &&
		q.fields.Matches(fields.Set{"metadata.name": o.GetName(), "metadata.namespace": o.GetNamespace()})
}

// Handler returns the routes.
func (s Server) Handler() http.Handler {
	const base = "GET /apis/" + groupVersion
	routes := http.NewServeMux()
	routes.HandleFunc(base, func(w http.ResponseWriter, _ *http.Request) {
		verbs := []string{"get", "list"}
		reply(w, http.StatusOK, metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: groupVersion,
			APIResources: []metav1.APIResource{
				{Name: "nodes", Kind: "NodeMetrics", Verbs: verbs},
				{Name: "pods", Kind: "PodMetrics", Verbs: verbs, Namespaced: true},
			},
		})
	})
	// Without these two, the API server would log an error each time that it asks.
	for route, empty := range map[string]string{
		"GET /openapi/v2": `{"swagger": "2.0", "info": {"title": "metrics", "version": "v1beta1"}, "paths": {}}`,
		"GET /openapi/v3": `{"paths": {}}`,
	} {
		routes.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) {
			reply(w, http.StatusOK, json.RawMessage(empty))
		})
	}
	for _, route := range []string{"/nodes", "/nodes/{name}"} {
		routes.Handle(base+route, handler("NodeMetrics", s.nodes))
	}
	for _, route := range []string{"/pods", "/namespaces/{namespace}/pods", "/namespaces/{namespace}/pods/{name}"} {
		routes.Handle(base+route, handler("PodMetrics", s.pods))
	}
	return routes
}

func handler(kind string, find func(context.Context, query) ([]object, error)) http.HandlerFunc {
	resource := schema.GroupResource{Group: "metrics.k8s.io", Resource: strings.ToLower(kind)}
	return func(w http.ResponseWriter, r *http.Request) {
		refuse := func(err *apierrors.StatusError) {
			status := err.Status()
			status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
			reply(w, int(status.Code), status)
		}
		q, name, asked := query{namespace: r.PathValue("namespace")}, r.PathValue("name"), r.URL.Query()
		var labelsErr, fieldsErr error
		q.labels, labelsErr = labels.Parse(asked.Get("labelSelector"))
		if q.fields, fieldsErr = fields.ParseSelector(asked.Get("fieldSelector")); name != "" {
			q.fields = fields.OneTermEqualSelector("metadata.name", name)
		}
		if err := errors.Join(labelsErr, fieldsErr); err != nil {
			refuse(apierrors.NewBadRequest(err.Error()))
			return
		}
		if watch, _ := strconv.ParseBool(asked.Get("watch")); watch { // Anything else means no.
			refuse(apierrors.NewMethodNotSupported(resource, "watch"))
			return
		}
		switch found, err := find(r.Context(), q); {
		case err != nil && len(found) == 0:
			refuse(apierrors.NewServiceUnavailable(err.Error()))
		case name == "":
			reply(w, http.StatusOK, list{TypeMeta: typeOf(kind + "List"), Items: append([]object{}, found...)})
		case len(found) == 0:
			refuse(apierrors.NewNotFound(resource, name))
		default:
			reply(w, http.StatusOK, found[0])
		}
	}
}

func reply[Body any](w http.ResponseWriter, code int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The client has gone.
}

func (s Server) read(ctx context.Context, wanted func(*corev1.Node) bool) ([]*corev1.Node, map[string]*summary, error) {
	nodes := slices.DeleteFunc(s.Nodes(), func(node *corev1.Node) bool { return !wanted(node) })
	slices.SortFunc(nodes, kube.ByName)
	summaries, err := s.Kubelets.read(ctx, nodes)
	s.Report(err)
	return nodes, summaries, err
}

func (s Server) nodes(ctx context.Context, q query) (found []object, err error) {
	nodes, summaries, err := s.read(ctx, func(node *corev1.Node) bool { return q.matches(node) })
	for _, node := range nodes {
		if figures := summaries[node.Name]; figures != nil && figures.Node.usage() != nil {
			found = append(found, newObject("NodeMetrics", node, figures.Node.CPU.Time))
			found[len(found)-1].Usage = figures.Node.usage()
		}
	}
	return found, err
}

func (s Server) pods(ctx context.Context, q query) (found []object, err error) {
	if s.SharedKernel {
		return nil, errors.New("pods have no figures of their own on a node with sharedKernel, as in a sandbox")
	}
	pods, err := s.Client.Pods(q.namespace).List(ctx, metav1.ListOptions{
		LabelSelector: q.labels.String(), FieldSelector: q.fields.String(), ResourceVersion: "0",
	})
	if err != nil {
		return nil, err
	}
	// A kubelet is believed only about the pods of its own node.
	type place struct{ node, namespace, name string }
	wanted, hosts := map[place]*corev1.Pod{}, map[string]bool{}
	for i, pod := range pods.Items {
		wanted[place{pod.Spec.NodeName, pod.Namespace, pod.Name}], hosts[pod.Spec.NodeName] = &pods.Items[i], true
	}
	_, summaries, err := s.read(ctx, func(node *corev1.Node) bool { return hosts[node.Name] })
	for node, figures := range summaries {
		for _, reported := range figures.Pods {
			pod := wanted[place{node, reported.PodRef.Namespace, reported.PodRef.Name}]
			// A sum that lacks a container would make an autoscaler remove pods.
			lacksOne := slices.ContainsFunc(reported.Containers, func(c sample) bool { return c.usage() == nil })
			if pod == nil || !isSamePod(pod, reported.PodRef.UID) || lacksOne || len(reported.Containers) == 0 {
				continue
			}
			one := newObject("PodMetrics", pod, reported.Containers[0].CPU.Time)
			for _, c := range reported.Containers {
				one.Containers = append(one.Containers, container{c.Name, c.usage()})
			}
			found = append(found, one)
		}
	}
	slices.SortFunc(found, func(a, b object) int { return kube.ByName(&a.Metadata, &b.Metadata) })
	return found, err
}

// isSamePod tells a pod from an earlier one of its name. The kubelet knows a static pod by a hash.
func isSamePod(pod *corev1.Pod, uid string) bool {
	return string(pod.UID) == uid || pod.Annotations[corev1.MirrorPodAnnotationKey] == uid
}
