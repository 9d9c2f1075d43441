//go:build e2e && soak

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

// conformanceAreas picks tests by the start of their names. The counts are Kubernetes 1.36's.
var conformanceAreas = []struct {
	name, start string
	count       int
}{
	{"DNS", `\[sig-network\] DNS `, 8},
	{"services", `\[sig-network\] Services? `, 16},
	{"networking", `\[sig-network\] Networking `, 4},
	{"ConfigMaps", `\[sig-(node|storage)\] (ConfigMap|Projected configMap) `, 26},
	{"pods", `\[sig-node\] Pods `, 14},
}

func TestSoakConformance(t *testing.T) {
	suite := buildSuite(t)
	g := bootGroup(t, suite.release(t), 1)
	for _, area := range conformanceAreas {
		t.Run(area.name, func(t *testing.T) {
			t.Parallel()
			assert.Len(t, suite.run(t, g, area.start+`.*\[Conformance\]`), area.count)
		})
	}
}

// Kubernetes 1.36 has this many tests of NetworkPolicy. Those with SCTP need SCTP sockets in the host's kernel.
const policyTests, policyTestsWithSCTP = 50, 3

func TestSoakConformanceOfNetworkPolicy(t *testing.T) {
	suite := buildSuite(t)
	g := upGroup(t, suite.release(t), sandbox.Size{ControlPlanes: 1, Workers: 1})
	all := suite.run(t, g, `\[sig-network\] Netpol `, "-ginkgo.dry-run")
	require.Len(t, all, policyTests)
	all = slices.DeleteFunc(all, func(name string) bool { return strings.Contains(name, "[Feature:SCTPConnectivity]") })
	require.Len(t, all, policyTests-policyTestsWithSCTP)
	// The tests mostly wait for connections that are dropped, so several run at once.
	const shards = 5
	for shard := range shards {
		var names []string
		for i := shard; i < len(all); i += shards {
			names = append(names, regexp.QuoteMeta(all[i]))
		}
		t.Run(fmt.Sprint("shard ", shard), func(t *testing.T) {
			t.Parallel()
			assert.Len(t, suite.run(t, g, "("+strings.Join(names, "|")+")$"), len(names))
		})
	}
}

func (s suite) release(t *testing.T) qemutest.Release {
	release := kubeRelease(t, payload.DefaultMinor, "")
	release.Board, release.Flags = nstest.Board, s.imageFlags(t)
	return release
}

// suite is Kubernetes' end-to-end test program, from the module in ./conformance.
type suite struct {
	words []string
	// agnhost is the program that most of its pods run.
	agnhost []byte
}

func buildSuite(t *testing.T) (s suite) {
	dir := t.TempDir()
	for _, args := range [][]string{{"test", "-c", "-vet=off", "."}, {"build", "k8s.io/kubernetes/test/images/agnhost"}} {
		// With the payload's tags, most of it is in the build cache.
		args = slices.Insert(args, 1, "-trimpath", "-tags=notest,grpcnotrace", "-ldflags=-s -w", "-o", dir+"/")
		_, err := command.Command{
			Name: "go", Args: args, Dir: "conformance", Env: []string{"CGO_ENABLED=0"},
		}.Run(t.Context())
		require.NoError(t, err)
	}
	registries := writeTemp(t, "registries.yaml",
		"{promoterE2eRegistry: registry.example.test, gcRegistry: registry.example.test}")
	s.words = []string{"env", "KUBE_TEST_REPO_LIST=" + registries, filepath.Join(dir, "conformance.test")}
	var err error
	s.agnhost, err = os.ReadFile(filepath.Join(dir, "agnhost"))
	require.NoError(t, err)
	return s
}

// imageFlags put stand-ins for the suite's images in a release. Each has
// agnhost, and Debian's builds of the tools that the tests call.
func (s suite) imageFlags(t *testing.T) (flags []string) {
	args := []string{"--variant=extract", "--format=tar", "--skip=output/dev",
		"--include=base-files,bash,bind9-dnsutils,busybox,coreutils,curl,dash,grep,hostname,libc-bin,netcat-openbsd,sed",
		"--", "trixie", "-"}
	debian, err := command.Run(t.Context(), "mmdebstrap", append(args, strings.Fields(os.Getenv("MONOK8S_MIRROR"))...)...)
	require.NoError(t, err)
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(target), Mode: os.ModeSymlink | 0o777}
	}
	folder := &fstest.MapFile{Mode: os.ModeDir | 0o755}
	files := fstest.MapFS{
		"agnhost": {Data: s.agnhost, Mode: 0o755}, "usr": folder, "usr/local": folder, "usr/local/bin": folder,
		"usr/local/bin/nc": link("/usr/bin/nc.openbsd"),
	}
	own := tarOfFiles(t, files)
	// The shells of dash and Debian's BusyBox drop the variables with a hyphen in their names.
	files["usr/local/bin/sh"], files["usr/local/bin/hexdump"] = link("/usr/bin/bash"), link("/usr/bin/busybox")
	listed, err := command.Run(t.Context(), s.words[0], append(s.words[1:], "-list-images")...)
	require.NoError(t, err)
	for _, standIn := range []struct {
		repositories []string
		settings     string
		layer        []byte
	}{
		{[]string{"agnhost", "nginx", "pause"}, `{"Entrypoint": ["/agnhost"], "Cmd": ["pause"]}`, own},
		{[]string{"glibc-dns-testing"}, `{"Cmd": ["sh"]}`, own},
		{[]string{"busybox"}, `{"Cmd": ["sh"]}`, tarOfFiles(t, files)},
	} {
		names := slices.DeleteFunc(strings.Fields(string(listed)), func(name string) bool {
			repository, _, _ := strings.Cut(strings.TrimPrefix(name, "registry.example.test/"), ":")
			return !slices.Contains(standIn.repositories, repository)
		})
		archive := filepath.Join(t.TempDir(), "images.tar")
		require.NoError(t,
			durable.WriteFile(archive, saveImage(t, "amd64", standIn.settings, names, debian, standIn.layer), 0o644))
		flags = append(flags, "--images", archive)
	}
	return flags
}

// run runs the tests that match focus, from the cluster's gateway, and returns those that passed.
func (s suite) run(t *testing.T, g *group, focus string, flags ...string) (passed []string) {
	report := filepath.Join(t.TempDir(), "report.json")
	words := slices.Concat(g.network.Enter(), s.words, []string{
		"-kubeconfig", g.kubeconfig, "-kubectl-path", kubectlPath(t), "-provider=skeleton",
		"-ginkgo.focus", focus, "-ginkgo.no-color", "-ginkgo.timeout=40m", "-ginkgo.json-report", report,
	}, flags)
	out, err := command.Command{Name: words[0], Args: words[1:], Env: []string{"HOME=" + t.TempDir()}}.Run(t.Context())
	assert.NoError(t, err, "%s", out)
	text, err := os.ReadFile(report)
	require.NoError(t, err)
	var suites []struct {
		SpecReports []struct {
			ContainerHierarchyTexts           []string
			LeafNodeType, LeafNodeText, State string
		}
	}
	require.NoError(t, json.Unmarshal(text, &suites))
	require.Len(t, suites, 1)
	for _, spec := range suites[0].SpecReports {
		if spec.LeafNodeType == "It" && spec.State == "passed" {
			passed = append(passed, strings.Join(append(spec.ContainerHierarchyTexts, spec.LeafNodeText), " "))
		}
	}
	t.Logf("passed:\n%s", strings.Join(passed, "\n"))
	return passed
}
