package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestImageBuildRefusesWhatItCantBuild(t *testing.T) {
	for args, want := range map[string]outcome{
		"--version banana":  {code: 2, stderr: "--version"},
		"--kube=":           {code: 2, stderr: "or none"},
		"--version v1.35.0": {code: 1, stderr: "can't be called v1.35.0"},
		"--key missing.key": {code: 1, stderr: "missing.key"},
	} {
		got := ctl(t, append([]string{"image", "build", "--source", "../..", "--out", t.TempDir()},
			strings.Fields(args)...)...)
		assert.Equal(t, want.code, got.code, args)
		assert.Contains(t, got.stderr, want.stderr)
		assert.Empty(t, got.stdout)
	}
}
