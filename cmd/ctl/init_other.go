//go:build !linux

package main

func takeOtherRole() {}
