package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/node"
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
	cmd.Flags().StringVar(&order.Checksum, "checksum", "", "the file's SHA-256, as sha256:HEX; a URL needs it")
	cmd.Flags().DurationVar(&order.HealthTimeout, "health-timeout", upgrade.DefaultHealthTimeout, "how long the new release has to prove healthy")
	profile := cmd.Flags().String("profile", string(image.Balanced), "how fast to write: fast, balanced or safe")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		order.Source, order.Profile = args[0], image.Profile(*profile)
		if err := errors.Join(order.Profile.Validate(), image.ValidateChecksum(order.Checksum)); err != nil {
			return usagef("%w", err)
		}
		if order.HealthTimeout < upgrade.MinHealthTimeout {
			return usagef("--health-timeout must be at least %s: it includes the boot and a minute of health", upgrade.MinHealthTimeout)
		}
		bar := newProgressBar(cmd.ErrOrStderr(), "Staging")
		attempt, err := node.Upgrade(cmd.Context(), order, bar.update)
		bar.done()
		if errors.Is(err, image.ErrUnverifiable) {
			return usagef("a release from a URL needs --checksum")
		} else if err != nil {
			return err
		}
		return out.print(cmd, attempt, func(w io.Writer) { fmt.Fprintf(w, "%s; rebooting\n", attempt) })
	}
	return cmd
}
