package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/sandbox"
)

func init() { register("sandbox", newSandboxUp) }

const sandboxWarning = `The sandbox is no security boundary. Its nodes share this machine's kernel, and
root on a node or in a privileged pod is root here. Run only what you trust.`

func newSandboxUp() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up --image FILE",
		Short: "Install and boot a cluster in namespaces, and leave it running once it is Ready",
		Long: `Install and boot a cluster in namespaces, and leave it running once it is Ready.

The nodes are node-1, node-2 and so on, at 192.0.2.11 and up, with the control
planes first. Their network has no uplink. The admin's kubeconfig is written to
the sandbox's folder. It needs root, and a release for the board ` + sandbox.Board + `.

If the folder has nodes already, they keep their data. Each one is switched on and
reconnected, and no flag but --dir is needed.

` + sandboxWarning,
		Args: cobra.NoArgs,
	}
	var opts sandbox.UpOptions
	out, flags := addOutputFlag(cmd), cmd.Flags()
	flags.StringVar(&opts.Image, "image", "", "release `file` to install")
	flags.IntVar(&opts.Size.ControlPlanes, "control-planes", 1, "number of control planes")
	flags.IntVar(&opts.Size.Workers, "workers", 0, "number of workers")
	configs := flags.StringArray("config", nil, "YAML or env `file` with settings for every node; may be given twice")
	timeout := flags.Duration("timeout", 15*time.Minute, "how long to wait for Ready")
	return newSandboxCommand(cmd, func(dir string, _ []string) (err error) {
		if err := opts.Size.Check(); err != nil {
			return usageError{err}
		}
		if *timeout <= 0 {
			return usagef("--timeout must be more than zero")
		}
		if !flags.Changed("control-planes") && !flags.Changed("workers") {
			opts.Size = sandbox.Size{}
		}
		if opts.Config, err = config.ReadFiles(*configs...); err != nil {
			return err
		}
		bar := newProgressBar(cmd.ErrOrStderr(), "Checking the release")
		defer bar.done()
		opts.Dir, opts.Progress, opts.Log = dir, bar.update, belowBar{bar}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		s, err := sandbox.Up(ctx, opts)
		if errors.Is(err, sandbox.ErrNoImage) {
			return usagef("%w; name a release with --image", err)
		} else if err != nil {
			return err
		}
		now, err := s.Status(cmd.Context())
		if err != nil {
			return err
		}
		cmd.PrintErrf("\n%s\n\n", sandboxWarning)
		return out.print(cmd, now, func(w io.Writer) { printSandboxNextSteps(w, now, dir) })
	})
}

// belowBar writes lines of text between the runs of a progress bar.
type belowBar struct{ bar *progressBar }

func (b belowBar) Write(line []byte) (int, error) {
	b.bar.done()
	return b.bar.w.Write(line)
}

func printSandboxNextSteps(w io.Writer, now sandbox.Status, dir string) {
	printSandboxNodes(w, now.Nodes)
	ctl, where := shellWord(os.Args[0]), flagUnlessDefault("dir", dir, defaultSandboxDir)
	fmt.Fprint(w, "\nTry, as root:\n\n")
	if len(now.Nodes) > 0 && now.Nodes[0].Kubernetes != "" {
		fmt.Fprintf(w, "  %s sandbox run%s -- kubectl get nodes,pods -A\n", ctl, where)
	}
	fmt.Fprintf(w, "  %s sandbox exec%s node-1 -- ctl status\n", ctl, where)
	fmt.Fprintf(w, "  %s sandbox down%s\n", ctl, where)
}
