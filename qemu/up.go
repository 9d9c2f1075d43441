package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/lock"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/status"
)

// DefaultConfig suits a node under emulation.
const DefaultConfig = `apiVersion: monok8s.io/v1alpha1
kind: MonoKSConfig
metadata:
  name: monok8s-vm
spec:
  slowHardware: true
  consoleShell: true
  network:
    hostname: monok8s-vm
`

// ErrNoDisk says that there is neither a disk to boot nor a release to install.
var ErrNoDisk = errors.New("there is no disk yet")

// UpOptions describe the node that Up brings to Ready.
type UpOptions struct {
	Options
	// Image and Config make a new disk. Config is DefaultConfig if empty.
	Image  string
	Config []config.File
	// Kubeconfig is written if the release has Kubernetes.
	Kubeconfig string
	// Progress receives the console's output and Up's own messages.
	Progress io.Writer
}

// Node is a VM that has become Ready.
type Node struct {
	*VM
	Name    string `json:"node"`
	Version string `json:"version"`
	Slot    string `json:"slot"`
	// Kubeconfig is empty for a release without Kubernetes.
	Kubeconfig string `json:"kubeconfig,omitempty"`
}

// Up brings the VM in opts.Dir to Ready, from no disk, a stopped VM or a
// running one. Whatever goes wrong after the start, QEMU is left running.
func Up(ctx context.Context, opts UpOptions) (Node, error) {
	if err := refuseOtherBoard(ctx, opts.Image); err != nil {
		return Node{}, err
	}
	vm, attached, err := openOrStart(ctx, opts)
	if err != nil {
		return Node{}, err
	}
	node, err := vm.waitForNode(ctx, opts, attached)
	switch {
	case err == nil:
		return node, nil
	case errors.Is(err, context.Canceled):
		return Node{}, fmt.Errorf("interrupted; the VM in %s is still running", opts.Dir)
	case !vm.Running():
		err = errors.New("QEMU exited before the node was Ready")
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("the node was not Ready in time; "+
			"it is still running, and `ctl vm console --dir %s` attaches to it", opts.Dir)
	}
	return Node{}, fmt.Errorf("%w. The console ended with:\n%s", err, vm.Tail(25))
}

func openOrStart(ctx context.Context, opts UpOptions) (vm *VM, attached bool, err error) {
	_, err = os.Stat(DiskPath(opts.Dir))
	if errors.Is(err, fs.ErrNotExist) && opts.Image == "" {
		return nil, false, fmt.Errorf("%w in %s", ErrNoDisk, opts.Dir)
	}
	held, err := lockFolder(ctx, opts.Dir)
	if err != nil {
		return nil, false, err
	}
	defer held.Close()

	resetHint := fmt.Sprintf("To start afresh, which destroys the node's data: ctl vm down --dir %s; rm %s",
		opts.Dir, DiskPath(opts.Dir))
	if vm, err := Open(opts.Dir); err == nil {
		fmt.Fprintf(opts.Progress,
			"The VM in %s is running already, and keeps its release, config, size and network.\n%s\n",
			opts.Dir, resetHint)
		return vm, true, nil
	} else if !errors.Is(err, ErrNotRunning) {
		return nil, false, err
	}
	if _, err = os.Stat(DiskPath(opts.Dir)); errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintf(opts.Progress, "Installing %s on %s.\n", opts.Image, DiskPath(opts.Dir))
		err = install(ctx, opts)
	} else if err == nil {
		fmt.Fprintf(opts.Progress, "Booting %s as it is, with the release and config that it has.\n%s\n",
			DiskPath(opts.Dir), resetHint)
	}
	if err != nil {
		return nil, false, err
	}
	vm, err = Start(ctx, opts.Options)
	return vm, false, err
}

// lockFolder creates dir, and locks out a second Up until the result is closed. The folder is private, because the
// disk holds the cluster's keys.
func lockFolder(ctx context.Context, dir string) (io.Closer, error) {
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o755); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	held, err := lock.Take(ctx, filepath.Join(dir, "up.lock"), retry.Backoff{Attempts: 1})
	if errors.Is(err, lock.ErrHeld) {
		return nil, fmt.Errorf("another ctl is starting the VM in %s", dir)
	}
	return held, err
}

// install writes the disk under a temporary name, so that a half-written disk is never booted.
func install(ctx context.Context, opts UpOptions) error {
	files := opts.Config
	if len(files) == 0 {
		files = []config.File{{Name: "monok8s.yaml", Data: []byte(DefaultConfig)}}
	}
	loaded, err := config.Load(files...)
	if err != nil {
		return err
	}
	if _, err := addressFor(loaded.Spec.Network.ManagementCIDR); err != nil {
		return err
	}
	var onDisk []disk.File
	for _, f := range files {
		onDisk = append(onDisk, disk.File(f.ForBoot()))
	}
	path := DiskPath(opts.Dir)
	unfinished := path + ".new"
	if err := os.RemoveAll(unfinished); err != nil {
		return err
	}
	findQEMU := func(b board.Board) error {
		_, err := findHost(b.Name, opts.Options)
		return err
	}
	err = disk.Install(ctx, disk.InstallOptions{
		Disk: unfinished, Image: opts.Image, Config: onDisk, InPlace: true, CheckBoard: findQEMU,
	})
	if err != nil {
		return errors.Join(err, os.RemoveAll(unfinished))
	}
	return os.Rename(unfinished, path)
}

func (vm *VM) waitForNode(ctx context.Context, opts UpOptions, attached bool) (Node, error) {
	report, err := vm.waitForReady(ctx, opts.Progress, attached)
	if err != nil {
		return Node{}, err
	}
	for _, problem := range report.Problems {
		fmt.Fprintln(opts.Progress, "The node reports:", text.Printable(problem))
	}
	node := Node{VM: vm, Name: report.Node, Version: report.Version, Slot: report.Slot}
	if report.Kubernetes == "" {
		return node, nil
	}
	kubeconfig, err := vm.Kubeconfig(ctx)
	if err != nil {
		return Node{}, err
	}
	node.Kubeconfig = opts.Kubeconfig
	return node, durable.WriteFile(opts.Kubeconfig, kubeconfig, 0o600)
}

// waitForReady copies the console to progress until the node says that it's Ready.
func (vm *VM) waitForReady(ctx context.Context, progress io.Writer, ask bool) (status.Report, error) {
	console := vm.Console()
	console.Echo = progress
	if ask {
		console.SkipToNow()
	}
	for ; ; ask = false {
		if !ask {
			if _, _, err := console.Expect(ctx, ReadyLine); err != nil {
				return status.Report{}, err
			}
		}
		if err := vm.Console().Reclaim(ctx); err != nil {
			return status.Report{}, err
		}
		// With no report, the agent is starting, and the console will say when it's Ready.
		if report, err := vm.Status(ctx); err == nil && report.Booted() {
			return report, nil
		} else if err != nil && !ask {
			return status.Report{}, err
		}
	}
}

// refuseOtherBoard fails early for a release that can't boot in QEMU. It leaves other problems with the file to the
// install, because an existing disk doesn't need the file.
func refuseOtherBoard(ctx context.Context, release string) error {
	if m, err := image.Peek(ctx, release); err == nil && m != nil && m.Board != "" {
		if _, err := machineFor(m.Board, false); err != nil {
			return fmt.Errorf("%s: %w", image.Redact(release), err)
		}
	}
	return nil
}
