package logins

import (
	"encoding/base64"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheFileOfDockerLoginIsRead(t *testing.T) {
	logins, err := Parse(`{"auths": {
		"https://` + name.DefaultRegistry + `/v1/": {"auth": "YTpi", "email": ""},
		"192.0.2.1:5000": {"username": "a", "password": "b"}
	}, "currentContext": "default"}`)
	require.NoError(t, err)
	assert.Equal(t, map[string]Login{DefaultRegistry: {"YTpi"}, "192.0.2.1:5000": {"YTpi"}}, logins)
}

func TestAMistakeIsNamedWithoutThePassword(t *testing.T) {
	for text, want := range map[string]string{
		`secret`:                                       "must be JSON like",
		`{"a.example": {"password": "secret"}}`:        "must be JSON like",
		`{"auths": {"a.example": "secret"}}`:           "must be JSON like",
		`{"auths": {"a.example": {}}}`:                 "the login for a.example needs a username and a password",
		`{"auths": {"a.example": {"auth": "secret"}}}`: "NAME:PASSWORD in base64",
		`{"auths": {"me:secret@a.example": {}}}`:       "must be one host",
		`{"auths": {"*.example": {}}}`:                 "must be one host",
		`{"auths": {"a.example/secret": {}}}`:          "leave out the path",
		`{"auths": {"a.example": {"auth": "YTpi"}, "https://a.example": {"auth": "YTpj"}}}`: "two logins for a.example",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"auths": {"https://A.example:5000/v2/": {"auth": "YTpi"}, "[2001:db8::1]": {"username": "a", "password": "b"}}}`)
	f.Add(`{"auths": {"me:secret@a.example/path": null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		logins, err := Parse(text)
		require.Equal(t, err != nil || text == "", len(logins) == 0)
		for host, login := range logins {
			require.Regexp(t, `^[^A-Z/@*]+$`, host)
			pair, err := base64.StdEncoding.DecodeString(login.Auth)
			require.NoError(t, err)
			require.Contains(t, string(pair), ":")
		}
	})
}
