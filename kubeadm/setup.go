package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

// Setup runs the phases of `kubeadm init` or `kubeadm join`, each once. It also carries out a change of the node's
// address or the cluster's endpoint.
type Setup struct{ cluster Cluster }

// WriteFiles runs the phases that come before the kubelet: certificates, kubeconfigs and static pod manifests.
func (s Setup) WriteFiles(ctx context.Context) error {
	c := s.cluster
	record, err := c.journal().Load()
	if err != nil {
		return err
	}
	if err := checkNoUnknownCluster(c.Root, record); err != nil {
		return err
	}
	if err := runPhases(ctx, c, phaseLists{c}.beforeKubelet(record)); err != nil {
		return err
	}
	if err := (addressChange{c}).updateFiles(ctx); err != nil {
		return fmt.Errorf("moving the node to %s: %w", c.Spec.APIServerAdvertiseAddress, err)
	}
	return endpointChange{c}.updateFiles(ctx)
}

// checkNoUnknownCluster protects the files of a cluster that the journal lacks. The phases would remove them as
// leftovers.
func checkNoUnknownCluster(root state.Root, record state.Record) error {
	for _, name := range []string{state.EtcdDir + "/member", state.CACert, state.KubeletKubeconfig} {
		if _, err := os.Stat(root.Path(name)); err == nil && record.Identity == nil {
			return fmt.Errorf("%s belongs to a cluster that the journal doesn't know; no new one is formed over it", name)
		}
	}
	return nil
}

// Finish runs the phases that need the API server, which must be ready. The last one points the kubelet's kubeconfig
// at the certificate that the kubelet renews.
func (s Setup) Finish(ctx context.Context) error {
	c := s.cluster
	record, err := c.journal().Load()
	if err != nil {
		return err
	}
	if err := runPhases(ctx, c, phaseLists{c}.afterAPIServer(record)); err != nil {
		return err
	}
	return errors.Join(
		os.RemoveAll(c.runner().discoveryFile()),
		addressChange{c}.updateCluster(ctx),
		endpointChange{c}.updateCluster(ctx),
	)
}

// MarkAgain makes the next Finish give the Node a control plane's label and taint again.
func (s Setup) MarkAgain() error {
	return s.cluster.journal().Forget(state.PhaseMarkControlPlane, state.PhaseLoadBalancers)
}

func (s Setup) sharedCredentialIsRefused(ctx context.Context) bool {
	shared, err := s.cluster.API().As(keys.Admin.CommonName, keys.Admin.Organization...)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, s.cluster.Timeout(time.Minute))
		defer cancel()
		_, err = shared.Nodes().Get(ctx, s.cluster.Spec.NodeName, metav1.GetOptions{})
	}
	return apierrors.IsForbidden(err)
}

func (s Setup) mark(ctx context.Context) error {
	admin, err := s.cluster.API().Admin()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.cluster.Timeout(time.Minute))
	defer cancel()
	node, err := admin.Nodes().Get(ctx, s.cluster.Spec.NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	marked := node.DeepCopy()
	metav1.SetMetaDataLabel(&marked.ObjectMeta, kube.LabelControlPlane, "")
	metav1.SetMetaDataLabel(&marked.ObjectMeta, corev1.LabelNodeExcludeBalancers, "")
	taint := corev1.Taint{Key: kube.LabelControlPlane, Effect: corev1.TaintEffectNoSchedule}
	if !*s.cluster.Spec.AllowSchedulingOnControlPlane && !slices.Contains(node.Spec.Taints, taint) {
		marked.Spec.Taints = append(marked.Spec.Taints, taint)
	}
	_, err = kube.Change(ctx, admin.Nodes(), node, marked)
	return err
}

// AllowLoadBalancers removes the label with which kubeadm keeps load balancers from a control plane, if this one runs
// pods. It does so once, so a user may set the label again.
func (s Setup) AllowLoadBalancers(ctx context.Context, admin *kube.Client) error {
	c := s.cluster
	if !*c.Spec.AllowSchedulingOnControlPlane {
		return nil
	}
	return phase{name: state.PhaseLoadBalancers, work: func(ctx context.Context) error {
		if _, wanted := c.Spec.NodeLabels[corev1.LabelNodeExcludeBalancers]; wanted {
			return nil
		}
		remove := kube.MetadataPatch{Labels: map[string]*string{corev1.LabelNodeExcludeBalancers: nil}}
		return admin.PatchNode(ctx, c.Spec.NodeName, remove)
	}}.runOnce(ctx, c)
}

// UploadKeys stores the cluster's keys in the cluster for two hours, encrypted with key.
func (s Setup) UploadKeys(ctx context.Context, key string) error {
	c := s.cluster
	c.Spec.ControlPlaneCertKey = key
	c.Slot += "-upload" // With an input folder of its own, the phase can run beside any other.
	return phaseLists{c}.uploadCerts().run(ctx, c.Root)
}

// ApplyCorrectedPatch makes phases run again if spec.kubeadmPatch has changed before the last phase is done.
// Certificates stay as they are.
func (s Setup) ApplyCorrectedPatch() error {
	journal, patch := s.cluster.journal(), state.IdentityOf(s.cluster.Spec).Patch
	record, err := journal.Load()
	if record.Identity == nil || record.IsDone(state.PhaseKubeletFinalize) || record.Identity.Patch == patch {
		return err
	}
	return journal.Update(func(r *state.Record) {
		r.Forget(state.PhaseControlPlane, state.PhaseKubeletStart, state.PhaseUploadConfig, state.PhaseAddon)
		if r.Identity.Joined == nil {
			r.Forget(state.PhaseEtcd)
		}
		r.Identity.Patch = patch
	})
}
