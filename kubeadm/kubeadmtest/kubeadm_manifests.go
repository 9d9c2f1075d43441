package kubeadmtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/patch"
	"monok8s.io/monok8s/kubeadm/state"
)

// kubePods are the static pods other than etcd.
var kubePods = []string{state.APIServerPod, state.ControllerManagerPod, state.SchedulerPod}

func (k *invocation) writeManifests(pods ...string) (err error) {
	for _, name := range pods {
		err = errors.Join(err, writeFile(k.outputDir(state.ManifestDir)+"/"+name+".yaml", toYAML(corev1.Pod{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem},
			Spec:       corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{k.container(name)}},
		})))
	}
	return err
}

func (k *invocation) container(name string) corev1.Container {
	address, tag := k.LocalAPIEndpoint.AdvertiseAddress, k.KubernetesVersion
	command, settings := []string{name}, k.Scheduler
	switch name {
	case state.EtcdPod:
		settings, tag = k.Etcd.Local, k.Etcd.Local.ImageTag
		command = append(command, "--name="+k.NodeRegistration.Name, "--initial-advertise-peer-urls=https://"+address+":2380")
	case state.APIServerPod:
		command, settings = append(command, "--advertise-address="+address), k.APIServer
	case state.ControllerManagerPod:
		command, settings = append(command, "--cluster-cidr="+k.Networking.PodSubnet), k.ControllerManager
	}
	for _, arg := range settings.ExtraArgs {
		command = append(command, "--"+arg.Name+"="+arg.Value)
	}
	if slices.Contains(kubeadm.ElectedPods, name) && !slices.Contains(command, "--leader-elect=false") {
		command = append(command, "--leader-elect=true")
	}
	return corev1.Container{Name: name, Image: k.ImageRepository + "/" + name + ":" + tag, Command: command}
}

// upgradePods replaces one pod after another. If one doesn't come up, all get their old manifests back.
func (k *invocation) upgradePods() error {
	n := k.node
	server := n.running(state.APIServerPod)
	if server == nil {
		return errors.New("the node runs no API server")
	}
	k.LocalAPIEndpoint.AdvertiseAddress = server.address()
	old := state.FileSet{}
	for _, name := range kubePods {
		old[state.Manifest(name)] = n.read(state.Manifest(name))
		if err := k.writeManifests(name); err != nil {
			return err
		}
		n.cluster.settle()
		if p := n.running(name); p == nil || p.Image != k.container(name).Image {
			return errors.Join(fmt.Errorf("the new %s didn't come up", name), n.Root.WriteFiles(old))
		}
	}
	return nil
}

// outputDir returns where the files of one of the node's folders go.
func (k *invocation) outputDir(folder string) string {
	for _, entry := range k.env {
		if dryRun, found := strings.CutPrefix(entry, "KUBEADM_INIT_DRYRUN_DIR="); found {
			return dryRun
		}
	}
	return k.node.Root.Path(folder)
}

func (k *invocation) writeKubeletSettings() error {
	settings := k.documents[patch.Kubelet] + "\nkubeletVersion: " + k.KubernetesVersion + "\n"
	return writeFile(k.outputDir(state.KubeletDir)+"/config.yaml", []byte(settings))
}
