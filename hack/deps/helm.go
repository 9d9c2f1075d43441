package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"monok8s.io/monok8s/internal/command"
)

// helmPackage is conda-forge's, because Debian 12 has none. Its program is linked statically.
const helmPackage = "kubernetes-helm"

// ensureHelm installs helm in binDir if it is not on the PATH.
func ensureHelm(ctx context.Context, binDir string, root bool, log io.Writer) error {
	if _, err := exec.LookPath("helm"); err == nil {
		return nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil || !root {
		return errors.New("helm is missing; put Helm 3 or later on the PATH, for example with:\n\n" +
			"  micromamba create -y -p DIR -c conda-forge " + helmPackage + " && sudo install DIR/bin/helm " + binDir)
	}
	fmt.Fprintln(log, "Installing", helmPackage)
	dir, err := os.MkdirTemp("", "helm")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	prefix := filepath.Join(dir, "env")
	_, err = command.Run(ctx, "micromamba", "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge",
		helmPackage)
	if err != nil {
		return err
	}
	_, err = command.Run(ctx, "install", filepath.Join(prefix, "bin", "helm"), binDir)
	return err
}
