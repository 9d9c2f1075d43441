package status

import "fmt"

// Adoption is the state of a node that waits for its config, or whose owner has yet to fetch the outcome.
type Adoption struct {
	// Waiting is true until the node has its config.
	Waiting bool `json:"waiting"`
	// Name is the one that the node announces.
	Name string `json:"name"`
	// Code is a secret. It must not reach a log.
	Code string `json:"code"`
	// Refusals counts the requests with a wrong code or key, since the agent started.
	Refusals int64 `json:"refusals,omitempty"`
}

// Command returns the command line that adopts the node.
func (a *Adoption) Command() string { return fmt.Sprintf("ctl adopt %s --code %s", a.Name, a.Code) }

// State describes the adoption without its code.
func (a *Adoption) State() string {
	state := "the node has its config, but `ctl adopt` has not finished"
	if a.Waiting {
		state = "the node waits for its config"
	}
	if a.Refusals > 0 {
		state += fmt.Sprintf("; attempts with a wrong code or key: %d", a.Refusals)
	}
	return state
}
