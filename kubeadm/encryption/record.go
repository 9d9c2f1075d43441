// Package encryption owns the keys with which the API servers encrypt Secrets in etcd.
//
// A key is derived from the cluster's CA key and the key's name. So only names are shared, and whatever has the CA's key
// has these too: a joining control plane, and a backup.
package encryption

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/kube"
)

// Step is the agent's step that follows the Record.
const Step = "FollowEncryption"

const recordFormat = 1

// InCluster is the record that the control planes follow.
var InCluster = kube.Record[Record]{Name: "monok8s-encryption", Format: recordFormat}

// Record says which keys the cluster has, and how far it is with going over to the last.
type Record struct {
	Format int `json:"format"`
	// Keys are the names, from the oldest. None is ever dropped, because a restore may bring back what it has encrypted.
	Keys []string `json:"keys"`
	// Write is the key for new Secrets. With "", they are plain text.
	Write string `json:"write,omitempty"`
	// Rewritten is the key with which all Secrets have been written.
	Rewritten string `json:"rewritten,omitempty"`
	// Loaded has the control planes whose API servers work with Keys and Write.
	Loaded []string `json:"loaded,omitempty"`
}

// New returns the record of a cluster that has no Secrets yet.
func New() Record {
	var r Record
	r.AddKey()
	r.Write, r.Rewritten = r.Latest(), r.Latest()
	return r
}

// AddKey starts a change to a new key.
func (r *Record) AddKey() {
	r.Format, r.Keys, r.Loaded = recordFormat, append(r.Keys, strings.ToLower(rand.Text()[:12])), nil
}

// Latest returns the newest key, or "" if the cluster doesn't encrypt.
func (r Record) Latest() string {
	if len(r.Keys) == 0 {
		return ""
	}
	return r.Keys[len(r.Keys)-1]
}

// IsSettled reports whether no change is under way.
func (r Record) IsSettled() bool { return r.Write == r.Latest() && r.Rewritten == r.Latest() }

// Adopt adds the keys that a node's API server has. The record lacks them after it was deleted, or etcd was restored.
func (r *Record) Adopt(own Record) {
	for _, name := range own.Keys {
		if !slices.Contains(r.Keys, name) {
			r.Format, r.Keys, r.Loaded = recordFormat, append(r.Keys, name), nil
		}
	}
	if r.Write == "" && own.Write != "" {
		r.Write, r.Loaded = own.Write, nil
	}
}

// Waiting returns the control planes that have yet to load the keys.
func (r Record) Waiting(controlPlanes []string) []string {
	return slices.DeleteFunc(slices.Clone(controlPlanes), func(name string) bool { return slices.Contains(r.Loaded, name) })
}

// MarkLoaded records that a control plane has loaded the keys. Once all can read with the latest, they write with it.
func (r *Record) MarkLoaded(node string, controlPlanes []string) {
	if !slices.Contains(r.Loaded, node) {
		r.Loaded = append(r.Loaded, node)
	}
	if len(r.Waiting(controlPlanes)) == 0 && r.Write != r.Latest() {
		r.Write, r.Loaded = r.Latest(), nil
	}
}

// Describe says what the cluster does with Secrets, or what it waits for.
func (r Record) Describe(controlPlanes []string) string {
	switch waiting := r.Waiting(controlPlanes); {
	case r.Latest() == "":
		return "monok8s doesn't encrypt this cluster's Secrets"
	case r.IsSettled():
		return "all Secrets are encrypted with the key " + r.Latest()
	case len(waiting) == 0:
		return "the Secrets are being rewritten with the key " + r.Latest()
	case r.Write == r.Latest():
		return fmt.Sprintf("waiting for %s to write with the key %s", strings.Join(waiting, ", "), r.Latest())
	default:
		return fmt.Sprintf("waiting for %s to load the key %s", strings.Join(waiting, ", "), r.Latest())
	}
}
