package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/retry"
)

// kubectl runs the same commands that a user would.
type kubectl struct {
	Options
	cache string
	// interval is the time between polls of the API. Each poll costs an emulated node a TLS handshake.
	interval time.Duration
}

// applyTimeout limits the wait for an API server that should be up already.
const applyTimeout = 5 * time.Minute

func (k kubectl) run(ctx context.Context, stdin string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return command.Command{
		Name:  k.Kubectl,
		Args:  append(args, "--kubeconfig", k.Kubeconfig, "--cache-dir", k.cache, "--request-timeout", "45s"),
		Stdin: strings.NewReader(stdin),
	}.Run(ctx)
}

// show runs a command, and prints it with its output.
func (k kubectl) show(ctx context.Context, stdin string, args ...string) error {
	output, err := k.run(ctx, stdin, args...)
	if err != nil {
		return err
	}
	if stdin != "" {
		args = append(args, "<<EOF\n"+stdin+"EOF")
	}
	fmt.Fprintf(k.Out, "\n$ kubectl %s\n%s", strings.Join(args, " "), output)
	return nil
}

// checkKubeconfig makes sure that the upgrade goes to the VM's cluster and no other.
func (k kubectl) checkKubeconfig(ctx context.Context, want string) error {
	server, err := k.run(ctx, "", "config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}")
	if err != nil {
		return fmt.Errorf("%w; `ctl vm up` writes the kubeconfig", err)
	}
	if got := strings.TrimSpace(string(server)); got != want {
		return fmt.Errorf("%s leads to %s, and the VM is at %s; `ctl vm up` writes the right one", k.Kubeconfig, got, want)
	}
	return nil
}

func (k kubectl) poll(ctx context.Context) (view, error) {
	list, err := k.run(ctx, "", "get", "osu,osup", "-n", namespace, "-o", "json")
	if err != nil {
		return view{}, err
	}
	return parse(list)
}

func (k kubectl) upgrade(ctx context.Context, manifest string) error {
	applying, cancel := context.WithTimeout(ctx, applyTimeout)
	defer cancel()
	reported := false
	err := retry.Every(k.interval).Do(applying, func() error {
		err := k.apply(applying, manifest)
		if err != nil && !reported && ctx.Err() == nil {
			fmt.Fprintf(k.Progress, "Trying again for up to %s: %v\n", applyTimeout, err)
			reported = true
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("apply the OSUpgrade: %w", err)
	}
	return k.follow(ctx)
}

func (k kubectl) apply(ctx context.Context, manifest string) error {
	before, err := k.poll(ctx)
	if err != nil {
		return err
	}
	if before.failed() {
		if err := k.show(ctx, "", "delete", "osu", name, "-n", namespace); err != nil {
			return err
		}
	}
	return k.show(ctx, manifest, "apply", "-f", "-")
}

// follow prints each change of phase. It keeps going when kubectl fails, because the API server goes down when its
// node reboots.
func (k kubectl) follow(ctx context.Context) error {
	start, shown, unreachable := time.Now(), "", false
	for {
		now, err := k.poll(ctx)
		if err == nil && now.phases() != shown {
			if err = k.show(ctx, "", "get", "osu,osup", "-n", namespace); err == nil {
				shown = now.phases()
			}
		}
		if err == nil {
			switch done, err := now.outcome(); {
			case k.ExpectFallback && now.wentBack():
				fmt.Fprintf(k.Out, "\nThe node went back after %s. %s\n", time.Since(start).Round(time.Second), now.causes())
				return nil
			case err != nil:
				return err
			case done && k.ExpectFallback:
				return errors.New("the node has committed the release, and was expected to go back")
			case done:
				fmt.Fprintf(k.Out, "\nCompleted after %s. %s\n", time.Since(start).Round(time.Second), now.summary())
				return nil
			}
		} else if !unreachable && ctx.Err() == nil {
			fmt.Fprintln(k.Progress, "\nThe API server doesn't answer, as when its node reboots. Waiting for it.")
		}
		unreachable = err != nil
		if stop := retry.Sleep(ctx, k.interval); stop != nil && unreachable {
			return fmt.Errorf("the upgrade did not end (%w); it was last seen as %q, and then: %w", stop, shown, err)
		} else if stop != nil {
			return fmt.Errorf("the upgrade did not end (%w); it is %q: %s", stop, shown, now.causes())
		}
	}
}
