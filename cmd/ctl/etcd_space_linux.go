package main

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/status"
)

func init() { register("etcd", newEtcdStatus, newEtcdDefrag) }

func newEtcdStatus() *cobra.Command {
	return newUsageCommand(local.This().EtcdStatus, &cobra.Command{
		Use:   "status",
		Short: "Show the size, quota and alarms of each of etcd's members",
	})
}

func newEtcdDefrag() *cobra.Command {
	defragment := func(ctx context.Context) ([]etcd.Usage, error) {
		members, err := local.This().DefragmentEtcd(ctx)
		if i := slices.IndexFunc(members, etcd.Usage.Full); i >= 0 && err == nil {
			err = controlplane.FaultOf(members[i])
		}
		return members, err
	}
	return newUsageCommand(defragment, &cobra.Command{
		Use:   "defrag",
		Short: "Give back the unused space of all of etcd's members",
		Long: "Compact etcd, defragment all its members one at a time, and clear the alarm of a full\n" +
			"etcd. A member serves no client meanwhile. The nodes do this by themselves when it is due.",
	})
}

func newUsageCommand(run func(context.Context) ([]etcd.Usage, error), cmd *cobra.Command) *cobra.Command {
	out := addOutputFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		members, err := run(cmd.Context())
		if len(members) == 0 {
			return err
		}
		return cmp.Or(out.print(cmd, members, func(w io.Writer) { status.WriteTable(w, usageRows(members)) }), err)
	}
	return cmd
}

func usageRows(members []etcd.Usage) [][]string {
	rows := [][]string{{"MEMBER", "ROLE", "VERSION", "SIZE", "IN USE", "QUOTA", "ALARMS"}}
	for _, u := range members {
		role := "follower"
		switch {
		case u.Error != "":
			rows = append(rows, []string{u.Name, "down", "", "", "", "", u.Error})
			continue
		case u.Leader:
			role = "leader"
		case u.Learner:
			role = "learner"
		}
		rows = append(rows, []string{
			u.Name, role, u.Version, text.Bytes(u.Size).String(), text.Bytes(u.InUse).String(), text.Bytes(u.Quota).String(),
			cmp.Or(strings.Join(u.Alarms, ", "), "none"),
		})
	}
	return rows
}
