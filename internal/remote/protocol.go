// Package remote runs ctl's commands on a node for a workstation, over mutual TLS
// with the cluster's CA. It needs no API server.
package remote

// Port is the default port of remote control.
const Port = "10280"

// A client posts a command line as JSON to planPath, and gets a Plan. It then posts
// to runPath a multipart form: the command line again, and each file that is read.
// The answer is a stream of frames, as JSON.
const planPath, runPath = "/v1/plan", "/v1/run"

// Plan is a command line as the node will run it.
type Plan struct {
	Args []string `json:"args"`
	// Reads and Writes are the indexes of the Args that are files on the workstation.
	Reads  []int `json:"reads,omitempty"`
	Writes []int `json:"writes,omitempty"`
	// ForViewers is true if a user with the role view may run it. It stays on the node.
	ForViewers bool `json:"-"`
}

// frame is one message of a command's output, with one field set. Files come in the order of Plan.Writes, and only
// from a command that succeeded.
type frame struct {
	Stdout  []byte `json:"stdout,omitempty"`
	Stderr  []byte `json:"stderr,omitempty"`
	File    []byte `json:"file,omitempty"`
	FileEnd bool   `json:"fileEnd,omitempty"`
	Exit    *int   `json:"exit,omitempty"`
}
