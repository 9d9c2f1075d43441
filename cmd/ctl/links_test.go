package main

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/rootfs/payload"
)

// unwanted matches packages that one careless import brings in. A slot holds ctl twice, and a node runs it three times.
var unwanted = map[string]string{
	`^k8s\.io/client-go/(kubernetes|informers|discovery|tools/(leaderelection|record))`: "it links all APIs; use internal/kube",
	`^k8s\.io/(kubernetes|kubectl|apiserver|apiextensions-apiserver|component-base)/`:   "the payload has those programs",
	`^sigs\.k8s\.io/controller-`:                                    "it is for generating code only",
	`^go\.etcd\.io/(etcd/(client|server)|bbolt)`:                    "etcd's API is enough, with etcdutl for its files",
	`^github\.com/(docker/|containerd/containerd|google/cel-go)`:    "it is several megabytes",
	`^github\.com/google/go-containerregistry/pkg/v1/remote`:        "the runtime pulls images",
	`^(testing|net/http/httptest|github\.com/stretchr/|pgregory\.)`: "it is for tests",
	`^monok8s\.io/.*(test|powercut)$`:                               "it is for tests",
}

func TestCtlLinksOnlyWhatANodeNeeds(t *testing.T) {
	listed, err := command.Command{
		Name: "go", Args: []string{"list", "-deps"}, Env: []string{"GOOS=linux", "GOARCH=arm64"},
	}.Run(t.Context())
	require.NoError(t, err)
	var groups []string
	for name := range strings.FieldsSeq(string(listed)) {
		for pattern, why := range unwanted {
			assert.False(t, regexp.MustCompile(pattern).MatchString(name), "ctl links %s, but %s", name, why)
		}
		if group, ok := strings.CutPrefix(name, "k8s.io/api/"); ok {
			groups = append(groups, group)
		}
	}
	assert.ElementsMatch(t, []string{"core/v1", "certificates/v1", "coordination/v1", "discovery/v1", "networking/v1"},
		groups, "each API group adds its generated code")
}

// A program that may call methods by name, as text/template does, keeps all of them. That adds a quarter to ctl.
func TestCtlKeepsNoMethodThatNothingCalls(t *testing.T) {
	ctl, err := payload.Builder{Source: "../..", Arch: "arm64"}.Ctl(t.Context())
	require.NoError(t, err)
	assert.True(t, bytes.Contains(ctl, []byte("v1.(*PodSpec).DeepCopyInto")), "names can't be found this way")
	assert.False(t, bytes.Contains(ctl, []byte("v1.PodSpec.SwaggerDoc")),
		"go build -ldflags=-dumpdep marks the cause with <ReflectMethod>")
}
