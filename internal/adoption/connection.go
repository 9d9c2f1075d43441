package adoption

import (
	"bufio"
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
)

const (
	dialTimeout = 3 * time.Second
	// callTimeout limits one connection, with all of its requests.
	callTimeout = time.Minute
)

// connection leads to a node that has accepted the client. It is not an http.Client, because that may send a request
// over another connection than the one that was checked.
type connection struct {
	io.Writer
	answers       *bufio.Reader
	authorization string
	// name is what the node calls itself.
	name string
}

// connect returns a permanent error if the node and the client don't accept each other. The connection closes when
// ctx ends.
func (c *Client) connect(ctx context.Context, address string) (*connection, error) {
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	plain, err := c.Dial(dialing, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { plain.Close() })
	secure := tls.Client(plain, &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true}) // The proofs verify.
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	binding, err := bindingOf(new(secure.ConnectionState()))
	if err != nil {
		return nil, err
	}
	conn := &connection{
		Writer: secure, answers: bufio.NewReader(io.LimitReader(secure, maxMessage)),
		authorization: c.authorization(binding),
	}
	var greeting hello
	if err := conn.post(helloPath, nil, &greeting); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	if !IsName(greeting.Name) || c.Code != "" && !hmac.Equal(greeting.Proof, c.Code.proof(nodeSide, binding)) {
		return nil, retry.Permanent(fmt.Errorf("the machine at %s can't prove that it is the node, so it was sent "+
			"no config; another machine may be posing as the node", address))
	}
	conn.name = greeting.Name
	return conn, nil
}

func (c *Client) authorization(binding []byte) string {
	if c.Code != "" {
		return schemeCode + " " + base64.StdEncoding.EncodeToString(c.Code.proof(ownerSide, binding))
	}
	return schemeKey + " " + base64.StdEncoding.EncodeToString(c.Key.Sign(signatureKind, binding))
}

// post decodes the node's answer into answer, unless that is nil. A refusal is a permanent error.
func (c *connection) post(path string, body []byte, answer any) error {
	request, err := http.NewRequest(http.MethodPost, "https://node"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", c.authorization)
	if err := request.Write(c); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.answers, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return retry.Permanent(fmt.Errorf("the node refuses: %s", printable(string(data))))
	case answer == nil:
		return nil
	}
	return json.Unmarshal(data, answer)
}

// printable makes a node's words safe for a terminal.
func printable(words string) string {
	return text.Printable(text.Truncate(strings.TrimSpace(words), 16<<10))
}
