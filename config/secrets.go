package config

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
)

// Kept is the placeholder for a secret in a config that will be edited and applied again.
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

// SetsSecret reports whether a text gives a value to one of a config's secret fields, in YAML, in JSON or as an env
// line. The text doesn't have to be a valid config.
func SetsSecret(text []byte) bool {
	var names []string
	for _, f := range fieldsOf(new(v1alpha1.MonoKSConfig)) {
		// Many texts have the word "login".
		if f.secret && (f.path != pathBackupLogin || bytes.Contains(bytes.ToLower(text), []byte("backup"))) {
			names = append(names, lastName(f.path), f.envKey())
		}
	}
	key := `(?m)^[^#\n]*\b(` + strings.Join(names, "|") + `)["']?[ \t]*[:=]`
	// A value is not empty, a comment or Kept. On the next line, a word with a colon is another key.
	setting := key + `([ \t]*["']?[^\s"'#<]|\s+[^\s:#<]+$)`
	return regexp.MustCompile(setting).Match(text)
}

// secretsOf returns the secret fields that are set.
func secretsOf(config *v1alpha1.MonoKSConfig) []field {
	if config == nil {
		return nil
	}
	return slices.DeleteFunc(fieldsOf(config), func(f field) bool { return !f.secret || *f.text == "" })
}

func (l *loader) copySecret(f field) error {
	for _, old := range secretsOf(l.inForce) {
		if old.path == f.path {
			*f.text = *old.text
			return nil
		}
	}
	return errors.New(Kept + " stands for a secret only in `ctl config apply`, on a node that has one; " +
		"give the value itself")
}
