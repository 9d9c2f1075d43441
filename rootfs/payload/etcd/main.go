// Command etcd is the server and etcdutl in one binary, because they share most of their code.
// The name that it is run under picks the command.
package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/etcdutl/v3/etcdutl"
	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	if filepath.Base(os.Args[0]) != "etcdutl" {
		etcdmain.Main(os.Args)
		return
	}
	root := &cobra.Command{Use: "etcdutl", Short: "Works on etcd's data files and snapshots"}
	root.PersistentFlags().StringVarP(&etcdutl.OutputFormat, "write-out", "w", "simple",
		"how to print: simple, table, fields, json or protobuf")
	root.AddCommand(etcdutl.NewSnapshotCommand(), etcdutl.NewDefragCommand(), etcdutl.NewHashKVCommand(),
		etcdutl.NewMigrateCommand(), etcdutl.NewVersionCommand())
	if root.Execute() != nil { // It has printed the error.
		os.Exit(1)
	}
}
