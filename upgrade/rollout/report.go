package rollout

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/outbound"
)

const (
	reportFormat      = 1
	maxPendingReports = 20
	reportTimeout     = 30 * time.Second
)

// report is what spec.reportURL gets. It may gain fields within a format.
type report struct {
	Format int `json:"format"`
	// ID is the same each time that one outcome is sent.
	ID        string   `json:"id"`
	ClusterID string   `json:"clusterID"`
	Nodes     []string `json:"nodes"`
	Upgrade   string   `json:"upgrade"`
	v1alpha1.Outcome
}

func reportOf(upgrade *v1alpha1.OSUpgrade, outcome v1alpha1.Outcome, clusterID string, nodes []string) report {
	id := sha256.Sum256(fmt.Appendf(nil, "%s %d %s %s", upgrade.UID, outcome.Time.Unix(), outcome.Version,
		outcome.Reason))
	return report{reportFormat, fmt.Sprintf("%.16x", id), clusterID, nodes, displayName(upgrade), outcome}
}

// withReport returns the outcomes that are to be sent once an upgrade has a new status. They are kept in the status, so
// that neither a reboot nor the next version loses one.
func withReport(upgrade *v1alpha1.OSUpgrade, status v1alpha1.OSUpgradeStatus) []v1alpha1.Outcome {
	old, pending := upgrade.Status, status.PendingReports
	ended := status.Phase == v1alpha1.UpgradeCompleted || verdict{phase: status.Phase}.stalled()
	if upgrade.Spec.ReportURL == "" {
		return nil
	} else if !ended || status.Phase == old.Phase && status.ResolvedVersion == old.ResolvedVersion {
		return pending
	}
	pending = append(slices.Clone(pending), v1alpha1.Outcome{
		Time: metav1.Now().Rfc3339Copy(), Version: status.ResolvedVersion, Phase: status.Phase,
		Reason: status.Reason, Message: status.Message, Summary: *cmp.Or(status.Summary, new(v1alpha1.Summary)),
	})
	return pending[max(0, len(pending)-maxPendingReports):]
}

// report sends an upgrade's oldest pending outcome. Its write of the status brings the call for the next.
func (c *controller) report(ctx context.Context, name cache.ObjectName) error {
	upgrade, err := c.client.Upgrades(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) ||
		err == nil && (len(upgrade.Status.PendingReports) == 0 || upgrade.Spec.ReportURL == "") {
		return nil
	} else if err != nil {
		return err
	}
	status := upgrade.Status
	condition := metav1.Condition{
		Type: v1alpha1.ConditionReported, Status: metav1.ConditionTrue, ObservedGeneration: upgrade.Generation,
		Reason: "Reported", Message: "its last outcome has been reported",
	}
	failure := c.post(ctx, upgrade, status.PendingReports[0])
	if failure == nil {
		status.PendingReports = status.PendingReports[1:]
	} else {
		condition.Status, condition.Reason = metav1.ConditionFalse, "ReportFailed"
		condition.Message = clip(fmt.Sprintf("its outcome can't be reported to %s: %s",
			image.Redact(upgrade.Spec.ReportURL), failure))
		// An error may name another port each time, and each write would bring the next attempt at once.
		if meta.IsStatusConditionFalse(status.Conditions, condition.Type) {
			return failure
		}
	}
	status.Conditions = slices.Clone(status.Conditions)
	meta.SetStatusCondition(&status.Conditions, condition)
	return errors.Join(failure, c.writeStatus(ctx, upgrade, status))
}

func (c *controller) post(ctx context.Context, upgrade *v1alpha1.OSUpgrade, outcome v1alpha1.Outcome) error {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	clusterID, idErr := c.clusterID(ctx)
	login, loginErr := c.client.Login(ctx, upgrade.Namespace, upgrade.Spec.CredentialsSecretRef)
	nodes := slices.Sorted(slices.Values(c.nodes.GetStore().ListKeys()))
	body, err := json.Marshal(reportOf(upgrade, outcome, clusterID, nodes))
	if err := errors.Join(idErr, loginErr, err); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, upgrade.Spec.ReportURL, bytes.NewReader(body))
	if err != nil {
		return outbound.WithoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	// The login goes along only to the server that it is for. A redirect would turn the request into a GET.
	source := cmp.Or(upgrade.Spec.ImageURL, cmp.Or(upgrade.Spec.Catalog, new(v1alpha1.CatalogSource)).URL)
	response, err := login.Client(source).Transport.RoundTrip(request)
	if err != nil {
		return err
	}
	if response.StatusCode/100 != 2 {
		err = fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return cmp.Or(err, response.Body.Close())
}
