package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"monok8s.io/monok8s/internal/command"
)

// condaProgram is a program of conda-forge's. It is linked statically, so it runs outside its environment.
type condaProgram struct{ pkg, name string }

var (
	helm   = condaProgram{"kubernetes-helm", "helm"}
	minio  = condaProgram{"minio-server", "minio"}
	restic = condaProgram{"restic", "restic"}

	// condaPrograms has those of each target. Debian 12 lacks them, or has an old version.
	condaPrograms = map[string][]condaProgram{"test": {helm, minio}, "unit": {helm, minio}, "bench": {minio, restic}}
)

// ensure installs the program in binDir if it is not on the PATH.
func (p condaProgram) ensure(ctx context.Context, binDir string, root bool, log io.Writer) error {
	if _, err := exec.LookPath(p.name); err == nil {
		return nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil || !root {
		return fmt.Errorf("%s is missing; put it on the PATH, for example with:\n\n"+
			"  micromamba create -y -p DIR -c conda-forge %s && sudo install DIR/bin/%[1]s %[3]s", p.name, p.pkg, binDir)
	}
	fmt.Fprintln(log, "Installing", p.pkg)
	dir, err := os.MkdirTemp("", p.name)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	prefix := filepath.Join(dir, "env")
	_, err = command.Run(ctx, "micromamba", "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge",
		p.pkg)
	if err != nil {
		return err
	}
	_, err = command.Run(ctx, "install", filepath.Join(prefix, "bin", p.name), binDir)
	return err
}
