package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"monok8s.io/monok8s/internal/remote"
)

const defaultBundle = "support.tar.gz"

// fileUse says whether a command's arguments are files.
type fileUse int

const (
	noFiles fileUse = iota
	readsFiles
	writesFile
)

// nodeCommands are the commands that --node runs. Builds for other platforms know them only from this list.
var nodeCommands = map[string]fileUse{
	"status": noFiles, "logs": noFiles, "net": noFiles, "doctor": noFiles, "support": writesFile,
	"kubeconfig": noFiles, "version": noFiles,
	"config get": noFiles, "config apply": readsFiles, "config patch": readsFiles, "config confirm": noFiles,
	"upgrade apply": readsFiles, "rollback": noFiles, "bootenv show": noFiles, "etcd snapshot": writesFile,
	"etcd restore": readsFiles, "etcd status": noFiles, "etcd defrag": noFiles, "bootenv script": noFiles,
	"data usage": noFiles, "data delete": noFiles, "reboot": noFiles, "poweroff": noFiles, "reset": noFiles,
	"backup create": noFiles, "backup list": noFiles, "backup verify": noFiles, "backup restore": noFiles,
	"config remove-keys": noFiles, "user add": noFiles, "user list": noFiles, "user revoke": noFiles,
	"secrets encrypt": noFiles, "secrets rotate": noFiles, "secrets status": noFiles,
}

// viewerCommands are those of nodeCommands that change nothing and show no secret, unless they get one of the flags.
var viewerCommands = map[string][]string{
	"status": nil, "logs": {"dir"}, "net": nil, "doctor": nil, "version": nil, "config get": {"secrets"}, "bootenv show": nil,
	"etcd status": nil, "data usage": nil, "backup list": nil, "user list": {"kubeconfig"},
	"secrets status": {"kubeconfig"},
}

// auditLog is the name under which ctl logs prints the API server's.
const auditLog = "audit"

// onlyOneNode says why a command would do harm on several nodes.
var onlyOneNode = map[string]string{
	"user add":       "the credential is for the whole cluster",
	"secrets rotate": "all control planes share the key",
	"etcd restore":   "each would become a cluster of its own",
	"etcd defrag":    "that node defragments all members, one at a time",
}

// nodeCommandIn returns the first of nodeCommands that a command line has, or "".
func nodeCommandIn(args []string) string {
	for i := range args {
		for _, name := range []string{args[i], strings.Join(args[i:min(i+2, len(args))], " ")} {
			if _, found := nodeCommands[name]; found {
				return name
			}
		}
	}
	return ""
}

func nodeCommandList() string { return strings.Join(slices.Sorted(maps.Keys(nodeCommands)), ", ") }

// cutFlag removes a flag from args, wherever it is. Cobra can't do that, because a workstation may not know the
// command.
func cutFlag(args []string, name string) (value string, rest []string, found bool) {
	for i, arg := range args {
		if arg == "--" {
			break
		} else if value, ok := strings.CutPrefix(arg, name+"="); ok {
			return value, slices.Concat(args[:i], args[i+1:]), true
		} else if arg == name {
			return append(slices.Clone(args), "")[i+1], slices.Concat(args[:i], args[min(i+2, len(args)):]), true
		}
	}
	return "", args, false
}

// forNode returns the node and the rest of a command line with --node, unless its command has such a flag of its own.
func forNode(args []string) (address string, rest []string, found bool) {
	if address, rest, found = cutFlag(args, "--node"); found {
		// An unknown command is left for the node to report.
		if cmd, _, _ := newRoot().Find(rest); cmd.Flags().Lookup("node") != nil {
			return "", args, false
		}
	}
	return address, rest, found
}

// runOnNodes runs a command line on the nodes of a list with commas.
func runOnNodes(ctx context.Context, list string, args []string, stdout, stderr io.Writer) (exitStatus int, err error) {
	path, args, _ := cutFlag(args, "--kubeconfig")
	if list == "" || strings.HasPrefix(list, "-") || len(args) == 0 {
		return 2, errors.New("write: ctl --node ADDRESS COMMAND, where that is one of " + nodeCommandList())
	}
	clients, err := remote.Client{Default: defaultBundle, Stdout: stdout, Stderr: stderr}.ForEach(list)
	if err != nil {
		return 2, fmt.Errorf("--node: %w", err)
	}
	if name := nodeCommandIn(args); onlyOneNode[name] != "" && len(clients) > 1 {
		return 2, fmt.Errorf("%s takes one node, because %s", name, onlyOneNode[name])
	}
	ca, admin, err := adminCredential(path)
	if err != nil {
		return 1, err
	}
	uploads := newUploadBar(stderr, len(clients))
	for i := range clients {
		clients[i].CA, clients[i].Admin, clients[i].Sent = ca, admin, uploads.reporter(i)
	}
	if len(clients) == 1 {
		return runOnNode(ctx, clients[0], args)
	}
	return runOnSeveral(ctx, clients, args, stdout, stderr)
}

func adminCredential(kubeconfig string) (ca []byte, admin tls.Certificate, err error) {
	config, err := kubeconfigFlag{path: &kubeconfig}.config()
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return nil, admin, err
	}
	if admin, err = tls.X509KeyPair(config.CertData, config.KeyData); err != nil {
		return nil, admin, errors.New("the kubeconfig's user has no client certificate; " +
			"--node needs one, as from `ctl user add` or `ctl create kubeconfig`")
	}
	return config.CAData, admin, nil
}

func runOnNode(ctx context.Context, client remote.Client, args []string) (exitStatus int, err error) {
	switch exitStatus, err = client.Run(ctx, args); {
	case ctx.Err() != nil:
		return 1, errors.New("interrupted")
	case errors.Is(err, remote.ErrUsage):
		return 2, err
	case err != nil:
		return 1, err
	}
	return exitStatus, nil
}
