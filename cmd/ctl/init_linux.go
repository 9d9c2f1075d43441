package main

import pid1 "monok8s.io/monok8s/init"

// becomeInitIfFirst doesn't return if this process is a node's init.
func becomeInitIfFirst() {
	if pid1.IsInit() {
		pid1.Main()
	}
}
