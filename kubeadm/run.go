package kubeadm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/patch"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

const (
	kubeadmProgram = "/usr/bin/kubeadm"
	kubeletProgram = "/usr/bin/kubelet"

	// phaseTimeout is above the longest wait that kubeadm is configured for.
	phaseTimeout = 20 * time.Minute
)

// runner runs the release's kubeadm, with a configuration made from the cluster's spec.
type runner struct {
	cluster Cluster
	// etcdArgs are added to etcd's command line, by the one phase that writes its manifest.
	etcdArgs []arg
	// elects keeps slowHardware from turning leader election off.
	elects bool
	// forKubelet leaves out the flags that a running control plane may gain, because the kubelet's settings don't change.
	forKubelet bool
	// env is added to kubeadm's environment.
	env []string
	// asAgent gives kubeadm the agent's credential in place of admin.conf, which needs a binding.
	asAgent bool
}

// dir is the folder of kubeadm's input. It is in memory, because the input holds the token.
func (r runner) dir() string { return r.cluster.Root.Path(paths.Run + "/kubeadm" + r.cluster.Slot) }

func (r runner) patchDir() string { return r.dir() + "/patches" }

// discoveryFile is the kubeconfig with which kubeadm reaches the cluster that the node joins.
func (r runner) discoveryFile() string { return r.dir() + "/discovery.conf" }

// initPhase runs `kubeadm init phase`. Here and below, spaces separate the arguments.
func (r runner) initPhase(ctx context.Context, args string) error {
	return r.run(ctx, initInput, "init phase "+args)
}

// dryRun runs phases of `kubeadm init`, and returns the files that they would write, by their base names. It is the
// only way to make kubeadm write to another folder.
func (r runner) dryRun(ctx context.Context, phases ...string) (map[string][]byte, error) {
	dir := r.dir() + "/dry-run"
	r.env = []string{"KUBEADM_INIT_DRYRUN_DIR=" + dir}
	defer func() { _ = os.RemoveAll(dir) }() // The folder is in memory, so a reboot removes it too.
	if err := durable.MkdirAll(dir); err != nil {
		return nil, err
	}
	for _, phase := range phases {
		if err := r.initPhase(ctx, phase+" --dry-run"); err != nil {
			return nil, err
		}
	}
	written, err := state.Root(dir).ReadFiles("*.yaml")
	files := map[string][]byte{}
	for name, data := range written {
		files[filepath.Base(name)] = data
	}
	return files, err
}

// joinPhase runs `kubeadm join phase`.
func (r runner) joinPhase(ctx context.Context, args string) error {
	return r.run(ctx, joinInput, "join phase "+args)
}

func (r runner) run(ctx context.Context, in input, args string) error {
	file, err := r.writeInput(in)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	c, words := r.cluster, append(strings.Fields(args), "--config", file)
	if r.asAgent {
		kubeconfig := r.dir() + "/agent.conf"
		text, err := pki.AgentKubeconfig(c.Root)
		if err != nil {
			return err
		}
		if err := durable.WriteFile(kubeconfig, text, 0o600); err != nil {
			return err
		}
		defer func() { _ = os.Remove(kubeconfig) }() // The file is in memory, so a reboot removes it too.
		words = append(words, "--kubeconfig", kubeconfig)
	}
	_, err = c.Tools.Run(ctx, command.Command{
		Name: filepath.Join(cmp.Or(c.Programs, string(c.Root)), kubeadmProgram),
		Args: words, Env: r.env, Output: c.Log, Log: c.Log,
	})
	return err
}

// writeInput writes the file for kubeadm's --config, and the pod patches that it refers to.
func (r runner) writeInput(in input) (file string, err error) {
	config, err := r.render(in)
	if err != nil {
		return "", err
	}
	file = filepath.Join(r.dir(), in.file)
	err = errors.Join(durable.MkdirAll(r.patchDir()), durable.WriteFile(file, config, 0o600))
	for target, fields := range r.podPatches() {
		text, encodeErr := json.Marshal(fields)
		err = errors.Join(err, encodeErr, durable.WriteFile(filepath.Join(r.patchDir(), target+".json"), text, 0o600))
	}
	return file, err
}

// render returns an input with the user's patches applied.
func (r runner) render(in input) ([]byte, error) {
	var documents [][]byte
	for _, document := range in.documents(r) {
		text, err := yaml.Marshal(document)
		if err != nil {
			return nil, err
		}
		documents = append(documents, text)
	}
	forKubeadm, kubeadmErr := patch.Parse(r.cluster.Spec.KubeadmPatch, "")
	forKubelet, kubeletErr := patch.Parse(r.cluster.Spec.KubeletPatch, patch.Kubelet)
	if err := errors.Join(kubeadmErr, kubeletErr); err != nil {
		return nil, err
	}
	return patch.Apply(bytes.Join(documents, []byte("---\n")), append(forKubeadm, forKubelet...))
}
