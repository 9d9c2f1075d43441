package adoption

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/retry"
)

const (
	// firstContact is how long a node that has never answered is looked for.
	firstContact = 20 * time.Second
	lookupTime   = 2 * time.Second
)

// ErrUnprovenNode is Adopt's error for secrets that would go to a node which can't prove who it is.
var ErrUnprovenNode = errors.New("the config has secrets, and a key proves only who you are: " +
	"another machine on this network could pose as the node and get them")

// Client adopts one node. It needs a Code or a Key, and uses the Code if it has both.
type Client struct {
	// Target is the name that the node announces, or HOST[:PORT].
	Target string
	Code   Code
	Key    *image.PrivateKey
	// TrustNetwork allows secrets to be sent without a Code.
	TrustNetwork bool

	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Lookup returns the address of the node with a name.
	Lookup func(ctx context.Context, name string) (netip.Addr, error)
	// Say is told how the adoption goes.
	Say func(message string)

	name      string
	addresses []string // to try, the likeliest first
	// static is the address in the config, which the node moves to.
	static  string
	reached bool
}

// Adopt gives the node its config, and waits until it has formed or joined its cluster. It follows the node through
// reboots and to a new address. It can be repeated until Finish is called.
func (c *Client) Adopt(ctx context.Context, files []config.File) (Progress, error) {
	if c.Code == "" && !c.TrustNetwork && config.HoldSecrets(files...) {
		return Progress{}, ErrUnprovenNode
	}
	c.aimAt(files)
	if err := c.sendConfig(ctx, files); err != nil {
		return Progress{}, err
	}
	progress, err := c.awaitCluster(ctx)
	if err != nil {
		return Progress{}, fmt.Errorf("%s has its config, but is not done: %w\nTo go on waiting, or to correct "+
			"the config, run `ctl adopt %[1]s` again with the same flags", c.name, err)
	}
	return progress, nil
}

// Finish tells the node that the kubeconfig is safe, so that it closes its port and forgets its code.
func (c *Client) Finish(ctx context.Context) error {
	return retry.Backoff{First: time.Second, Max: time.Second, Attempts: 3}.Do(ctx, func() error {
		return c.call(ctx, finishPath, nil, nil)
	})
}

func (c *Client) aimAt(files []config.File) {
	if name := strings.TrimSuffix(strings.ToLower(c.Target), ".local"); IsName(name) {
		c.name = name
	} else if _, _, err := net.SplitHostPort(c.Target); err == nil {
		c.addresses = []string{c.Target}
	} else {
		c.addresses = []string{withPort(strings.Trim(c.Target, "[]"))}
	}
	// Only the node can tell whether the files are good, because they may depend on its own.
	if given, err := config.Load(files...); err == nil && given.Spec.Network.ManagementCIDR != "" {
		address, _, _ := strings.Cut(given.Spec.Network.ManagementCIDR, "/")
		c.static = withPort(address)
	}
}

func withPort(host string) string { return net.JoinHostPort(host, strconv.Itoa(Port)) }

func (c *Client) sendConfig(ctx context.Context, files []config.File) error {
	var request configRequest
	for _, f := range files {
		request.Files = append(request.Files, file(f))
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	var answer configAnswer
	start := time.Now()
	err = retry.Every(time.Second).Do(ctx, func() error {
		err := c.call(ctx, configPath, body, &answer)
		if err != nil && !retry.IsPermanent(err) && !c.reached && time.Since(start) > firstContact {
			return retry.Permanent(fmt.Errorf("%s doesn't answer: %w\n`ctl discover` lists the nodes that wait; "+
				"one whose adoption is complete answers no more", c.Target, err))
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, warning := range answer.Warnings {
		c.Say("warning: " + printable(warning))
	}
	c.Say(c.name + " has its config")
	return nil
}

func (c *Client) awaitCluster(ctx context.Context) (progress Progress, err error) {
	said := ""
	err = retry.Every(time.Second).Do(ctx, func() error {
		progress = Progress{}
		if err := c.call(ctx, progressPath, nil, &progress); err != nil || progress.Pending == "" {
			return err
		}
		pending := printable(progress.Pending)
		if pending != said {
			said = pending
			c.Say("Waiting: " + pending)
		}
		return errors.New(pending)
	})
	progress.Node = printable(progress.Node)
	return progress, err
}

// call makes one request, at the first address at which the node is found.
func (c *Client) call(ctx context.Context, path string, body []byte, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := c.find(ctx)
	if err != nil {
		return err
	}
	return conn.post(path, body, answer)
}

// find tries the addresses that have worked, then the one that the node's name has now, and then the config's.
func (c *Client) find(ctx context.Context) (conn *connection, err error) {
	var tried []string
	found := func(address string) bool {
		if address == "" || slices.Contains(tried, address) {
			return false
		}
		tried = append(tried, address)
		var failure error
		conn, failure = c.connectToSame(ctx, address)
		if err == nil || retry.IsPermanent(failure) && !retry.IsPermanent(err) {
			err = failure
		}
		return failure == nil
	}
	if slices.ContainsFunc(slices.Clone(c.addresses), found) {
		return conn, nil
	}
	// Without a name, another node of the same owner could be taken for this one.
	if c.name != "" && (found(c.lookUp(ctx)) || found(c.static)) {
		return conn, nil
	}
	switch {
	case err == nil:
		return nil, errors.New("no machine on this network has that name")
	case c.reached:
		return nil, errors.New(err.Error()) // It is not permanent: another machine may have got the node's old address.
	}
	return nil, err
}

func (c *Client) lookUp(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	address, err := c.Lookup(ctx, c.name)
	if err != nil {
		return ""
	}
	return withPort(address.String())
}

// connectToSame accepts only the node that is being adopted, and remembers where that is.
func (c *Client) connectToSame(ctx context.Context, address string) (*connection, error) {
	conn, err := c.connect(ctx, address)
	if err != nil {
		return nil, err
	}
	if c.name != "" && conn.name != c.name {
		return nil, fmt.Errorf("the node at %s is %s, not %s", address, conn.name, c.name)
	}
	others := slices.DeleteFunc(c.addresses, func(other string) bool { return other == address })
	c.name, c.reached, c.addresses = conn.name, true, slices.Insert(others, 0, address)
	return conn, nil
}
