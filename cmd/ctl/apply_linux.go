package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/upgrade"
)

func init() { register("upgrade", newUpgradeApplyCommand) }

func newUpgradeApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE_OR_URL",
		Short: "Write a release to this node's inactive slot, and reboot to try it",
		Args:  cobra.ExactArgs(1),
	}
	out := addOutputFlag(cmd)
	var order upgrade.Order
	cmd.Flags().StringVar(&order.Checksum, "checksum", "",
		"the file's SHA-256, as sha256:HEX; a URL needs it, unless the node has trusted keys")
	cmd.Flags().StringVar(&order.IndexChecksum, "index-checksum", "",
		"the index's checksum, as `sha256:HEX`; checked in place of --checksum, so that the node can fetch less")
	cmd.Flags().BoolVar(&order.AllowDowngrade, "allow-downgrade", false,
		"allow a lower version of the same Kubernetes minor")
	options := addTrialFlags(cmd, &order)
	profile := cmd.Flags().String("profile", string(image.Balanced), "how fast to write: fast, balanced or safe")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		order.Source, order.Profile = args[0], image.Profile(*profile)
		if err := errors.Join(order.Profile.Validate(), image.ValidateChecksum(order.Checksum),
			image.ValidateChecksum(order.IndexChecksum)); err != nil {
			return usagef("%w", err)
		}
		bar := newProgressBar(cmd.ErrOrStderr(), "Staging")
		attempt, err := local.This().Upgrade(cmd.Context(), order, *options, bar.update)
		bar.done()
		if err != nil {
			return usageOfOrder(err)
		}
		return printAttempt(cmd, out, attempt)
	}
	return cmd
}

func printAttempt(cmd *cobra.Command, out *output, attempt upgrade.Attempt) error {
	return out.print(cmd, attempt, func(w io.Writer) {
		switch {
		case attempt.Queued:
			fmt.Fprintf(w, "%s is staged. The node continues once its cluster gives it a turn; follow it with ctl status\n",
				attempt.Version)
		case attempt.Phase == upgrade.Upgrading:
			fmt.Fprintf(w, "%s is staged. The node moves its control plane, and then reboots; follow it with ctl status\n",
				attempt.Version)
		default:
			fmt.Fprintf(w, "%s; rebooting\n", attempt)
		}
	})
}

func addTrialFlags(cmd *cobra.Command, order *upgrade.Order) *local.TrialOptions {
	options := new(local.TrialOptions)
	cmd.Flags().DurationVar(&order.HealthTimeout, "health-timeout", upgrade.DefaultHealthTimeout,
		"how long the release has to prove healthy")
	cmd.Flags().BoolVar(&options.Force, "force", false,
		"don't wait for a turn: skip the drain, and the checks of etcd's quorum and of other nodes' versions")
	cmd.Flags().Var((*workloadHealthFlag)(&options.WorkloadHealth), "workload-health",
		"`Require` (default) or Ignore: whether a broken workload fails the trial")
	return options
}

// workloadHealthFlag can print its value, which planRemote needs to pass the flag on. One from pflag's Func can't.
type workloadHealthFlag v1alpha1.WorkloadHealth

func (f *workloadHealthFlag) Type() string   { return "string" }
func (f *workloadHealthFlag) String() string { return string(*f) }

func (f *workloadHealthFlag) Set(value string) error {
	if health := v1alpha1.WorkloadHealth(value); health != v1alpha1.WorkloadsRequired && health != v1alpha1.WorkloadsIgnored {
		return errors.New("write Require or Ignore")
	}
	*f = workloadHealthFlag(value)
	return nil
}

// usageOfOrder turns an error that another flag would fix into a usage error.
func usageOfOrder(err error) error {
	switch {
	case errors.Is(err, image.ErrUnverifiable):
		return usagef("a release from a URL needs --checksum")
	case errors.Is(err, local.ErrHealthTimeout):
		return usagef("--health-timeout: %w", err)
	}
	return err
}
