package kubeadmtest

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/state"
)

// configMap is one of kubeadm's ConfigMaps, with the one key that the fake writes.
type configMap struct{ namespace, name, key string }

var (
	storedConfig = configMap{metav1.NamespaceSystem, "kubeadm-config", "ClusterConfiguration"}
	clusterInfo  = configMap{metav1.NamespacePublic, "cluster-info", "kubeconfig"}
	kubeProxy    = configMap{metav1.NamespaceSystem, "kube-proxy", "kubeconfig.conf"}
	coreDNS      = configMap{metav1.NamespaceSystem, "coredns", "Corefile"}
)

// sharedFiles are the files in the pki folder that all control planes have in common.
var sharedFiles = []string{
	"ca.crt", "ca.key", "etcd/ca.crt", "etcd/ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.key", "sa.pub",
}

func (k *invocation) api() *kube.Client { return k.node.cluster.client }

func (k *invocation) putConfigMap(at configMap, value string) {
	k.node.cluster.API.Put(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: at.namespace, Name: at.name}, Data: map[string]string{at.key: value},
	})
}

func (k *invocation) putSecret(name string, data map[string][]byte) {
	k.node.cluster.API.Put(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}, Data: data,
	})
}

// loadStoredConfig adds the cluster's configuration to the input, and returns all of its fields.
func (k *invocation) loadStoredConfig(ctx context.Context) (fields map[string]any, err error) {
	stored, err := k.api().ConfigMaps(storedConfig.namespace).Get(ctx, storedConfig.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	text := []byte(stored.Data[storedConfig.key])
	err = errors.Join(yaml.Unmarshal(text, &k.clusterConfig), yaml.Unmarshal(text, &fields))
	return fields, err
}

func (k *invocation) markControlPlane(ctx context.Context) error {
	nodes := k.api().Nodes()
	node, err := nodes.Get(ctx, k.NodeRegistration.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	metav1.SetMetaDataLabel(&node.ObjectMeta, kube.LabelControlPlane, "")
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "")
	if k.NodeRegistration.Taints == nil {
		node.Spec.Taints = []corev1.Taint{{Key: kube.LabelControlPlane, Effect: corev1.TaintEffectNoSchedule}}
	}
	_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
	return err
}

// publicKubeconfig has the cluster's endpoint and CA, and no credential.
func (k *invocation) publicKubeconfig() string {
	trust := rest.TLSClientConfig{CAData: k.node.read(state.CACert)}
	return string(kubeconfigText(&rest.Config{Host: k.endpoint(), TLSClientConfig: trust}))
}

func (k *invocation) putTokens() {
	for _, token := range k.BootstrapTokens {
		id, secret, _ := strings.Cut(token.Token, ".")
		data := map[string][]byte{"token-id": []byte(id), "token-secret": []byte(secret)}
		if token.TTL != "0s" {
			data["expiration"] = []byte(time.Now().Add(24 * time.Hour).Format(time.RFC3339))
		}
		k.putSecret("bootstrap-token-"+id, data)
	}
	k.putConfigMap(clusterInfo, k.publicKubeconfig())
}

func (k *invocation) putAddons(withProxy bool) {
	k.putConfigMap(coreDNS, ".:53 {}")
	if withProxy {
		k.putConfigMap(kubeProxy, k.publicKubeconfig())
	}
}

// uploadCertificates doesn't encrypt the files. It stores the key beside them, for downloadCertificates to compare.
func (k *invocation) uploadCertificates() {
	data := map[string][]byte{"key": []byte(k.CertificateKey)}
	for _, name := range sharedFiles {
		data[name] = k.node.read(pkiFile(name))
	}
	k.putSecret(kubeadm.UploadedKeys, data)
}

func (k *invocation) downloadCertificates(ctx context.Context) error {
	uploaded, err := k.api().Secrets(metav1.NamespaceSystem).Get(ctx, kubeadm.UploadedKeys, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if string(uploaded.Data["key"]) != k.CertificateKey {
		return errors.New("cipher: message authentication failed")
	}
	for _, name := range sharedFiles {
		err = errors.Join(err, k.node.write(pkiFile(name), uploaded.Data[name]))
	}
	return err
}
