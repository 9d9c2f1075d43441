package encryption

import (
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"monok8s.io/monok8s/kubeadm/state"
)

// These types have the fields of Kubernetes' EncryptionConfiguration that are used.
type (
	configuration struct {
		metav1.TypeMeta
		Resources [1]resources `json:"resources"`
	}
	resources struct {
		Resources []string   `json:"resources"`
		Providers []provider `json:"providers"`
	}
	provider struct {
		Identity  *struct{}  `json:"identity,omitempty"`
		Secretbox *secretbox `json:"secretbox,omitempty"`
	}
	secretbox struct {
		Keys [1]key `json:"keys"`
	}
	key struct {
		Name   string `json:"name"`
		Secret []byte `json:"secret"`
	}
)

// File returns the content of state.EncryptionConfig. An API server writes with the first provider, and reads with all.
// Plain text stays readable, for a restore from before the encryption.
func (r Record) File(root state.Root) ([]byte, error) {
	text, err := os.ReadFile(root.Path(state.PKIDir + "/ca.key"))
	if err != nil {
		return nil, err
	}
	private, err := keyutil.ParsePrivateKeyPEM(text)
	if err != nil {
		return nil, fmt.Errorf("the CA's key: %w", err)
	}
	seed, err := x509.MarshalPKCS8PrivateKey(private) // Unlike PEM, this is the same on every control plane.
	if err != nil {
		return nil, err
	}
	providers := []provider{{Identity: new(struct{})}}
	for _, name := range r.Keys {
		secret, err := hkdf.Key(sha256.New, seed, nil, "monok8s secrets "+name, 32)
		if err != nil {
			return nil, err
		}
		at := len(providers)
		if name == r.Write {
			at = 0
		}
		providers = slices.Insert(providers, at, provider{Secretbox: &secretbox{[1]key{{name, secret}}}})
	}
	return json.MarshalIndent(configuration{
		metav1.TypeMeta{APIVersion: "apiserver.config.k8s.io/v1", Kind: "EncryptionConfiguration"},
		[1]resources{{[]string{"secrets"}, providers}},
	}, "", "  ")
}

// Own returns the Keys and Write of a node's file. They are empty if that is missing or damaged.
func Own(root state.Root) (r Record) {
	var c configuration
	if text, err := os.ReadFile(root.Path(state.EncryptionConfig)); err != nil || json.Unmarshal(text, &c) != nil {
		return r
	}
	for i, p := range c.Resources[0].Providers {
		switch {
		case p.Secretbox == nil:
		case p.Secretbox.Keys[0].Name == "": // In a Record, that name would mean plain text.
			return Record{}
		case i == 0:
			r.Write = p.Secretbox.Keys[0].Name
		default:
			r.Keys = append(r.Keys, p.Secretbox.Keys[0].Name)
		}
	}
	if r.Write != "" {
		r.Keys = append(r.Keys, r.Write)
	}
	return r
}
