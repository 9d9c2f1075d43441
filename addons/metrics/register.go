// Package metrics serves the API metrics.k8s.io, for kubectl top and autoscalers. Each API server asks the agent of its
// own node, which asks the kubelets. Nothing is collected while nobody asks.
//
// metrics-server would take most of the memory that all the built-in services have, and polls without pause.
package metrics

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
)

const (
	// Address is where the agent of a control plane listens.
	Address = "127.0.0.1:10283"
	// ServerName is the name that the API server expects in the agent's certificate.
	ServerName = serviceName + ".kube-system.svc"

	serviceName  = "monok8s-metrics"
	groupVersion = "metrics.k8s.io/v1beta1"
)

var apiServiceRef = kube.Ref{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Name: "v1beta1.metrics.k8s.io"}

// An ExternalName needs neither kube-proxy nor the pod network, and never leads to a control plane that is down.
const manifests = `
apiVersion: v1
kind: Service
metadata: {name: ` + serviceName + `, namespace: kube-system}
spec: {type: ExternalName, externalName: 127.0.0.1}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: ` + serviceName + `, namespace: kube-system, port: 10283}
  caBundle: %s
`

type apiService struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Service struct{ Namespace, Name string }
	}
}

// Rival is the user's own server for the metrics API.
type Rival struct {
	// Service is empty if there is none.
	Service string
	// Registered is true if the APIService leads to it.
	Registered bool
}

// FindRival also knows metrics-server before that has registered.
func FindRival(ctx context.Context, client *kube.Client) (Rival, error) {
	registered, err := kube.Read[apiService](ctx, client, apiServiceRef)
	if err != nil {
		return Rival{}, err
	}
	if registered != nil && registered.Spec.Service.Name != serviceName {
		return Rival{registered.Spec.Service.Namespace + "/" + registered.Spec.Service.Name, true}, nil
	}
	own, err := client.Services("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=metrics-server"})
	if err != nil || len(own.Items) == 0 {
		return Rival{}, err
	}
	return Rival{Service: own.Items[0].Namespace + "/" + own.Items[0].Name}, nil
}

// Register makes the API server pass the metrics API to the agent, or stop that. It never changes a rival's APIService.
func Register(ctx context.Context, client *kube.Client, ca []byte, wanted bool) error {
	objects, err := kube.Parse(fmt.Appendf(nil, manifests, base64.StdEncoding.EncodeToString(ca)))
	if err != nil {
		return err
	}
	if wanted {
		return client.ApplyAll(ctx, objects)
	}
	registered, err := kube.Read[apiService](ctx, client, apiServiceRef)
	if err == nil && registered != nil && registered.Spec.Service.Name == serviceName {
		err = client.Delete(ctx, apiServiceRef, registered.Metadata.UID)
	}
	return cmp.Or(err, client.DeleteAll(ctx, objects[:1]))
}
