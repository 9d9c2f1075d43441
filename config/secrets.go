package config

import (
	"errors"
	"slices"

	"monok8s.io/monok8s/api/v1alpha1"
)

// Kept stands in for a secret in a config that is to be edited and applied again.
const Kept = "<kept>"

// Redacted returns a copy of config without its secrets.
func Redacted(config *v1alpha1.MonoKSConfig) *v1alpha1.MonoKSConfig {
	return replaceSecrets(config, "")
}

// Masked returns a copy of config with Kept for each of its secrets.
func Masked(config *v1alpha1.MonoKSConfig) *v1alpha1.MonoKSConfig {
	return replaceSecrets(config, Kept)
}

func replaceSecrets(config *v1alpha1.MonoKSConfig, with string) *v1alpha1.MonoKSConfig {
	if config == nil {
		return nil
	}
	config = config.DeepCopy()
	for _, f := range secretsOf(config) {
		*f.text = with
	}
	return config
}

// Secrets returns the values of config's secrets.
func Secrets(config *v1alpha1.MonoKSConfig) (values []string) {
	for _, f := range secretsOf(config) {
		values = append(values, *f.text)
	}
	return values
}

// secretsOf returns those that are set.
func secretsOf(config *v1alpha1.MonoKSConfig) []field {
	if config == nil {
		return nil
	}
	return slices.DeleteFunc(fieldsOf(config), func(f field) bool { return !f.secret || *f.text == "" })
}

func (l *loader) keep(f field) error {
	for _, old := range secretsOf(l.inForce) {
		if old.path == f.path {
			*f.text = *old.text
			return nil
		}
	}
	return errors.New(Kept + " stands for a secret only in `ctl config apply`, on a node that has one; give the value itself")
}
