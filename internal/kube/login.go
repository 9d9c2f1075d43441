package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/outbound"
)

// Login returns the login in a Secret. Without a name, it returns none.
func (c *Client) Login(ctx context.Context, namespace, name string) (login outbound.Login, err error) {
	if name == "" {
		return login, nil
	}
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	secret, err := c.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		login, err = outbound.LoginIn(secret.Data)
	}
	if err != nil {
		return login, fmt.Errorf("credentialsSecretRef: Secret %s/%s: %w", namespace, name, err)
	}
	return login, nil
}
