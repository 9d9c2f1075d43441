package kubeadmtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/kubeadm/state"
)

// UnknownFlag is the name of a flag that makes a static pod crash.
const UnknownFlag = "no-such-flag"

// FileFlag is the name of a flag whose value is a file. A static pod crashes if that is missing when it starts.
const FileFlag = "policy-file"

// pod is a static pod that the kubelet has started.
type pod struct {
	manifest []byte
	corev1.Container
	// crash is why the pod keeps crashing, or nil while it runs.
	crash error

	// These two are etcd's. It answers only once it has had a quorum.
	member    *etcdMember
	hadQuorum bool
}

func (p *pod) flag(name string) string { return flag(p.Command, name) }

// address is where etcd or the API server listens.
func (p *pod) address() string {
	return cmp.Or(p.flag("advertise-address"), hostOf(p.flag("initial-advertise-peer-urls")))
}

func hostOf(rawURL string) string {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}

// StopPod stops a static pod. A kubelet that runs starts it again.
func (n *Node) StopPod(ctx context.Context, name string) error {
	if err := n.fault(ctx, "stop "+name); err != nil {
		return err
	}
	defer n.cluster.enter()()
	delete(n.pods, name)
	return nil
}

// PodRuns returns nil if a static pod runs. For one that crashes, it returns cri.ErrCrashing.
func (n *Node) PodRuns(name string) error {
	defer n.cluster.enter()()
	return n.podRuns(name)
}

// PodImage returns the image of a static pod, or "" if that doesn't run.
func (n *Node) PodImage(name string) string {
	defer n.cluster.enter()()
	if p := n.running(name); p != nil {
		return p.Image
	}
	return ""
}

func (n *Node) podRuns(name string) error {
	switch p := n.pods[name]; {
	case p == nil:
		return fmt.Errorf("%s has not started", name)
	case p.crash != nil:
		return fmt.Errorf("%s %w: %w", name, cri.ErrCrashing, p.crash)
	}
	return nil
}

func (n *Node) running(name string) *pod {
	if p := n.pods[name]; p != nil && p.crash == nil {
		return p
	}
	return nil
}

// syncPods makes the pods follow the manifests. Like the real kubelet, this one stops no pod until it has reached the
// API.
func (n *Node) syncPods() {
	if n.kubelet == nil {
		return
	}
	for _, name := range state.StaticPods {
		if n.running(name) != nil && !n.kubelet.reported {
			continue
		}
		p, manifest := n.pods[name], n.read(state.Manifest(name))
		if p == nil || !bytes.Equal(p.manifest, manifest) {
			p = newPod(manifest)
		}
		if p != nil && p.crash != nil {
			p.crash = n.startPod(name, p)
		}
		n.pods[name] = p
	}
}

// newPod returns nil if the manifest is missing or damaged.
func newPod(manifest []byte) *pod {
	var parsed corev1.Pod
	if manifest == nil || yaml.Unmarshal(manifest, &parsed) != nil || len(parsed.Spec.Containers) == 0 {
		return nil
	}
	return &pod{manifest: manifest, Container: parsed.Spec.Containers[0], crash: errors.New("it has not started")}
}

func (n *Node) startPod(name string, p *pod) (err error) {
	switch {
	case n.cluster.broken[p.Image]:
		return errors.New("its image is broken")
	case p.flag(UnknownFlag) != "":
		return errors.New("unknown flag: --" + UnknownFlag)
	case p.flag(FileFlag) != "" && n.read(p.flag(FileFlag)) == nil:
		return errors.New("no such file: " + p.flag(FileFlag))
	case name == state.EtcdPod:
		p.member, err = n.startEtcd(p)
	case name == state.APIServerPod:
		_, err = n.loadPair("apiserver")
	}
	return err
}
