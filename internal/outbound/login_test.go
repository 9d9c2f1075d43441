package outbound

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALoginFollowsNoRedirectToAnotherServer(t *testing.T) {
	var seen []string
	note := func(r *http.Request) { seen = append(seen, r.URL.Path+" "+r.Header.Get("Authorization")+r.Referer()) }
	// It has the same host, and net/http would take it for the same server.
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { note(r) }))
	defer other.Close()
	private := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		note(r)
		http.Redirect(w, r, map[string]string{"/first": "/second", "/second": other.URL + "/third"}[r.URL.Path],
			http.StatusFound)
	}))
	defer private.Close()

	login, err := LoginIn(map[string][]byte{"token": []byte("planted\n")})
	require.NoError(t, err)
	response, err := login.Client(private.URL).Get(private.URL + "/first")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, []string{"/first Bearer planted", "/second Bearer planted", "/third "}, seen)
	assert.NotContains(t, fmt.Sprintf("%v %+[1]v %#[1]v", login), "planted")
}

func TestALoginIsATokenOrAUser(t *testing.T) {
	login, err := LoginIn(map[string][]byte{"username": []byte("shop"), "password": []byte("secret")})
	require.NoError(t, err)
	assert.Equal(t, "Basic c2hvcDpzZWNyZXQ=", *login.authorization)
	for _, data := range []map[string][]byte{
		nil, {"password": []byte("a")}, {"token": []byte("a"), "username": []byte("b")}, {"token": []byte("a\nb")},
	} {
		_, err := LoginIn(data)
		assert.Error(t, err, data)
	}
}
