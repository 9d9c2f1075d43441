package outbound

import (
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"monok8s.io/monok8s/internal/retry"
)

// Login is a credential for a private server. The zero value sends none. Printing one shows nothing of it.
type Login struct{ authorization *string }

// LoginIn returns the login in the data of a Secret: a token, or a username and a password.
func LoginIn(data map[string][]byte) (Login, error) {
	// A value from a file often ends in a newline.
	value := func(key string) string { return strings.TrimRight(string(data[key]), "\r\n") }
	header := "Bearer " + value("token")
	switch hasToken, hasUser := value("token") != "", value("username") != ""; {
	case hasToken == hasUser:
		return Login{}, errors.New("it needs either the key token, or the keys username and password")
	case hasUser:
		header = "Basic " + base64.StdEncoding.EncodeToString([]byte(value("username")+":"+value("password")))
	case !httpguts.ValidHeaderFieldValue(header):
		return Login{}, errors.New("its token must be one line")
	}
	return Login{&header}, nil
}

// Client returns a client that sends the login only to the scheme, host and port of location. net/http's own rule
// would let a redirect take it to a subdomain, to another port, or from https to http.
func (l Login) Client(location string) *http.Client {
	return &http.Client{Transport: loginTransport{l, Origin(location)}, CheckRedirect: checkRedirect}
}

// Origin returns the scheme, host and port of a URL, or "" if it is malformed.
func Origin(location string) string {
	u, err := url.Parse(location)
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}

type loginTransport struct {
	login  Login
	origin string
}

func (t loginTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if t.login.authorization != nil && Origin(r.URL.String()) == t.origin {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", *t.login.authorization)
	}
	return Transport.RoundTrip(r)
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return retry.Permanent(errors.New("the server redirects in a loop"))
	}
	// The Referer would reveal a token in the query to the next server.
	next.Header.Del("Referer")
	return nil
}

// WithoutURL removes the URL that net/http quotes in an error, because it may hold a token.
func WithoutURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}
