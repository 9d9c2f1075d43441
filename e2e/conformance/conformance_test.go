// Package conformance links the parts of Kubernetes' own end-to-end suite that
// have its tests of DNS, services, NetworkPolicy, ConfigMaps and pods. make soak-conformance runs it.
package conformance

import (
	"flag"
	"testing"

	"k8s.io/kubernetes/test/e2e"
	"k8s.io/kubernetes/test/e2e/framework"
	_ "k8s.io/kubernetes/test/e2e/framework/debug/init" // A failure then shows its namespace's events.
	_ "k8s.io/kubernetes/test/e2e/network"
	_ "k8s.io/kubernetes/test/e2e/network/netpol"
	_ "k8s.io/kubernetes/test/e2e/node"
)

func TestMain(m *testing.M) {
	framework.RegisterCommonFlags(flag.CommandLine)
	framework.RegisterClusterFlags(flag.CommandLine)
	flag.Parse()
	framework.AfterReadingAllFlags(&framework.TestContext)
	m.Run()
}

func TestSuite(t *testing.T) { e2e.RunE2ETests(t) }
