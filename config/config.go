// Package config reads, defaults and checks a node's configuration, and stores the one in force. It doesn't look at
// the machine that it runs on, so a workstation accepts the same files as a node.
package config

import (
	"errors"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/textfile"
)

const kind = "MonoKSConfig"

// Load reads a YAML file and then an env file, in whatever order they are given. Either may be missing. It fills in
// every default except those that depend on the machine: the node name, hostname, advertise address and runtime
// endpoint. Its error has a line for each problem, and never quotes a secret.
func Load(files ...File) (*v1alpha1.MonoKSConfig, error) {
	config, _, err := Check(files...)
	return config, err
}

// Check is like Load, but also returns warnings about settings that are valid but probably unintended.
func Check(files ...File) (config *v1alpha1.MonoKSConfig, warnings []string, err error) {
	return newLoader().load(files)
}

func (l *loader) load(files []File) (*v1alpha1.MonoKSConfig, []string, error) {
	for _, s := range l.sources(files) {
		if s.env {
			l.readEnv(s)
		} else {
			l.readYAML(s)
		}
	}
	setDefaults(l.config)
	l.checkTogether()
	if err := l.problems.err(); err != nil {
		return nil, nil, err
	}
	return l.config, l.warnings.lines(), nil
}

// loader builds a config from its files, and collects their errors.
type loader struct {
	config *v1alpha1.MonoKSConfig
	fields []field
	// inForce has the secrets that Kept stands for. It is nil for boot files.
	inForce *v1alpha1.MonoKSConfig
	// patching is set if config started as a copy of inForce.
	patching bool
	// origins has the place that last set each field, by path.
	origins map[string]place
	// faulty has the paths whose values were refused, and unreadable is set if a whole file was. Rules about several
	// fields skip those, because they would only repeat the error in misleading words.
	faulty     map[string]bool
	unreadable bool

	problems, warnings report
}

func newLoader() *loader {
	config := new(v1alpha1.MonoKSConfig)
	return &loader{config: config, fields: fieldsOf(config), origins: map[string]place{}, faulty: map[string]bool{}}
}

func (l *loader) refuseFile(at place, err error) {
	if inLine, ok := errors.AsType[*textfile.LineError](err); ok {
		at.line, err = inLine.Line, errors.New(inLine.Cause)
	}
	l.unreadable = true
	l.problems.add(at, err)
}
