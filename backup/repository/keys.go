package repository

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
)

// ParseRecipients reads age's public keys.
func ParseRecipients(keys ...string) ([]age.Recipient, error) {
	lines := strings.Join(keys, "\n")
	if strings.Contains(strings.ToUpper(lines), "AGE-SECRET-KEY") {
		return nil, errors.New("is a secret key, which must stay off the node; give its public key, from `age-keygen -y`")
	}
	//nolint:staticcheck // Keys that are not post-quantum are accepted too, because an older age-keygen makes no others.
	recipients, err := age.ParseRecipients(strings.NewReader(lines))
	if err == nil {
		_, err = age.Encrypt(io.Discard, recipients...) // Some kinds of key can't be mixed.
	}
	if err != nil {
		return nil, fmt.Errorf("is not a public key from age-keygen, which starts with age1: %w", err)
	}
	return recipients, nil
}

// ParseKey reads the text of a file from age-keygen.
func ParseKey(key string) ([]age.Identity, error) {
	identities, err := age.ParseIdentities(strings.NewReader(key))
	if err != nil {
		// The library's error could quote the file.
		return nil, errors.New("the key is not a file from age-keygen, with a line that starts with AGE-SECRET-KEY-")
	}
	return identities, nil
}
