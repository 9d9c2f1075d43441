package kubeadm

import (
	"context"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
)

// kubeadm stores the cluster's configuration under this key of this ConfigMap.
const storedName, storedKey = "kubeadm-config", "ClusterConfiguration"

// Settings are the part of that which a node that joins must share.
type Settings struct {
	ClusterName          string `json:"clusterName"`
	ControlPlaneEndpoint string `json:"controlPlaneEndpoint,omitempty"`
	Networking           struct {
		DNSDomain     string `json:"dnsDomain"`
		PodSubnet     string `json:"podSubnet"`
		ServiceSubnet string `json:"serviceSubnet"`
	} `json:"networking"`
	APIServer struct {
		CertSANs []string `json:"certSANs,omitempty"`
	} `json:"apiServer,omitzero"`
}

type stored struct {
	Settings
	KubernetesVersion version.Version           `json:"kubernetesVersion"`
	ControllerManager struct{ ExtraArgs []arg } `json:"controllerManager"`
}

func readStored(ctx context.Context, client *kube.Client) (s stored, err error) {
	configMap, err := client.ConfigMaps(metav1.NamespaceSystem).Get(ctx, storedName, metav1.GetOptions{})
	if err != nil {
		return s, err
	}
	if err := kubeyaml.Unmarshal([]byte(configMap.Data[storedKey]), &s); err != nil {
		return s, fmt.Errorf("the ConfigMap %s: %w", storedName, err)
	}
	return s, nil
}

// editStored keeps all that it isn't asked to change.
func editStored(ctx context.Context, admin *kube.Client, change func(root *yaml.Node)) error {
	return editConfigMap(ctx, admin, metav1.NamespaceSystem, storedName, storedKey, func(text []byte) ([]byte, error) {
		var document yaml.Node
		if err := yaml.Unmarshal(text, &document); err != nil || len(document.Content) == 0 {
			return nil, errors.Join(errors.New("it has no "+storedKey), err)
		}
		change(document.Content[0])
		return yaml.Marshal(&document)
	})
}

func editConfigMap(ctx context.Context, admin *kube.Client, namespace, name, key string, change func([]byte) ([]byte, error)) error {
	configMap, err := admin.ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	text, err := change([]byte(configMap.Data[key]))
	if err != nil {
		return fmt.Errorf("the ConfigMap %s: %w", name, err)
	}
	configMap.Data[key] = string(text)
	_, err = admin.ConfigMaps(namespace).Update(ctx, configMap, metav1.UpdateOptions{})
	return err
}

// setValue adds the last key if it is missing, and no other.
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
