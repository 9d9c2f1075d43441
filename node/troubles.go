package node

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// troubles are the present faults of work that goes on after its step is done.
type troubles struct {
	mu     sync.Mutex
	byName map[string]string
}

// note returns err. A nil one ends the trouble.
func (t *troubles) note(name string, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName == nil {
		t.byName = map[string]string{}
	}
	if delete(t.byName, name); err != nil {
		t.byName[name] = fmt.Sprintf("%s: %s", name, err)
	}
	return err
}

func (t *troubles) list() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Values(t.byName))
}
