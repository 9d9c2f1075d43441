package kubeadm

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

// phaseTimeout is above the longest wait that kubeadm is configured for.
const phaseTimeout = 20 * time.Minute

// kubeadm runs the release's own.
func (c Cluster) kubeadm(ctx context.Context, in input, env []string, args ...string) error {
	config, err := c.render(in)
	if err != nil {
		return err
	}
	file := c.path(c.runDir() + "/" + in.file)
	err = errors.Join(durable.MkdirAll(c.patchDir()), durable.WriteFile(file, config, 0o600))
	for _, p := range c.patches() {
		err = errors.Join(err, durable.WriteFile(filepath.Join(c.patchDir(), p.target+".json"), []byte(p.body), 0o600))
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	program := filepath.Join(cmp.Or(c.Programs, c.Root), kubeadmProgram)
	_, err = command.Command{Name: program, Args: append(args, "--config", file), Env: env, Output: c.Log, Log: c.Log}.Run(ctx)
	return err
}

// sync leaves out the kubelet's folders for pods, whose volumes may be anywhere.
func (c Cluster) sync() error {
	err := durable.SyncTree(c.path(paths.Kubernetes))
	for _, path := range c.glob(filepath.Dir(kubeletDir), kubeletDir, kubeletDir+"/*.yaml", kubeletDir+"/pki", kubeletDir+"/pki/*") {
		err = errors.Join(err, durable.Sync(path))
	}
	return err
}

func (c Cluster) glob(patterns ...string) (found []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(c.path(pattern)) // Fails only on a malformed pattern.
		found = append(found, matches...)
	}
	return found
}

// Patience lengthens a wait on slow hardware.
func (c Cluster) Patience(d time.Duration) time.Duration {
	if c.Spec.SlowHardware {
		return 5 * d
	}
	return d
}
