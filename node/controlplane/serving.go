//go:build linux

package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/serving"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// requestEvery limits the requests of a node that is refused, or whose clock makes every certificate look invalid.
const requestEvery = 15 * time.Minute

// Serving keeps the kubelet's serving certificate signed by the cluster's CA. On a control plane it also answers the
// requests of all nodes.
type Serving struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	Nodes   *kubeapi.Nodes

	// Only the task that renews uses these.
	request     string
	requestedAt time.Time
}

// Start is the step that starts the tasks. Nothing waits for them, because the kubelet works without that signature.
func (s *Serving) Start(context.Context) error {
	s.Host.Tasks.StartLoop(tasks.Loop{
		Name: "renewing the kubelet's serving certificate", Run: s.renew, StartNow: true, Every: time.Minute,
		Retry: retry.Backoff{First: time.Second, Max: time.Minute}, Grace: 10 * time.Minute,
	})
	if s.Host.IsWorker() {
		return nil
	}
	const selector = "spec.signerName=" + certificatesv1.KubeletServingSignerName
	requests := kube.NewInformer(s.API.Admin().CSRs(), &kube.CSR{}, selector)
	kubeapi.RunInformer(s.Host.Tasks, "watching the requests for serving certificates", requests)
	return kubeapi.Follow(s.Host.Tasks, requests, "approving serving certificates", func(ctx context.Context) (err error) {
		for _, request := range kube.Cached[*kube.CSR](requests) {
			if strings.HasPrefix(request.Name, serving.NamePrefix) && len(request.Status.Conditions) == 0 {
				err = errors.Join(err, s.answer(ctx, request.DeepCopy()))
			}
		}
		return err
	})
}

func (s *Serving) renew(ctx context.Context) (err error) {
	certificate := s.Cluster().Kubelet().ServingCertificate()
	if !certificate.Due(time.Now()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if s.request == "" || time.Since(s.requestedAt) > requestEvery {
		s.request, err = certificate.Request(ctx, s.API.Own())
		s.requestedAt = time.Now()
	}
	if err == nil {
		err = certificate.Collect(ctx, s.API.Own(), s.request)
	}
	if err == nil && certificate.Due(time.Now()) {
		err = errors.New("the one that it was given is not valid by this node's clock")
	}
	if err == nil {
		s.request = ""
		return nil
	}
	return status.Fault{
		Area: status.AreaCertificates, Warning: true,
		Detail: fmt.Sprintf("the kubelet lacks a good serving certificate from the cluster's CA: %s", err),
		Advice: "the node keeps asking; `kubectl get csr` shows its requests, and control planes need a release as new",
	}
}

func (s *Serving) answer(ctx context.Context, request *kube.CSR) error {
	text, _ := os.ReadFile(s.Host.Path(state.PKIDir + "/apiserver.crt")) // Certificate refuses empty text.
	apiServer, err := keys.Certificate(text)
	if err != nil {
		return fmt.Errorf("the API server's certificate: %w", err)
	}
	cluster, spec := serving.Cluster{Nodes: s.Nodes.All(), APIServer: apiServer}, s.Cluster().Spec
	for _, text := range []string{spec.ServiceSubnet, spec.ServiceSubnetIPv6} {
		if subnet, err := netip.ParsePrefix(text); err == nil {
			cluster.Subnets = append(cluster.Subnets, subnet)
		}
	}
	verdict := certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue,
		Reason: "NodeOwnsNames", Message: "the node owns these names and addresses",
	}
	switch refusal := cluster.Check(request); {
	case errors.Is(refusal, serving.ErrNotYet) && time.Since(request.CreationTimestamp.Time) < requestEvery/3:
		return nil
	case refusal != nil:
		verdict.Type, verdict.Reason, verdict.Message = certificatesv1.CertificateDenied, "NotTheNodes", refusal.Error()
	}
	request.Status.Conditions = append(request.Status.Conditions, verdict)
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if err := s.API.Admin().UpdateApproval(ctx, request); !apierrors.IsConflict(err) { // Another was faster.
		return err
	}
	return nil
}
