package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"monok8s.io/monok8s/internal/remote"
	"monok8s.io/monok8s/internal/text"
)

// nodeResult is how a command ended on one of several nodes. `-o json` prints a list of them.
type nodeResult struct {
	Node       string          `json:"node"`
	ExitStatus int             `json:"exitStatus"`
	Output     json.RawMessage `json:"output,omitempty"`
	// Error is why the command could not be run.
	Error string `json:"error,omitempty"`
}

// nodeLine is one line of `ctl logs -o json` from one of several nodes.
type nodeLine struct {
	Node   string          `json:"node"`
	Output json.RawMessage `json:"output"`
}

// runOnSeveral runs a command on all nodes at once, and returns the highest exit status. A node's failure doesn't stop
// the others. Logs are printed as they come, and any other output in the order of the nodes.
func runOnSeveral(ctx context.Context, clients []remote.Client, args []string, stdout, stderr io.Writer) (int, error) {
	out := &sharedOutput{stdout: stdout, stderr: stderr, json: asksForJSON(args)}
	isLog := nodeCommandIn(args) == "logs"
	runs := make([]chan nodeResult, len(clients))
	for i, client := range clients {
		runs[i] = make(chan nodeResult, 1)
		go func() { runs[i] <- out.run(ctx, client, args, isLog) }()
	}

	var results []nodeResult
	var failed []string
	exitStatus := 0
	for _, run := range runs {
		result := <-run
		if !out.json {
			for line := range bytes.Lines(result.Output) {
				out.printLine(stdout, result.Node, line)
			}
		}
		result.Output = asJSON(result.Output)
		results, exitStatus = append(results, result), max(exitStatus, result.ExitStatus)
		if result.ExitStatus != 0 {
			failed = append(failed, result.Node)
		}
	}
	if out.json && !isLog {
		if err := writeJSON(stdout, results); err != nil {
			return 1, err
		}
	}
	if failed != nil && ctx.Err() == nil {
		return exitStatus, fmt.Errorf("it failed on %d of %d nodes: %s", len(failed), len(clients), strings.Join(failed, ", "))
	}
	return exitStatus, nil
}

// asksForJSON reads only the -o flag, because a workstation may not know the command's others.
func asksForJSON(args []string) bool {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	format := flags.StringP("output", "o", "", "")
	_ = flags.Parse(args) // The node reports mistakes.
	return *format == "json"
}

// asJSON returns output that is not JSON, such as a command's help, as a JSON string.
func asJSON(output []byte) json.RawMessage {
	if len(output) == 0 || json.Valid(output) {
		return output
	}
	quoted, _ := json.Marshal(string(output)) // Text always encodes.
	return quoted
}

// sharedOutput prints whole lines from several nodes, each with its node's label.
type sharedOutput struct {
	mu             sync.Mutex
	stdout, stderr io.Writer
	json           bool
}

// run returns the command's output in its result, unless that is a log.
func (o *sharedOutput) run(ctx context.Context, client remote.Client, args []string, isLog bool) nodeResult {
	result := nodeResult{Node: client.Label()}
	var output bytes.Buffer
	messages := &lineWriter{each: func(line []byte) { o.printLine(o.stderr, result.Node, line) }}
	log := &lineWriter{each: func(line []byte) { o.printLogLine(result.Node, line) }}
	client.Stdout, client.Stderr = &output, messages
	if isLog {
		client.Stdout = log
	}
	exitStatus, err := runOnNode(ctx, client, args)
	log.flush()
	messages.flush()
	if err != nil {
		result.Error = err.Error()
		fmt.Fprintln(messages, "ctl:", err)
	}
	result.ExitStatus, result.Output = exitStatus, output.Bytes()
	return result
}

func (o *sharedOutput) printLine(w io.Writer, node string, line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	fmt.Fprintln(w, text.Printable(node+": "+strings.TrimSuffix(string(line), "\n")))
}

func (o *sharedOutput) printLogLine(node string, line []byte) {
	if !o.json {
		o.printLine(o.stdout, node, line)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = json.NewEncoder(o.stdout).Encode(nodeLine{node, asJSON(line)}) // A closed pipe ends ctl by its signal.
}

// lineWriter calls each for every line that is written to it.
type lineWriter struct {
	each    func(line []byte)
	pending []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	w.pending = append(w.pending, data...)
	for {
		line, rest, whole := bytes.Cut(w.pending, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		w.each(line)
		w.pending = rest
	}
}

// flush passes on a last line that has no newline.
func (w *lineWriter) flush() {
	if len(w.pending) > 0 {
		w.each(w.pending)
		w.pending = nil
	}
}
