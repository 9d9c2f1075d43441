// Package kube is a small typed client for the few kinds that monok8s uses.
// client-go's clientset would link every API group into ctl.
package kube

import (
	"context"
	"fmt"
	"net/http"

	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/api/v1alpha1"
)

// FieldManager names monok8s in server-side applies.
const FieldManager = "monok8s"

// Client talks to one API server as one user. It sets no deadline of its own,
// because that would end watches early. Each call's context must carry one.
type Client struct {
	core, own, coordination, certificates, networking, discovery rest.Interface
	parameters                                                   runtime.ParameterCodec
}

// FromKubeconfig returns a client for the file's current context.
func FromKubeconfig(path string) (*Client, error) {
	config, err := ReadKubeconfig(path)
	if err != nil {
		return nil, err
	}
	return New(config)
}

// ReadKubeconfig returns the file's current context.
func ReadKubeconfig(path string) (*rest.Config, error) {
	// The deferred loaders would fall back to other files, or to a pod's account.
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// New returns a client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, coordinationv1.AddToScheme, certificatesv1.AddToScheme,
		networkingv1.AddToScheme, discoveryv1.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	if config.UserAgent == "" {
		config.UserAgent = FieldManager
	}
	if config.QPS == 0 {
		config.QPS, config.Burst = 50, 100
	}
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{parameters: runtime.NewParameterCodec(scheme)}
	for group, client := range map[schema.GroupVersion]*rest.Interface{
		corev1.SchemeGroupVersion: &c.core, v1alpha1.GroupVersion: &c.own,
		coordinationv1.SchemeGroupVersion: &c.coordination, certificatesv1.SchemeGroupVersion: &c.certificates,
		networkingv1.SchemeGroupVersion: &c.networking, discoveryv1.SchemeGroupVersion: &c.discovery,
	} {
		if *client, err = forGroup(*config, transport, group); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func forGroup(config rest.Config, transport *http.Client, group schema.GroupVersion) (rest.Interface, error) {
	config.GroupVersion, config.APIPath = &group, apiPath(group)
	return rest.RESTClientForConfigAndClient(&config, transport)
}

func apiPath(group schema.GroupVersion) string {
	if group.Group == "" {
		return "/api"
	}
	return "/apis"
}

// Get returns the body at a path such as /readyz, which may have a query.
func (c *Client) Get(ctx context.Context, path string) ([]byte, error) {
	result := c.core.Get().RequestURI(path).Do(ctx)
	body, _ := result.Raw() // Error returns the same failure, with the server's message.
	return body, result.Error()
}

func empty[T any]() *T { return new(T) }

// Nodes returns the client for Nodes.
func (c *Client) Nodes() *gentype.ClientWithList[*corev1.Node, *corev1.NodeList] {
	return gentype.NewClientWithList("nodes", c.core, c.parameters, "", empty[corev1.Node], empty[corev1.NodeList])
}

// Namespaces returns the client for Namespaces.
func (c *Client) Namespaces() *gentype.ClientWithList[*corev1.Namespace, *corev1.NamespaceList] {
	return gentype.NewClientWithList("namespaces", c.core, c.parameters, "",
		empty[corev1.Namespace], empty[corev1.NamespaceList])
}

// Pods returns the client for a namespace's Pods. Here and below, "" lists and
// watches all namespaces.
func (c *Client) Pods(namespace string) *gentype.ClientWithList[*corev1.Pod, *corev1.PodList] {
	return gentype.NewClientWithList("pods", c.core, c.parameters, namespace, empty[corev1.Pod], empty[corev1.PodList])
}

// ConfigMaps returns the client for a namespace's ConfigMaps.
func (c *Client) ConfigMaps(namespace string) *gentype.ClientWithList[*corev1.ConfigMap, *corev1.ConfigMapList] {
	return gentype.NewClientWithList("configmaps", c.core, c.parameters, namespace,
		empty[corev1.ConfigMap], empty[corev1.ConfigMapList])
}

// Secrets returns the client for a namespace's Secrets.
func (c *Client) Secrets(namespace string) *gentype.ClientWithList[*corev1.Secret, *corev1.SecretList] {
	return gentype.NewClientWithList("secrets", c.core, c.parameters, namespace,
		empty[corev1.Secret], empty[corev1.SecretList])
}

// Leases returns the client for a namespace's Leases.
func (c *Client) Leases(namespace string) *gentype.Client[*coordinationv1.Lease] {
	return gentype.NewClient("leases", c.coordination, c.parameters, namespace, empty[coordinationv1.Lease])
}

// Events returns the client for a namespace's Events.
func (c *Client) Events(namespace string) *gentype.ClientWithList[*corev1.Event, *corev1.EventList] {
	return gentype.NewClientWithList("events", c.core, c.parameters, namespace,
		empty[corev1.Event], empty[corev1.EventList])
}

// Upgrades returns the client for a namespace's OSUpgrades.
func (c *Client) Upgrades(namespace string) *gentype.ClientWithList[*v1alpha1.OSUpgrade, *v1alpha1.OSUpgradeList] {
	return gentype.NewClientWithList("osupgrades", c.own, c.parameters, namespace,
		empty[v1alpha1.OSUpgrade], empty[v1alpha1.OSUpgradeList])
}

// Progresses returns the client for a namespace's OSUpgradeProgresses.
func (c *Client) Progresses(
	namespace string,
) *gentype.ClientWithList[*v1alpha1.OSUpgradeProgress, *v1alpha1.OSUpgradeProgressList] {
	return gentype.NewClientWithList("osupgradeprogresses", c.own, c.parameters, namespace,
		empty[v1alpha1.OSUpgradeProgress], empty[v1alpha1.OSUpgradeProgressList])
}

// Configs returns the client for a namespace's MonoKSConfigs.
func (c *Client) Configs(namespace string) *gentype.ClientWithList[*v1alpha1.MonoKSConfig, *v1alpha1.MonoKSConfigList] {
	return gentype.NewClientWithList("monoksconfigs", c.own, c.parameters, namespace,
		empty[v1alpha1.MonoKSConfig], empty[v1alpha1.MonoKSConfigList])
}
