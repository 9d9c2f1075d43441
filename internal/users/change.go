package users

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/keys"
)

const (
	// MinTTL and MaxTTL are the limits of Kubernetes' signer.
	MinTTL, MaxTTL = 10 * time.Minute, keys.Year
	// maxCredentials fit a ConfigMap.
	maxCredentials = 2000
)

// A name has no colon, so it can't be one that Kubernetes gives rights to. The pattern has no limit on the length,
// because that would take 2.5 MB in each process.
var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN\pM._@+-]*$`)

// Request asks for a credential.
type Request struct {
	Name string
	Role Role
	TTL  time.Duration
}

// Check names the first fault of a request.
func (r Request) Check() error {
	switch {
	case utf8.RuneCountInString(r.Name) > 64 || !validName.MatchString(r.Name):
		return fmt.Errorf("%.80q is no name for a user; use up to 64 letters, digits and . _ @ + -", r.Name)
	case r.Name == Shared || r.Name == kubeletClient:
		return fmt.Errorf("%s is a name that kubeadm uses; choose another", r.Name)
	case r.Role != Admin && r.Role != View:
		return errors.New("--role: use admin or view")
	case r.TTL < MinTTL || r.TTL > MaxTTL:
		return errors.New("--ttl: use a duration from 10m to 8760h, which is a year")
	}
	return nil
}

// Add returns a new certificate and its key, once they work. The key never leaves this process.
func Add(ctx context.Context, admin *kube.Client, r Request) (c Credential, certificate, key []byte, err error) {
	c = Credential{ID: strings.ToLower(rand.Text()[:16]), Name: r.Name, Role: r.Role}
	if certificate, key, err = sign(ctx, admin, c, r.TTL); err != nil {
		return c, nil, nil, fmt.Errorf("having the cluster sign a certificate: %w", err)
	}
	parsed, err := keys.Certificate(certificate)
	if err != nil {
		return c, nil, nil, err
	}
	c.Expires = parsed.NotAfter.UTC()
	err = InCluster.Edit(ctx, admin, func(l *List) error {
		if len(l.Credentials) >= maxCredentials {
			return fmt.Errorf("the cluster has given out %d credentials, which is the limit", maxCredentials)
		}
		*l = l.Merge(List{Credentials: []Credential{c}})
		return nil
	})
	if err == nil {
		err = awaitBindings(ctx, admin, c)
	}
	return c, certificate, key, err
}

func sign(ctx context.Context, admin *kube.Client, c Credential, ttl time.Duration) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	request, err := cert.MakeCSR(private, &pkix.Name{CommonName: c.Name, Organization: []string{c.group()}}, nil, nil)
	if err != nil {
		return nil, nil, err
	}
	csr, err := admin.CSRs().Create(ctx, &kube.CSR{
		ObjectMeta: metav1.ObjectMeta{Name: "monok8s-user-" + c.ID},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeAPIServerClientSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth}, ExpirationSeconds: new(int32(ttl.Seconds())),
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, nil, err
	}
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{
		{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "UserAdded"},
	}
	if err := admin.UpdateApproval(ctx, csr); err != nil {
		return nil, nil, err
	}
	err = retry.Every(100*time.Millisecond).Do(ctx, func() error {
		signed, err := admin.CSRs().Get(ctx, csr.Name, metav1.GetOptions{})
		if err != nil {
			return err
		} else if certificate = signed.Status.Certificate; certificate == nil {
			return errors.New("the controller manager has not answered")
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	return certificate, key, err
}

// revoke marks all credentials of a name, and returns them.
func (l *List) revoke(name string, now time.Time) (revoked []Credential, err error) {
	for i := range l.Credentials {
		if c := &l.Credentials[i]; c.Name == name {
			c.Revoked = true
			revoked = append(revoked, *c)
		}
	}
	l.Retired = l.Retired || name == Shared
	isAdmin := func(c Credential) bool { return c.Role == Admin }
	switch {
	case revoked == nil && name != Shared:
		return nil, fmt.Errorf("the cluster has no user %.80q; `ctl user list` shows those that it has", name)
	case l.Retired && !l.LastAdminExpires().After(now) && (name == Shared || slices.ContainsFunc(revoked, isAdmin)):
		return nil, errors.New("that would leave the cluster without an admin; first run `ctl user add NAME --role admin`")
	}
	return revoked, nil
}

// Revoke ends all credentials of a name, which may be Shared. It returns once the API refuses them.
func Revoke(ctx context.Context, admin *kube.Client, name string) error {
	var revoked []Credential
	err := InCluster.Edit(ctx, admin, func(l *List) (err error) {
		revoked, err = l.revoke(name, time.Now())
		return err
	})
	if err != nil {
		return err
	}
	if name == Shared {
		err = await(ctx, func() (bool, error) {
			live, err := admin.Metadata(ctx, SharedBinding)
			return live == nil, err
		})
	} else {
		err = awaitBindings(ctx, admin, revoked...)
	}
	if apierrors.IsForbidden(err) { // The caller has revoked their own credential.
		return nil
	}
	return err
}
