package patch

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Changeable are the paths in a ClusterConfiguration that can change on a running cluster: the settings of the control
// plane's four pods.
var Changeable = []string{
	"apiServer", "controllerManager", "scheduler", "etcd.local.extraArgs", "etcd.local.extraEnvs",
}

// Fixed returns a text of patches without what is Changeable. Two texts that differ only in that, or in their layout,
// give the same result.
func Fixed(text string) (string, error) {
	documents, err := Parse(text, "")
	var kept []string
	for _, d := range documents {
		if d.kind == "ClusterConfiguration" {
			for _, path := range Changeable {
				remove(d.root, strings.Split(path, "."))
			}
		}
		remove(d.root, []string{"apiVersion"})
		if len(d.root.Content) <= 2 { // It has only its kind.
			continue
		}
		var fields map[string]any // A map is written in the order of its keys, and without comments.
		decodeErr := d.root.Decode(&fields)
		encoded, encodeErr := yaml.Marshal(fields)
		kept, err = append(kept, string(encoded)), errors.Join(err, decodeErr, encodeErr)
	}
	return strings.Join(kept, "---\n"), err
}

// remove removes the value at a path of keys, and each map on the way that is then empty.
func remove(mapping *yaml.Node, keys []string) {
	if mapping.Kind != yaml.MappingNode || indexOf(mapping, keys[0]) < 0 {
		return
	}
	i := indexOf(mapping, keys[0])
	if value := mapping.Content[i+1]; len(keys) > 1 {
		remove(value, keys[1:])
		if value.Kind != yaml.MappingNode || len(value.Content) > 0 {
			return
		}
	}
	mapping.Content = slices.Delete(mapping.Content, i, i+2)
}

// Copy copies the values at some paths of config's ClusterConfiguration to another. It removes those that config lacks.
func Copy(to *yaml.Node, config []byte, paths ...string) error {
	documents, err := read(config)
	i := slices.IndexFunc(documents, func(d Document) bool { return d.kind == "ClusterConfiguration" })
	if i < 0 {
		return errors.Join(errors.New("there is no ClusterConfiguration"), err)
	}
	for _, path := range paths {
		keys, value := strings.Split(path, "."), documents[i].root
		for _, key := range keys {
			if value == nil || value.Kind != yaml.MappingNode {
				value = nil
				break
			}
			value = lookup(value, key)
		}
		remove(to, keys)
		if value == nil {
			continue
		}
		for _, key := range slices.Backward(keys) {
			value = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: key}, value}}
		}
		merge(to, value)
	}
	return nil
}

// Entries names each flag, variable and volume that a ClusterConfiguration adds to the control plane's pods.
func Entries(config []byte) (entries []string) {
	type named []struct{ Name string }
	type extras struct {
		Args    named `yaml:"extraArgs"`
		Envs    named `yaml:"extraEnvs"`
		Volumes named `yaml:"extraVolumes"`
	}
	var cluster struct {
		APIServer         extras `yaml:"apiServer"`
		ControllerManager extras `yaml:"controllerManager"`
		Scheduler         extras
		Etcd              struct{ Local extras }
	}
	documents, _ := read(config) // kubeadm reports a config that it can't read.
	for _, d := range documents {
		if d.kind == "ClusterConfiguration" {
			_ = d.root.Decode(&cluster) // As above.
		}
	}
	add := func(pod string, e extras) {
		for _, entry := range slices.Concat(e.Args, e.Envs, e.Volumes) {
			entries = append(entries, pod+"'s "+entry.Name)
		}
	}
	add("apiServer", cluster.APIServer)
	add("controllerManager", cluster.ControllerManager)
	add("scheduler", cluster.Scheduler)
	add("etcd", cluster.Etcd.Local)
	return entries
}
