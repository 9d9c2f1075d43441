package config

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/api/v1alpha1"
)

// reservedServices are the names of the node's own services and logs.
var reservedServices = []string{"agent", "init", "console", "kubelet", "kubeadm", "containerd", "crio"}

func (l *loader) setServices(f field, list entry) {
	l.config.Spec.Services = nil
	seen := map[string]int{}
	for _, item := range l.items(list) {
		if !l.shaped(item, yaml.MappingNode) {
			continue
		}
		var service v1alpha1.ServiceSpec
		missing := []string{"name", "command"}
		for _, e := range l.entries(item) {
			key, like := nearest(e.key, []string{"name", "command"})
			if like {
				missing = slices.DeleteFunc(missing, func(name string) bool { return name == key })
			}
			switch e.key {
			case "name":
				service.Name = l.serviceName(f, e, seen)
			case "command":
				service.Command = l.serviceCommand(f, e)
			default:
				l.accept(f, e.at, unknown("field", key, like))
			}
		}
		for _, key := range missing {
			l.accept(f, item.at, fmt.Errorf("has no %s; a service needs a name and a command", key))
		}
		l.config.Spec.Services = append(l.config.Spec.Services, service)
	}
}

func (l *loader) serviceName(f field, e entry, seen map[string]int) string {
	name, err := member(e.node)
	switch {
	case err != nil:
	case slices.Contains(reservedServices, name):
		err = fmt.Errorf("%q is one of the node's own services; choose another name", name)
	case seen[name] > 0:
		err = fmt.Errorf("%s already names the service on line %d; choose another name", quote(name), seen[name])
	default:
		seen[name], err = e.at.line, checkDNSLabel(name)
	}
	l.accept(f, e.at, err)
	return name
}

func (l *loader) serviceCommand(f field, e entry) (command []string) {
	if !l.shaped(e, yaml.SequenceNode) {
		return nil
	}
	if len(e.node.Content) == 0 {
		l.accept(f, e.at, errors.New("is empty; list the program's absolute path and then its arguments"))
	}
	for i, item := range l.items(e) {
		word, err := member(item.node)
		if err == nil {
			err = checkText(word)
		}
		if err == nil && i == 0 && !path.IsAbs(word) {
			// Don't quote it: a whole command line may be here by mistake, and an argument may be a password.
			err = errors.New("is not an absolute path; " +
				"give the program's whole path, such as /bin/sh, and each argument as its own item")
		}
		l.accept(f, item.at, err)
		command = append(command, word)
	}
	return command
}
