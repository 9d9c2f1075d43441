package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUpgradePlan(t *testing.T) {
	plan := func(args string) outcome {
		return ctl(t, strings.Fields("upgrade plan --catalog ../../upgrade/catalog/testdata/catalog.yaml "+args)...)
	}
	assert.Equal(t, outcome{stdout: "v1.36.3-r1\nv1.37.2\n"}, plan("--from v1.35.3 --to latest"))
	assert.Equal(t, outcome{stderr: "Already at v1.36.3-r1.\n"}, plan("--from v1.36.3-r1 --to stable"))
	assert.JSONEq(t, `{"from":"v1.36.1","to":"v1.36.3","path":["v1.36.3"]}`,
		plan("--from v1.36.1 --to v1.36.3-r0 -o json").stdout)
	assert.Equal(t, outcome{code: 1, stderr: "ctl: v1.36.1 is below v1.36.3: a downgrade is not allowed\n"},
		plan("--from v1.36.3 --to v1.36.1"))
	for _, wrong := range []string{"--from v1.36.3", "--from stable --to latest", "--from v1.36.3 --to newest"} {
		assert.Equal(t, 2, plan(wrong).code, wrong)
	}
}
