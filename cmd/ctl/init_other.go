//go:build !linux

package main

func becomeInitIfFirst() {}
