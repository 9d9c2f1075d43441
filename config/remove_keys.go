package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"monok8s.io/monok8s/internal/textfile"
)

// ClusterKeysIn returns the spec.clusterKeys of some files, or "" if they have none or are no valid config.
func ClusterKeysIn(files []File) string {
	if config, err := Load(files...); err == nil {
		return config.Spec.ClusterKeys
	}
	return ""
}

// WithoutClusterKeys returns the files with an empty spec.clusterKeys, and the value that they had. All else stays.
func WithoutClusterKeys(files []File) (without []File, keys string, err error) {
	config, err := Load(files...)
	if err != nil {
		return nil, "", fmt.Errorf("the boot partition's files are no valid config, "+
			"so correct them on another computer:\n%w", err)
	}
	if keys, without = config.Spec.ClusterKeys, slices.Clone(files); keys == "" {
		return without, "", nil
	}
	for i, f := range files {
		// Load has decoded it already.
		if text, _ := textfile.Decode(f.Data); bytes.Contains(text, []byte(keys)) {
			without[i].Data = bytes.ReplaceAll(text, []byte(keys), nil)
		}
	}
	config.Spec.ClusterKeys = ""
	if next, err := Load(without...); err != nil || !same(config, next) {
		return nil, "", errors.New("spec.clusterKeys is not one value on one line, so remove it on another computer")
	}
	return without, keys, nil
}

// KeepOver keeps the config in force while the boot files are either of two sets, so that one can replace the other.
func (s Store) KeepOver(before, after []File) error {
	r, err := readRecord(s.path())
	if err != nil || r.Config == nil {
		return cmp.Or(err, errors.New("the node has no saved config"))
	}
	r.AppliedOver, r.AlsoOver = fingerprint(after), fingerprint(before)
	return writeRecord(s.path(), r)
}
