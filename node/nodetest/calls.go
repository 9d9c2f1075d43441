//go:build linux

package nodetest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Calls records what the agent has asked of a Machine, and makes chosen calls fail.
// A call is a line such as "start kubelet" or "pull example.com/app:1".
type Calls struct {
	mu     sync.Mutex
	made   []string
	faults map[string]error
}

// Fail makes each call that starts with prefix fail. A nil error ends that.
func (c *Calls) Fail(prefix string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.faults == nil {
		c.faults = map[string]error{}
	}
	c.faults[prefix] = err
}

// Take returns the calls since the last Take that start with any of the prefixes, in their order.
func (c *Calls) Take(prefixes ...string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	made := c.made
	c.made = nil
	return slices.DeleteFunc(made, func(call string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(call, prefix) })
	})
}

func (c *Calls) record(format string, args ...any) error {
	call := fmt.Sprintf(format, args...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.made = append(c.made, call)
	for prefix, err := range c.faults {
		if err != nil && strings.HasPrefix(call, prefix) {
			return err
		}
	}
	return nil
}
