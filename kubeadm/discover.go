package kubeadm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

// discoverTimeout bounds one attempt to read from the cluster that the node joins.
const discoverTimeout = 20 * time.Second

// Discover checks that the cluster at the endpoint is the right one, and that it accepts this node. kubeadm would
// check that too, but it reports every failure as the same timeout. An error in the config is retry.Permanent.
func (j Join) Discover(ctx context.Context) error {
	c := j.cluster
	ctx, cancel := context.WithTimeout(ctx, c.Timeout(discoverTimeout))
	defer cancel()
	record, err := c.journal().Load()
	if err != nil {
		return err
	}
	if err := checkNoUnknownCluster(c.Root, record); err != nil {
		return err
	}
	credential, err := j.credential(ctx)
	if err != nil {
		return err
	}
	stored, err := j.checkCluster(ctx, credential, record)
	if err != nil {
		return err
	}
	text, err := clientcmd.Write(pki.Kubeconfig(stored.ClusterName, credential))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(c.runner().discoveryFile(), text, 0o600); err != nil || record.Identity != nil {
		return err
	}
	return c.journal().Update(func(r *state.Record) {
		r.Identity, r.Joins = state.IdentityOf(c.Spec), true
		r.Identity.Joined = &stored.Settings
	})
}

// credential returns how the node proves itself to the cluster: with a certificate if the config has the cluster's
// keys, and with the token otherwise.
func (j Join) credential(ctx context.Context) (config *rest.Config, err error) {
	spec := j.cluster.Spec
	config = &rest.Config{Host: "https://" + state.WithPort(spec.APIServerEndpoint)}
	if spec.ClusterKeys == "" {
		// The token goes only to a server that has shown the pinned CA.
		config.CAData, err = j.pinnedCA(ctx, config.Host)
		config.BearerToken = spec.BootstrapToken
		return config, err
	}
	set, err := keys.Parse(spec.ClusterKeys)
	if err != nil {
		return nil, fmt.Errorf("spec.clusterKeys: %w", err)
	}
	config.CAData = set.CA()
	config.CertData, config.KeyData, err = set.Sign(keys.Agent, pki.InMemoryLifetime)
	return config, err
}

// pinnedCA fetches the cluster's CA without a credential, and checks it against the config's hash.
func (j Join) pinnedCA(ctx context.Context, host string) ([]byte, error) {
	spec := j.cluster.Spec
	unverified := &rest.Config{Host: host, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	anonymous, err := j.cluster.Tools.Connect(unverified)
	if err != nil {
		return nil, err
	}
	_, ca, err := ReadClusterInfo(ctx, anonymous)
	if err != nil {
		return nil, j.explain(err)
	}
	hash, err := keys.Hash(ca)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(hash, spec.DiscoveryTokenCACertHash) {
		return nil, retry.Permanent(fmt.Errorf("spec.discoveryTokenCACertHash: the cluster at %s has another CA, %s; "+
			"correct the hash or the endpoint", spec.APIServerEndpoint, hash))
	}
	return ca, nil
}

// checkCluster returns the cluster's configuration, if the cluster is ready for this node.
func (j Join) checkCluster(ctx context.Context, credential *rest.Config, record state.Record) (storedConfig, error) {
	c := j.cluster
	client, err := c.Tools.Connect(credential)
	if err != nil {
		return storedConfig{}, err
	}
	stored, err := readStoredConfig(ctx, client)
	if err == nil && c.Spec.ClusterKeys != "" {
		// Of all that a join needs, a new cluster gets this last. A node with a token has read it already.
		_, err = clusterInfoKey.read(ctx, client)
	}
	if err != nil {
		return stored, j.explain(err)
	}
	if err := j.checkCompatible(stored); err != nil {
		return stored, retry.Permanent(err)
	}
	if !c.IsWorker() && c.Spec.ClusterKeys == "" && !record.IsDone(state.PhaseCerts) {
		return stored, checkUploadedKeys(ctx, client)
	}
	return stored, nil
}

// explain turns an API error into one that names the field to correct, or says that the node is waiting.
func (j Join) explain(err error) error {
	endpoint, hasKeys := j.cluster.Spec.APIServerEndpoint, j.cluster.Spec.ClusterKeys != ""
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, otherCA := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case otherCA && hasKeys:
		return retry.Permanent(fmt.Errorf("spec.clusterKeys: the cluster at %s has another CA; "+
			"correct the keys or the endpoint", endpoint))
	case badCertificate:
		return retry.Permanent(fmt.Errorf("the certificate of the cluster at %s is not good here; "+
			"check the endpoint and this node's clock: %w", endpoint, err))
	case apierrors.IsUnauthorized(err) && !hasKeys:
		return retry.Permanent(fmt.Errorf("spec.bootstrapToken: it has expired, or the cluster at %s never had it; "+
			"`ctl join-config` makes a new one", endpoint))
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return fmt.Errorf("waiting for the cluster at %s, which is still being formed", endpoint)
	}
	return fmt.Errorf("waiting for the cluster at %s: %w", endpoint, err)
}

// checkCompatible applies Kubernetes' version skew policy to a worker. A control plane needs the cluster's exact
// version, because it must have the images that the cluster names.
func (j Join) checkCompatible(stored storedConfig) error {
	c := j.cluster
	own, theirs := c.Release.Version, stored.KubernetesVersion
	switch {
	case strings.Contains(stored.Networking.PodSubnet, ",") && c.Spec.Network.ManagementIPv6CIDR == "":
		return errors.New("spec.network.managementIPv6CIDR: the cluster is dual-stack, so the node needs an IPv6 address")
	case c.IsWorker() && own.Minor <= theirs.Minor && theirs.Minor-own.Minor <= 3:
		return nil
	case own != theirs:
		return fmt.Errorf("the cluster runs Kubernetes %s, and this node's release has %s; "+
			"install a release of %[1]s", theirs, own)
	case slices.Contains(stored.ControllerManager.ExtraArgs, noLeaderElection):
		return errors.New("the cluster was formed with slowHardware for one control plane, and elects no leaders; " +
			"join as a worker")
	}
	return nil
}

// checkUploadedKeys is for a control plane that still has to download the cluster's keys.
func checkUploadedKeys(ctx context.Context, client *kube.Client) error {
	_, err := client.Secrets(metav1.NamespaceSystem).Get(ctx, UploadedKeys, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return errors.New("spec.controlPlaneCertKey: the cluster has no keys on offer, or they have expired; " +
			"`ctl join-config --role control-plane` offers them anew")
	}
	return err
}
