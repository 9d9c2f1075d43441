// Package provision owns what an operator does to a cluster from a workstation: create its secrets and its nodes' boot
// files, add a node, remove one, and restore it to a blank disk.
package provision

import (
	"cmp"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

const secretsFormat = 1

const secretsHead = `# Whoever has this file has the whole cluster. Keep it safe: it makes a new admin
# kubeconfig with: ctl create kubeconfig --secrets THIS_FILE
`

// Secrets is the secrets file.
type Secrets struct {
	Format            int    `json:"format"`
	ClusterName       string `json:"clusterName"`
	APIServerEndpoint string `json:"apiServerEndpoint"`
	BootstrapToken    string `json:"bootstrapToken"`
	ClusterKeys       string `json:"clusterKeys"`
}

// ReadSecrets reads the secrets file. Its errors never quote the file's content.
func ReadSecrets(path string) (s Secrets, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return s, err
	}
	switch err := yaml.Unmarshal(text, &s); {
	case s.Format > secretsFormat:
		return s, fmt.Errorf("%s has format %d, from a newer ctl than this one", path, s.Format)
	case err != nil || s.Format != secretsFormat || s.ClusterName == "" || s.APIServerEndpoint == "":
		return s, fmt.Errorf("%s is damaged, or is not the secrets.yaml that `ctl create cluster` wrote", path)
	}
	if _, err := keys.Parse(s.ClusterKeys); err != nil {
		return s, fmt.Errorf("%s: clusterKeys %w", path, err)
	}
	return s, nil
}

// Kubeconfig returns an admin's kubeconfig that is valid for a year. A non-empty endpoint overrides the cluster's.
func (s Secrets) Kubeconfig(endpoint string) ([]byte, error) {
	return s.kubeconfig(endpoint, keys.Admin, keys.Year)
}

// RecoveryKubeconfig is Kubeconfig for a cluster that has retired that credential. Nothing can revoke this one, so it
// lasts an hour.
func (s Secrets) RecoveryKubeconfig(endpoint string) ([]byte, error) {
	return s.kubeconfig(endpoint, keys.Agent, time.Hour)
}

func (s Secrets) kubeconfig(endpoint string, subject pkix.Name, lifetime time.Duration) ([]byte, error) {
	set, err := keys.Parse(s.ClusterKeys)
	if err != nil {
		return nil, err
	}
	config := &rest.Config{Host: "https://" + state.WithPort(cmp.Or(endpoint, s.APIServerEndpoint))}
	config.CAData = set.CA()
	if config.CertData, config.KeyData, err = set.Sign(subject, lifetime); err != nil {
		return nil, err
	}
	return clientcmd.Write(pki.Kubeconfig(s.ClusterName, config))
}

func (s Secrets) text() ([]byte, error) {
	text, err := yaml.Marshal(s)
	if err != nil {
		return nil, errors.New("the secrets can't be written as YAML")
	}
	return append([]byte(secretsHead), text...), nil
}

// newToken returns a bootstrap token: an ID and a secret, with a dot between.
func newToken() string { return strings.ToLower(rand.Text()[:6] + "." + rand.Text()[:16]) }
