package kubeadm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/keys"
)

// clusterInfo is the ConfigMap of kube-public in which anyone may read the cluster's CA.
const clusterInfo = "cluster-info"

// discoveryFile is a kubeconfig with which kubeadm reaches the cluster that the node joins.
func (c Cluster) discoveryFile() string { return c.path(c.runDir() + "/discovery.conf") }

// Discover finds the cluster at the endpoint, proves that it is the right one,
// and that it takes this node. kubeadm would do that too, but gives one and the
// same timeout for every fault. A fault of the config is retry.Permanent.
func (c Cluster) Discover(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.Patience(20*time.Second))
	defer cancel()
	r, err := journalAt(c.Root).Load()
	if err != nil {
		return err
	}
	if err := c.checkBlank(r); err != nil {
		return err
	}
	config, err := c.joinCredential(ctx)
	if err != nil {
		return err
	}
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	cluster, err := readStored(ctx, client)
	if err == nil && c.Spec.ClusterKeys != "" {
		// It is the last that a joining node needs of a cluster that is being formed. A token's holder has read it.
		_, err = client.ConfigMaps(metav1.NamespacePublic).Get(ctx, clusterInfo, metav1.GetOptions{})
	}
	if err != nil {
		return c.explain(err)
	}
	if err := c.mayJoin(cluster); err != nil {
		return retry.Permanent(err)
	}
	if err := c.checkUploadedKeys(ctx, client, r); err != nil {
		return err
	}
	text, err := clientcmd.Write(Kubeconfig(cluster.ClusterName, config))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(c.discoveryFile(), text, 0o600); err != nil || r.Identity != nil {
		return err
	}
	return c.updateJournal(func(r *record) {
		r.Identity, r.Joins = identityOf(c.Spec), true
		r.Identity.Joined = &cluster.Settings
	})
}

// Kubeconfig returns one with config's server, CA and credential.
func Kubeconfig(cluster string, config *rest.Config) clientcmdapi.Config {
	user := cluster + "-admin"
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{cluster: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{cluster: {Cluster: cluster, AuthInfo: user}},
		CurrentContext: cluster,
	}
}

// joinCredential sends no token to a server before that has shown the pinned CA.
func (c Cluster) joinCredential(ctx context.Context) (config *rest.Config, err error) {
	config = &rest.Config{Host: "https://" + WithPort(c.Spec.APIServerEndpoint)}
	if c.Spec.ClusterKeys != "" {
		set, err := keys.Parse(c.Spec.ClusterKeys)
		if err == nil {
			config.CAData = set.CA()
			// With a life as long as the CA's, no wrong clock can spoil it. It is only ever in memory.
			config.CertData, config.KeyData, err = set.Sign(keys.Admin, 100*keys.Year)
		}
		return config, err
	}
	stranger, err := kube.New(&rest.Config{Host: config.Host, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		return nil, err
	}
	if _, config.CAData, err = ReadClusterInfo(ctx, stranger); err != nil {
		return nil, c.explain(err)
	}
	hash, err := keys.Hash(config.CAData)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(hash, c.Spec.DiscoveryTokenCACertHash) {
		return nil, retry.Permanent(fmt.Errorf("spec.discoveryTokenCACertHash: the cluster at %s has another CA, %s; correct the hash or the endpoint", c.Spec.APIServerEndpoint, hash))
	}
	config.BearerToken = c.Spec.BootstrapToken
	return config, nil
}

// ReadClusterInfo returns what a cluster tells anyone of itself. Of several CAs it returns
// only the first, since that is the one that a hash pins.
func ReadClusterInfo(ctx context.Context, client *kube.Client) (endpoint string, ca []byte, err error) {
	info, err := client.ConfigMaps(metav1.NamespacePublic).Get(ctx, clusterInfo, metav1.GetOptions{})
	if err != nil {
		return "", nil, err
	}
	kubeconfig, err := clientcmd.Load([]byte(info.Data["kubeconfig"]))
	if err == nil {
		for _, cluster := range kubeconfig.Clusters {
			if first, _ := pem.Decode(cluster.CertificateAuthorityData); first != nil {
				return strings.TrimPrefix(cluster.Server, "https://"), pem.EncodeToMemory(first), nil
			}
		}
	}
	return "", nil, errors.New("its ConfigMap " + clusterInfo + " has no CA")
}

func (c Cluster) explain(err error) error {
	endpoint := c.Spec.APIServerEndpoint
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, stranger := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case stranger && c.Spec.ClusterKeys != "":
		return retry.Permanent(fmt.Errorf("spec.clusterKeys: the cluster at %s has another CA; correct the keys or the endpoint", endpoint))
	case distrusted:
		return retry.Permanent(fmt.Errorf("the certificate of the cluster at %s is not good here; check the endpoint and this node's clock: %w", endpoint, err))
	case apierrors.IsUnauthorized(err) && c.Spec.ClusterKeys == "":
		return retry.Permanent(fmt.Errorf("spec.bootstrapToken: it has expired, or the cluster at %s never had it; `ctl join-config` makes a new one", endpoint))
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return fmt.Errorf("waiting for the cluster at %s, which is still being formed", endpoint)
	}
	return fmt.Errorf("waiting for the cluster at %s: %w", endpoint, err)
}

// mayJoin goes by Kubernetes' skew policy. A control plane must also have the very images that the cluster names.
func (c Cluster) mayJoin(cluster stored) error {
	own, theirs := c.Release.Version, cluster.KubernetesVersion
	switch {
	case strings.Contains(cluster.Networking.PodSubnet, ",") && c.Spec.Network.ManagementIPv6CIDR == "":
		return errors.New("spec.network.managementIPv6CIDR: the cluster is dual-stack, so the node needs an IPv6 address")
	case c.IsWorker() && own.Minor <= theirs.Minor && theirs.Minor-own.Minor <= 3:
		return nil
	case own != theirs:
		return fmt.Errorf("the cluster runs Kubernetes %s, and this node's release has %s; install a release of %[1]s", theirs, own)
	case slices.Contains(cluster.ControllerManager.ExtraArgs, arg{"leader-elect", "false"}):
		return errors.New("the cluster was formed with slowHardware for one control plane, and elects no leaders; join as a worker")
	}
	return nil
}

// checkUploadedKeys is for a control plane that has yet to get the cluster's keys from the cluster.
func (c Cluster) checkUploadedKeys(ctx context.Context, client *kube.Client, r record) error {
	if c.IsWorker() || c.Spec.ClusterKeys != "" || slices.Contains(r.Done, "certs") {
		return nil
	}
	_, err := client.Secrets(metav1.NamespaceSystem).Get(ctx, UploadedKeys, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return errors.New("spec.controlPlaneCertKey: the cluster has no keys on offer, or they have expired; `ctl join-config --role control-plane` offers them anew")
	}
	return err
}
