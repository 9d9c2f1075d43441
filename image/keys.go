package image

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"aead.dev/minisign"

	"monok8s.io/monok8s/internal/durable"
)

// PrivateKey signs releases. Printing one shows only its ID.
type PrivateKey struct{ key minisign.PrivateKey }

// PublicKey checks a release's signature.
type PublicKey struct{ key minisign.PublicKey }

// GenerateKey returns a new key.
func GenerateKey() (*PrivateKey, error) {
	_, key, err := minisign.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	return &PrivateKey{key}, nil
}

// Public returns the key that checks k's signatures.
func (k *PrivateKey) Public() PublicKey { return PublicKey{k.key.Public().(minisign.PublicKey)} }

func (k *PrivateKey) String() string { return "private key " + k.Public().ID() }

// Save writes name.key and name.pub in minisign's format, with no password. It never replaces a file, because nodes
// that trust a lost key accept no more releases.
func (k *PrivateKey) Save(name string) error {
	for _, path := range []string{name + ".key", name + ".pub"} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s already exists; choose another name, or move it away", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	private, err := k.key.MarshalText()
	if err != nil {
		return err
	}
	// Replace the library's comment, which calls every key "encrypted".
	_, private, _ = bytes.Cut(private, []byte("\n"))
	if err := durable.WriteFile(name+".key",
		fmt.Appendf(nil, "untrusted comment: minisign secret key, with no password\n%s\n", private), 0o600); err != nil {
		return err
	}
	public := k.Public()
	return durable.WriteFile(name+".pub",
		fmt.Appendf(nil, "untrusted comment: minisign public key %s\n%s\n", public.ID(), public), 0o644)
}

// sign omits minisign's usual timestamp, so that builds are reproducible.
func (k *PrivateKey) sign(message []byte, comment string) []byte {
	return minisign.SignWithComments(k.key, message, comment, "signed by "+k.Public().ID())
}

// Sign returns a signature of a file that is not a release. kind, such as "catalog", is signed with it.
func (k *PrivateKey) Sign(kind string, text []byte) []byte { return k.sign(withKind(kind, text), kind) }

// CheckSignature requires that one of the trusted keys, if there are any, has signed a file with Sign.
func CheckSignature(kind string, text, signature []byte, trusted []PublicKey) error {
	return sealed{name: kind, signed: withKind(kind, text), signature: signature}.checkSignerOf(kind, trusted)
}

func withKind(kind string, text []byte) []byte { return append([]byte("monok8s "+kind+"\n"), text...) }

// ID returns the key's short name, as minisign prints it.
func (k PublicKey) ID() string { return keyID(k.key.ID()) }

// String returns the key as one line of base64.
func (k PublicKey) String() string { return k.key.String() }

func keyID(id uint64) string { return fmt.Sprintf("%016X", id) }

// ReadPrivateKey reads a minisign secret key that has no password.
func ReadPrivateKey(path string) (*PrivateKey, error) {
	text, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	if minisign.IsEncrypted(text) {
		return nil, fmt.Errorf("%s has a password; remove it from a copy with 'minisign -C -W -s COPY', and use that", path)
	}
	k := new(PrivateKey)
	if k.key.UnmarshalText(text) != nil {
		return nil, fmt.Errorf("%s is not a private key; use the .key file that 'ctl image keygen' writes", path)
	}
	if probe := []byte("probe"); !minisign.Verify(k.Public().key, probe, k.sign(probe, "")) {
		return nil, fmt.Errorf("%s is damaged: its signatures would not verify", path)
	}
	return k, nil
}

// ReadPublicKey reads a minisign public key.
func ReadPublicKey(path string) (PublicKey, error) {
	text, err := readKeyFile(path)
	if err != nil {
		return PublicKey{}, err
	}
	var k PublicKey
	if k.key.UnmarshalText(text) != nil {
		return PublicKey{}, fmt.Errorf("%s is not a public key; use the .pub file that 'ctl image keygen' writes", path)
	}
	return k, nil
}

// ParsePublicKey reads a key as String gives it: the last line of its file.
func ParsePublicKey(text string) (PublicKey, error) {
	var k PublicKey
	if strings.ContainsAny(text, " \r\n") || k.key.UnmarshalText([]byte(text)) != nil {
		// Don't quote the text, because it may be a private key.
		return PublicKey{}, errors.New("not a public key; give the last line of the .pub file that 'ctl image keygen' " +
			"writes, which starts with RW")
	}
	return k, nil
}

// readKeyFile reads at most 4 KiB, because path may be a release that was given by mistake.
func readKeyFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 4096))
	return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))), err
}

// signer returns the ID of the key that the signature names, or "" for none.
// That is only a claim until checkSigner has passed with trusted keys.
func (s sealed) signer() string {
	var signature minisign.Signature
	if signature.UnmarshalText(s.signature) != nil {
		return ""
	}
	return keyID(signature.KeyID)
}

// checkSigner requires a signature by one of the trusted keys, if there are any.
func (s sealed) checkSigner(trusted []PublicKey) error { return s.checkSignerOf("release", trusted) }

func (s sealed) checkSignerOf(kind string, trusted []PublicKey) error {
	if len(trusted) == 0 {
		return nil
	}
	signer := s.signer()
	if signer == "" {
		return fmt.Errorf("the %s is not signed, and needs a signature by a trusted key (%s)", kind, keyIDs(trusted))
	}
	err := fmt.Errorf("the %s's signature is by key %s, which is not trusted (trusted: %s)", kind, signer,
		keyIDs(trusted))
	for _, k := range trusted {
		if minisign.Verify(k.key, s.signed, s.signature) {
			return nil
		}
		if k.ID() == signer {
			err = fmt.Errorf("the signature by key %s doesn't match: the %s was changed after it was signed", signer, s.name)
		}
	}
	return err
}

func keyIDs(keys []PublicKey) string {
	ids := make([]string, len(keys))
	for i, k := range keys {
		ids[i] = k.ID()
	}
	return strings.Join(ids, ", ")
}
