package kubeadm

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	kubeyaml "sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
)

var errNoKey = errors.New("has no key")

// configMapKey is one value in one of kubeadm's ConfigMaps.
type configMapKey struct{ namespace, name, key string }

var (
	// storedConfigKey has the cluster's configuration, which kubeadm reads for joins and upgrades.
	storedConfigKey = configMapKey{metav1.NamespaceSystem, "kubeadm-config", "ClusterConfiguration"}
	// clusterInfoKey has a kubeconfig with the cluster's CA, which anyone may read.
	clusterInfoKey = configMapKey{metav1.NamespacePublic, "cluster-info", "kubeconfig"}
	kubeProxyKey   = configMapKey{metav1.NamespaceSystem, "kube-proxy", "kubeconfig.conf"}
)

func (k configMapKey) read(ctx context.Context, client *kube.Client) ([]byte, error) {
	configMap, err := client.ConfigMaps(k.namespace).Get(ctx, k.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return []byte(configMap.Data[k.key]), nil
}

func (k configMapKey) edit(ctx context.Context, admin *kube.Client, change func([]byte) ([]byte, error)) error {
	configMap, err := admin.ConfigMaps(k.namespace).Get(ctx, k.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	old, found := configMap.Data[k.key]
	if !found {
		return fmt.Errorf("the ConfigMap %s %w %s", k.name, errNoKey, k.key)
	}
	text, err := change([]byte(old))
	if err != nil {
		return fmt.Errorf("the ConfigMap %s: %w", k.name, err)
	}
	configMap.Data[k.key] = string(text)
	_, err = admin.ConfigMaps(k.namespace).Update(ctx, configMap, metav1.UpdateOptions{})
	return err
}

// storedConfig is the part of the stored ClusterConfiguration that this package reads.
type storedConfig struct {
	state.Settings
	KubernetesVersion version.Version           `json:"kubernetesVersion"`
	ControllerManager struct{ ExtraArgs []arg } `json:"controllerManager"`
}

func readStoredConfig(ctx context.Context, client *kube.Client) (config storedConfig, err error) {
	text, err := storedConfigKey.read(ctx, client)
	if err != nil {
		return config, err
	}
	if err := kubeyaml.Unmarshal(text, &config); err != nil {
		return config, fmt.Errorf("the ConfigMap %s: %w", storedConfigKey.name, err)
	}
	return config, nil
}

// editStoredConfig edits the YAML tree, so that it keeps every setting that change doesn't touch.
func editStoredConfig(ctx context.Context, admin *kube.Client, change func(root *yaml.Node)) error {
	return storedConfigKey.edit(ctx, admin, func(text []byte) ([]byte, error) {
		var document yaml.Node
		if err := yaml.Unmarshal(text, &document); err != nil || len(document.Content) == 0 {
			return nil, errors.Join(errors.New("it has no "+storedConfigKey.key), err)
		}
		change(document.Content[0])
		return yaml.Marshal(&document)
	})
}

// setValue sets the string at a path of keys. It adds the last key if that is missing, but no other key.
func setValue(node *yaml.Node, value string, keys ...string) {
	if len(keys) == 0 {
		node.SetString(value)
		return
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == keys[0] {
			setValue(node.Content[i+1], value, keys[1:]...)
			return
		}
	}
	if len(keys) == 1 {
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: keys[0]}, new(yaml.Node))
		setValue(node, value, keys...)
	}
}

// editClusterKubeconfigs changes the kubeconfigs of joining nodes and of kube-proxy, and restarts kube-proxy.
func editClusterKubeconfigs(ctx context.Context, admin *kube.Client, change func([]byte) ([]byte, error)) error {
	if err := clusterInfoKey.edit(ctx, admin, change); err != nil {
		return err
	}
	if err := kubeProxyKey.edit(ctx, admin, change); apierrors.IsNotFound(err) || errors.Is(err, errNoKey) {
		return nil // The user has replaced kube-proxy.
	} else if err != nil {
		return err
	}
	// kube-proxy's rules stay in place while it restarts.
	proxies := metav1.ListOptions{LabelSelector: "k8s-app=kube-proxy"}
	return admin.Pods(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{}, proxies)
}

// ReadClusterInfo returns the endpoint and the CA that a cluster shows to anyone. Of several CAs it returns only the
// first, because that is the one that a hash pins.
func ReadClusterInfo(ctx context.Context, client *kube.Client) (endpoint string, ca []byte, err error) {
	text, err := clusterInfoKey.read(ctx, client)
	if err != nil {
		return "", nil, err
	}
	if kubeconfig, err := clientcmd.Load(text); err == nil {
		for _, cluster := range kubeconfig.Clusters {
			if first, _ := pem.Decode(cluster.CertificateAuthorityData); first != nil {
				return strings.TrimPrefix(cluster.Server, "https://"), pem.EncodeToMemory(first), nil
			}
		}
	}
	return "", nil, errors.New("its ConfigMap " + clusterInfoKey.name + " has no CA")
}
