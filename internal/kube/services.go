package kube

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/gentype"
)

// Services returns the client for a namespace's Services.
func (c *Client) Services(namespace string) *gentype.ClientWithList[*corev1.Service, *corev1.ServiceList] {
	return gentype.NewClientWithList("services", c.core, c.parameters, namespace,
		empty[corev1.Service], empty[corev1.ServiceList])
}

// EndpointSlices returns the client for those of all namespaces.
func (c *Client) EndpointSlices() *gentype.ClientWithList[*discoveryv1.EndpointSlice, *discoveryv1.EndpointSliceList] {
	return gentype.NewClientWithList("endpointslices", c.discovery, c.parameters, "",
		empty[discoveryv1.EndpointSlice], empty[discoveryv1.EndpointSliceList])
}

// NetworkPolicies returns the client for those of a namespace.
func (c *Client) NetworkPolicies(
	namespace string,
) *gentype.ClientWithList[*networkingv1.NetworkPolicy, *networkingv1.NetworkPolicyList] {
	return gentype.NewClientWithList("networkpolicies", c.networking, c.parameters, namespace,
		empty[networkingv1.NetworkPolicy], empty[networkingv1.NetworkPolicyList])
}
