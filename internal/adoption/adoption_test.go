package adoption

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
)

const someName = "node-3f9a2c71"

var (
	plainConfig  = []config.File{{Name: "cluster.env", Data: []byte("MKS_HOSTNAME=shop\n")}}
	secretConfig = []config.File{{Name: "cluster.env", Data: []byte("MKS_BOOTSTRAP_TOKEN=abcdef.0123456789abcdef\n")}}
	someAdmin    = Admin{
		Cluster: "shop", Server: "https://192.0.2.10:6443", CA: []byte("ca"), Certificate: []byte("cert"), Key: []byte("key"),
	}
)

type fakeNode struct {
	mu       sync.Mutex
	files    []config.File
	refusal  error
	finished bool
}

func (n *fakeNode) Configure(_ context.Context, files []config.File) ([]string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.files = files
	return []string{"a\x1b[2J warning"}, n.refusal
}

func (n *fakeNode) Progress() Progress { return Progress{Node: "shop", Admin: &someAdmin} }

func (n *fakeNode) Finish() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.finished = true
	return nil
}

func newKey(t *testing.T) *image.PrivateKey {
	key, err := image.GenerateKey()
	require.NoError(t, err)
	return key
}

// serve returns the address of a server on the loopback.
func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewUnstartedServer(handler)
	var err error
	server.TLS, err = ServerTLS()
	require.NoError(t, err)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func waitingNode(owners ...image.PublicKey) (*Server, *fakeNode) {
	node := new(fakeNode)
	return &Server{Name: someName, Code: someCode, Owners: owners, Node: node}, node
}

// adopt completes a client, and runs it.
func adopt(t *testing.T, c *Client, address string, files []config.File) (said string, err error) {
	c.Target, c.Dial, c.Say = address, new(net.Dialer).DialContext, func(message string) { said += message + "\n" }
	c.Lookup = func(context.Context, string) (netip.Addr, error) {
		return netip.Addr{}, errors.New("no multicast here")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	progress, err := c.Adopt(ctx, files)
	if err == nil {
		assert.Equal(t, Progress{Node: "shop", Admin: &someAdmin}, progress)
	}
	return said, err
}

func TestTheOwnerAdoptsWithTheCodeOrAKey(t *testing.T) {
	key := newKey(t)
	for _, client := range []*Client{{Code: someCode}, {Key: key, TrustNetwork: true}} {
		server, node := waitingNode(newKey(t).Public(), key.Public())
		said, err := adopt(t, client, serve(t, server), secretConfig)
		require.NoError(t, err)
		assert.Equal(t, secretConfig, node.files)
		assert.Contains(t, said, `warning: a\x1b[2J warning`)
		assert.False(t, node.finished)
		require.NoError(t, client.Finish(t.Context()))
		assert.True(t, node.finished)
	}
}

func TestAStrangerIsRefusedAndLocksNobodyOut(t *testing.T) {
	withOwner, withoutOwner := []image.PublicKey{newKey(t).Public()}, []image.PublicKey(nil)
	for _, c := range []struct {
		owners   []image.PublicKey
		stranger Client
		want     string
	}{
		{withOwner, Client{Code: NewCode()}, "the code is wrong"},
		{withOwner, Client{Key: newKey(t)}, "not one of the node's spec.ownerKeys"},
		{withoutOwner, Client{Key: newKey(t)}, "has no owner's key"},
	} {
		server, node := waitingNode(c.owners...)
		address := serve(t, server)
		_, err := adopt(t, &c.stranger, address, plainConfig)
		assert.ErrorContains(t, err, c.want)
		assert.Nil(t, node.files)
		assert.EqualValues(t, 1, server.Refusals())
		_, err = adopt(t, &Client{Code: someCode}, address, plainConfig)
		assert.NoError(t, err)
	}
}

func TestEveryRouteNeedsAProof(t *testing.T) {
	server, node := waitingNode()
	address := serve(t, server)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for _, path := range []string{helloPath, configPath, progressPath, finishPath} {
		response, err := client.Post("https://"+address+path, "", strings.NewReader("{}"))
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, http.StatusForbidden, response.StatusCode, path)
	}
	assert.False(t, node.finished)
}

func TestAMachineThatLacksTheCodeIsSentNoConfig(t *testing.T) {
	for name, proofOf := range map[string]func(r *http.Request) string{
		"no proof":               func(*http.Request) string { return "" },
		"the client's own proof": func(r *http.Request) string { return r.Header.Get("Authorization")[len("Code "):] },
	} {
		address := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, helloPath, r.URL.Path, name)
			_, _ = io.WriteString(w, `{"name": "`+someName+`", "proof": "`+proofOf(r)+`"}`)
		}))
		_, err := adopt(t, &Client{Code: someCode}, address, secretConfig)
		assert.ErrorContains(t, err, "can't prove that it is the node", name)
	}
}

func TestAProofIsWorthNothingOnAnotherConnection(t *testing.T) {
	key := newKey(t)
	server, node := waitingNode(key.Public())
	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: serve(t, server)})
	relay.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	for _, client := range []*Client{{Code: someCode}, {Key: key}} {
		_, err := adopt(t, client, serve(t, relay), plainConfig)
		assert.ErrorContains(t, err, "the node refuses")
	}
	assert.Nil(t, node.files)
}

func TestAKeyAloneSendsNoSecretUnasked(t *testing.T) {
	key := newKey(t)
	server, node := waitingNode(key.Public())
	_, err := adopt(t, &Client{Key: key}, serve(t, server), secretConfig)
	assert.ErrorIs(t, err, ErrUnprovenNode)
	assert.Nil(t, node.files)
}

func TestAnotherNodeOfTheSameOwnerIsNotTakenForTheNamedOne(t *testing.T) {
	key := newKey(t)
	server, node := waitingNode(key.Public())
	client := &Client{Key: key, Dial: new(net.Dialer).DialContext, name: "node-00000000"}
	_, err := client.connectToSame(t.Context(), serve(t, server))
	assert.ErrorContains(t, err, "is "+someName+", not node-00000000")
	assert.Nil(t, node.files)
}

func TestARefusalReachesTheOwnerAsText(t *testing.T) {
	server, node := waitingNode()
	address := serve(t, server)
	node.refusal = errors.New("line 1: \x1b[2Jbad")
	_, err := adopt(t, &Client{Code: someCode}, address, plainConfig)
	assert.ErrorContains(t, err, `line 1: \x1b[2Jbad`)
	_, err = adopt(t, &Client{Code: someCode}, address, []config.File{{Name: "a"}, {Name: "b"}, {Name: "c"}})
	assert.ErrorContains(t, err, "one of each")
}

func TestTheKubeconfigHasOnlyACredential(t *testing.T) {
	kubeconfig, err := someAdmin.Kubeconfig()
	require.NoError(t, err)
	again, err := AdminOf("shop", kubeconfig)
	require.NoError(t, err)
	assert.Equal(t, someAdmin, *again)
	for _, bad := range []Admin{{Cluster: "shop", Server: "http://a"}, {Cluster: "\x1b[2J", Server: "https://a"}} {
		_, err := bad.Kubeconfig()
		assert.Error(t, err)
	}
}

func TestVersion1OfTheMessagesStaysAsItIs(t *testing.T) {
	binding := []byte("0123456789abcdef0123456789abcdef")
	got, err := json.Marshal(struct {
		Authorization string
		Hello         hello
		Config        configRequest
		ConfigAnswer  configAnswer
		Pending, Done Progress
		Routes        []string
	}{
		(&Client{Code: someCode}).authorization(binding), hello{someName, someCode.proof(nodeSide, binding)},
		configRequest{[]file{file(plainConfig[0])}}, configAnswer{[]string{"a warning"}},
		Progress{Pending: "a step"}, Progress{Node: "shop", Admin: &someAdmin},
		[]string{helloPath, configPath, progressPath, finishPath},
	})
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/messages-v1.json")
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(got))
}
