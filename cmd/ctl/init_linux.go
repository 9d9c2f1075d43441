package main

import (
	"os"
	"path/filepath"

	"monok8s.io/monok8s/addons/policy"
	pid1 "monok8s.io/monok8s/init"
)

// takeOtherRole doesn't return if this process is a node's init, or the CNI plugin.
func takeOtherRole() {
	if pid1.IsInit() {
		keepHeapSmall()
		pid1.Main()
	}
	if filepath.Base(os.Args[0]) == policy.PluginName {
		policy.RunPlugin()
		os.Exit(0)
	}
}
