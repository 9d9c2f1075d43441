//go:build linux

package trial

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/trial/baseline"
	"monok8s.io/monok8s/upgrade/agent"
	"monok8s.io/monok8s/upgrade/rollout"
	"monok8s.io/monok8s/upgrade/share"
)

// Upgrades runs the upgrade agent, which takes this node's orders, and on a control plane the controller.
type Upgrades struct {
	Host           *host.Host
	Cluster        func() kubeadm.Cluster
	API            *kubeapi.Connection
	Site           *share.Site
	MayGoDown      func(context.Context) error
	GatewayAnswers func(context.Context) bool
	Node           func() baseline.Node
}

// Start is the step that starts them, in place of any that run with older settings.
func (u *Upgrades) Start(ctx context.Context) (err error) {
	cluster, updater := u.Cluster(), u.Host.Updater()
	// This comes before the upgrade agent can report a rollback as final.
	attempt, _ := updater.Attempt() // GrantRetry reports an error.
	reachesSource := func() bool { return u.Node().ReachesSources(ctx, attempt.Order) }
	if err := updater.GrantRetry(ctx, u.Host.Uptime()+healthyFor, reachesSource); err != nil {
		return err
	}
	if err := cluster.Root.Journal().AfterRestore(func() error { return u.pauseAll(ctx) }); err != nil {
		return fmt.Errorf("pausing upgrades after the restore: %w", err)
	}
	if updater.Trusted, err = host.TrustedKeys(cluster.Spec); err != nil {
		return err
	}
	if !cluster.IsWorker() {
		client, err := cluster.API().As(v1alpha1.ControllerUser)
		if err != nil {
			return err
		}
		const task = "the upgrade controller"
		options := rollout.Options{
			Namespace: u.Host.Config().Namespace, Name: cluster.Spec.NodeName,
			LeaseDuration: cluster.Timeout(rollout.LeaseDuration),
			ReportLease:   kubeapi.ReportElection(u.Host, task, v1alpha1.ControllerUser),
		}
		u.Host.Tasks.Start(task, func(ctx context.Context) error {
			return rollout.Run(ctx, client, options)
		})
	}
	upgradeAgent := &agent.Agent{
		Updater: updater, Client: u.API.Own(), Node: cluster.Spec.NodeName, TakesOrders: *cluster.Spec.EnableControlAgent,
		MayGoDown: u.MayGoDown, GatewayAnswers: u.GatewayAnswers, RecordBaseline: u.recordBaseline,
		Site: u.Site, Reboot: u.Host.SwitchSlots,
		ReportDownload: func(err error) { u.Host.Tasks.Report("the download", err) },
	}
	u.Host.Tasks.Start("the upgrade agent", upgradeAgent.Run)
	return nil
}

func (u *Upgrades) recordBaseline(ctx context.Context, order string, p *v1alpha1.OSUpgradeProgress) error {
	var requirements *baseline.Requirements
	if p != nil {
		requirements = &baseline.Requirements{
			TrialSettings: p.Spec.TrialSettings, Source: p.Spec.Release.URL, ReadyWorkloads: p.Spec.ReadyWorkloads,
			Progress: kube.Ref{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: "OSUpgradeProgress", Namespace: p.Namespace, Name: p.Name,
			},
		}
	}
	u.Host.Say("Noting what works before the upgrade")
	err := u.Node().Record(ctx, order, requirements)
	u.Host.Tasks.Report("starting the upgrade", err)
	return err
}

// pauseAll is for a restored cluster, whose objects may order the very upgrade that the restore was to escape.
func (u *Upgrades) pauseAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*host.CallTimeout)
	defer cancel()
	admin := u.API.Admin()
	upgrades, err := admin.Upgrades("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	pause := []byte(`{"spec": {"paused": true}}`)
	for _, object := range upgrades.Items {
		_, err := admin.Upgrades(object.Namespace).Patch(ctx, object.Name, types.MergePatchType, pause, metav1.PatchOptions{})
		if err != nil {
			return err
		}
		u.Host.Detail("The upgrade %s/%s is paused, because of the restore", object.Namespace, object.Name)
	}
	// A pause would still let a node finish its turn, so unfinished orders are deleted.
	progresses, err := admin.Progresses("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, p := range progresses.Items {
		if !p.Status.Phase.Final() {
			err = errors.Join(err, admin.Progresses(p.Namespace).Delete(ctx, p.Name, metav1.DeleteOptions{}))
		}
	}
	return err
}
