//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"time"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
)

// ErrNoImage means that there are no disks to boot, and no release to install.
var ErrNoImage = errors.New("the sandbox has no nodes yet")

// Size is the number of nodes of each kind. The control planes get the lowest numbers.
type Size struct {
	ControlPlanes int `json:"controlPlanes"`
	Workers       int `json:"workers"`
}

func (s Size) nodes() int { return s.ControlPlanes + s.Workers }

// Check refuses a size that no sandbox can have.
func (s Size) Check() error {
	switch {
	case s.ControlPlanes < 1:
		return errors.New("a sandbox needs at least one control plane")
	case s.Workers < 0:
		return errors.New("the number of workers can't be negative")
	case s.Workers > MaxNodes-s.ControlPlanes:
		return fmt.Errorf("too many nodes: a sandbox holds at most %d, control planes and workers together", MaxNodes)
	}
	return nil
}

// UpOptions describe the cluster that Up brings to Ready. For a sandbox that is installed already, Image, Size and
// Config may be left out, and must otherwise be what it was installed with.
type UpOptions struct {
	Dir string
	// Image is a release file.
	Image string
	// Size is by default one control plane.
	Size Size
	// Config has settings for every node.
	Config []config.File
	// Lifetime is by default UntilDown.
	Lifetime Lifetime
	// Log gets a line for each thing that Up does.
	Log io.Writer
	// Progress, if set, follows the installation of each node.
	Progress func(image.Progress)
}

// Up installs the nodes unless that has been done, switches on and reconnects each one, and waits until all are Ready.
// If they don't become Ready, they are left running so that the cause can be found.
func Up(ctx context.Context, opts UpOptions) (*Sandbox, error) {
	opts.Log = cmp.Or(opts.Log, io.Discard)
	s, err := Open(opts.Dir)
	if errors.Is(err, ErrNoSandbox) {
		// Bad input is refused before any folder is made.
		if _, err = planInstall(ctx, opts); err == nil {
			s, err = Create(opts.Dir)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := s.installAndStart(ctx, opts); err != nil {
		return nil, err
	}
	return s, s.awaitReady(ctx, opts.Log)
}

func (s *Sandbox) installAndStart(ctx context.Context, opts UpOptions) error {
	held, err := s.lockCommands(ctx)
	if err != nil {
		return err
	}
	defer held.Close()
	installed, err := s.readRecord()
	if errors.Is(err, fs.ErrNotExist) {
		err = s.install(ctx, opts)
	} else if err == nil {
		if err = installed.matches(opts); err == nil {
			fmt.Fprintf(opts.Log, "The nodes in %s are installed already, and keep their data.\n", opts.Dir)
		}
	}
	if err != nil {
		return err
	}
	if err := s.StartHolder(ctx, cmp.Or(opts.Lifetime, UntilDown)); err != nil {
		return err
	}
	nodes := s.Nodes()
	if len(nodes) > 2*runtime.NumCPU() {
		fmt.Fprintf(opts.Log, "%d nodes on %d processors will be slow to start.\n", len(nodes), runtime.NumCPU())
	}
	for _, n := range nodes {
		if healed, err := n.Do(ctx, Heal); err != nil {
			return err
		} else if healed {
			fmt.Fprintf(opts.Log, "Ended the partition of %s.\n", n.Name())
		}
		if started, err := n.Do(ctx, Start); err != nil {
			return err
		} else if started {
			fmt.Fprintf(opts.Log, "Started %s at %s.\n", n.Name(), n.Address())
		}
	}
	return nil
}

func (s *Sandbox) awaitReady(ctx context.Context, log io.Writer) error {
	announced := map[string]bool{}
	err := retry.Backoff{First: 50 * time.Millisecond, Max: time.Second}.Do(ctx, func() error {
		now, err := s.Status(ctx)
		if err == nil && !now.Running {
			err = ErrStopped
		}
		if err != nil && ctx.Err() == nil {
			return retry.Permanent(err)
		}
		for _, node := range now.Nodes {
			switch {
			case !node.On:
				return retry.Permanent(s.explainOff(node))
			case !node.Ready:
				err = errors.Join(err, fmt.Errorf("%s is waiting for %s", node.Name, text.Printable(node.WaitingFor)))
			case !announced[node.Name]:
				announced[node.Name] = true
				fmt.Fprintf(log, "%s is Ready.\n", node.Name)
			}
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("the nodes are not all Ready, and are left running:\n%w", err)
	}
	return err
}

func (s *Sandbox) explainOff(node NodeStatus) error {
	n, err := s.Node(node.Name)
	if err != nil {
		return err
	}
	console, err := n.Console()
	if err != nil {
		return err
	}
	lines := strings.Split(strings.TrimSpace(console), "\n")
	return fmt.Errorf("%s went off before the sandbox was Ready: %s. Its console ended with:\n%s",
		node.Name, cmp.Or(node.Failure, "it was switched off"), strings.Join(lines[max(0, len(lines)-15):], "\n"))
}
