package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/provision"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/encryption"
)

func init() { register("secrets", newSecretsEncrypt, newSecretsRotate, newSecretsStatus) }

const secretsWaitHelp = "\n\nIt takes a few minutes. The cluster goes on with it if this command is interrupted."

func newSecretsEncrypt() *cobra.Command {
	return newKeyChange(&cobra.Command{
		Use: "encrypt", Short: "Encrypt the Secrets of a cluster that an earlier release has formed",
		Long: "Encrypt a cluster's Secrets in etcd, and start its audit log, as a new cluster does by itself.\n" +
			"Each API server restarts once, in turn. A release without encryption is then refused." + secretsWaitHelp,
	}, func(r *encryption.Record) error {
		if r.Write == "" { // With another key, a control plane that has failed to restart tries again.
			r.AddKey()
		}
		return nil
	})
}

func newSecretsRotate() *cobra.Command {
	return newKeyChange(&cobra.Command{
		Use: "rotate", Short: "Encrypt all Secrets with a new key",
		Long: "Encrypt all Secrets with a new key. No API server restarts." + secretsWaitHelp,
	}, func(r *encryption.Record) error {
		if r.Latest() == "" {
			return errors.New("the cluster has no key yet; run `ctl secrets encrypt`")
		} else if r.IsSettled() { // Otherwise this waits for the change that is under way.
			r.AddKey()
		}
		return nil
	})
}

func newKeyChange(cmd *cobra.Command, change func(*encryption.Record) error) *cobra.Command {
	cmd.Args = cobra.NoArgs
	kubeconfig := addKubeconfigFlag(cmd).orOwn()
	timeout := cmd.Flags().Duration("timeout", 30*time.Minute, "how long to wait for the end; 0 doesn't wait")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		err := kubeconfig.call(cmd, func(ctx context.Context, admin *kube.Client) error {
			unaware, err := provision.NodesWithoutStep(ctx, admin, kube.LabelControlPlane, encryption.Step)
			if err != nil || unaware != nil {
				return cmp.Or(err, fmt.Errorf("every control plane must take part; first upgrade, start or remove %s",
					strings.Join(unaware, ", ")))
			}
			if own, err := kubeadm.HasOwnEncryption(ctx, admin); err != nil || own {
				return cmp.Or(err, errors.New("the cluster's kubeadmPatch has an encryption config of its own, "+
					"which monok8s leaves to you"))
			}
			return encryption.InCluster.Edit(ctx, admin, change)
		})
		if err != nil || *timeout <= 0 {
			return err
		}
		client, err := kubeconfig.client()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		said := ""
		return retry.Every(time.Second).Do(ctx, func() error {
			now, err := readSecretsState(ctx, client)
			if err != nil {
				return err
			}
			if now.Message != said {
				cmd.PrintErrln(now.Message)
			}
			said = now.Message
			if !now.Encrypted {
				return fmt.Errorf("%s; `ctl status` on the control planes says more", said)
			}
			return nil
		})
	}
	return cmd
}

type secretsState struct {
	// Encrypted is true if all Secrets have Key.
	Encrypted bool   `json:"encrypted"`
	Key       string `json:"key,omitempty"`
	Message   string `json:"message"`
}

func readSecretsState(ctx context.Context, client *kube.Client) (secretsState, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	r, err := encryption.InCluster.Get(ctx, client)
	if err != nil {
		return secretsState{}, err
	}
	planes, err := encryption.ControlPlanes(ctx, client)
	return secretsState{r.Latest() != "" && r.IsSettled(), r.Latest(), text.Printable(r.Describe(planes))}, err
}

func newSecretsStatus() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Say whether a cluster's Secrets are encrypted", Args: cobra.NoArgs}
	out, kubeconfig := addOutputFlag(cmd), addKubeconfigFlag(cmd).orOwn()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return kubeconfig.call(cmd, func(ctx context.Context, client *kube.Client) error {
			now, err := readSecretsState(ctx, client)
			if err != nil {
				return err
			}
			return out.print(cmd, now, func(w io.Writer) { fmt.Fprintln(w, now.Message) })
		})
	}
	return cmd
}
