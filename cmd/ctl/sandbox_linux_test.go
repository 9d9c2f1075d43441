package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWrongUsageOfTheSandboxExitsWithTwo(t *testing.T) {
	for args, cause := range map[string]string{
		"up --control-planes 0":              "at least one control plane",
		"up --workers -1":                    "can't be negative",
		"up --control-planes 3 --workers 14": "too many nodes",
		"up --timeout 0s":                    "more than zero",
		"status --dir=":                      "--dir is empty",
		"cut":                                "accepts 1 arg",
		"run":                                "at least 1 arg",
		"exec node-1":                        "name one node, then --",
		"exec -- ls /":                       "name one node, then --",
	} {
		got := ctl(t, strings.Fields("sandbox "+args)...)
		assert.Equal(t, 2, got.code, args)
		assert.Contains(t, got.stderr, cause)
	}
}

func TestTheSandboxNeedsRoot(t *testing.T) {
	dir := t.TempDir()
	if os.Geteuid() == 0 {
		const nobody = 65534
		require.NoError(t, syscall.Seteuid(nobody))
		defer func() { require.NoError(t, syscall.Seteuid(0)) }()
	}
	for _, args := range []string{"up --image release", "status", "down", "cut node-1", "run true"} {
		got := ctl(t, append(strings.Fields("sandbox "+args), "--dir", dir)...)
		assert.Equal(t, 1, got.code, args)
		assert.Contains(t, got.stderr, "needs root")
	}
}

func TestTheSandboxsHelpSaysThatItIsNoSecurityBoundary(t *testing.T) {
	assert.Contains(t, ctl(t, "sandbox", "--help").stdout, "no security boundary")
	assert.Contains(t, ctl(t, "sandbox", "up", "--help").stdout, "no security boundary")
}
