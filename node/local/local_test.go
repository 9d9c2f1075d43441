//go:build linux

package local_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

func files(spec string) []config.File { return []config.File{nodetest.ConfigFile(spec)} }

func TestOnAWorkstationEachCommandSaysThatItIsNoNode(t *testing.T) {
	workstation := local.Node{Root: t.TempDir()}
	_, configErr := workstation.Config()
	_, applyErr := workstation.ApplyConfig(t.Context(), files(""), 0)
	_, kubeconfigErr := workstation.Kubeconfig()
	_, snapshotErr := workstation.Snapshot(t.Context(), "backup")
	_, statusErr := workstation.Status(t.Context())
	for _, err := range []error{
		configErr, applyErr, kubeconfigErr, snapshotErr, statusErr,
		workstation.ConfirmConfig(t.Context()), workstation.Support(t.Context(), io.Discard),
	} {
		assert.ErrorContains(t, err, "a monok8s node")
	}
}

func TestANodeWithoutAClusterHasNoCredentialsOrBackup(t *testing.T) {
	node := nodetest.Install(t, nodetest.Options{}).Local()
	_, err := node.Kubeconfig()
	assert.ErrorContains(t, err, "has no cluster yet")
	_, err = node.Snapshot(t.Context(), "backup")
	assert.ErrorContains(t, err, "has no cluster yet")
}

func TestStatusAndDoctorWorkWithoutTheAgent(t *testing.T) {
	facts, err := nodetest.Install(t, nodetest.Options{}).Local().Examine(t.Context())
	require.NoError(t, err)
	assert.Equal(t, nodetest.Version, facts.Report.Version)
	assert.Equal(t, status.Degraded, facts.Report.Phase)
	assert.Positive(t, facts.Disk.Size)
}

func TestARefusedConfigChangesNothing(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{Spec: "nodeName: edge"})
	_, err := m.Local().ApplyConfig(t.Context(), files(""), time.Minute)
	assert.ErrorContains(t, err, "no saved config to go back to")

	m.Host()
	_, err = m.Local().ApplyConfig(t.Context(), files("podSubnet: wide"), 0)
	assert.ErrorContains(t, err, "spec.podSubnet")
	_, err = m.Local().ApplyConfig(t.Context(), files("apiServerEndpoint: 192.0.2.5:6443"), time.Minute)
	assert.ErrorContains(t, err, "can't be undone; leave out --try")
	inForce, err := m.Local().Config()
	require.NoError(t, err)
	assert.Equal(t, "edge", inForce.Spec.NodeName)
}

func TestPatchesThatRunAtTheSameTimeAreAllKept(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{Spec: "nodeName: edge"})
	m.Host()
	var patches sync.WaitGroup
	for _, key := range []string{"a", "b", "c", "d"} {
		patches.Go(func() {
			_, err := m.Local().PatchConfig(t.Context(), files("nodeLabels: {"+key+": x}"), 0)
			assert.NoError(t, err)
		})
	}
	patches.Wait()
	inForce, err := m.Local().Config()
	require.NoError(t, err)
	assert.Equal(t, "edge", inForce.Spec.NodeName)
	assert.Len(t, inForce.Spec.NodeLabels, 4)
}

func TestAPatchDoesNotConfirmAConfigThatIsBeingTried(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{})
	m.Host()
	_, err := m.Local().PatchConfig(t.Context(), files("network: {firewall: true}"), time.Hour)
	require.NoError(t, err)
	_, err = m.Local().PatchConfig(t.Context(), files("consoleShell: true"), 0)
	require.ErrorContains(t, err, "would keep it for good")

	change, err := m.Local().PatchConfig(t.Context(), files("consoleShell: true"), time.Hour)
	require.NoError(t, err)
	assert.True(t, change.Config.Spec.Network.Firewall, "the second try builds on the first")
}

func TestATrialTooShortToPassIsRefused(t *testing.T) {
	node := nodetest.Install(t, nodetest.Options{}).Local()
	_, err := node.Upgrade(t.Context(), upgrade.Order{HealthTimeout: time.Minute}, local.TrialOptions{}, nil)
	assert.ErrorIs(t, err, local.ErrHealthTimeout)
}

func TestAResetReboots(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{})
	require.NoError(t, m.Local().Reset(t.Context()))
	assert.Equal(t, []string{"reboot"}, m.Take("reboot"))
}

func TestASupportBundleHasTheLogsAndNoSecret(t *testing.T) {
	const token, password = "abcdef.0123456789abcdef", "open-sesame"
	m := nodetest.Install(t, nodetest.Options{
		Spec: "bootstrapToken: " + token + "\nservices: [{name: vpn, command: [/bin/vpn, " + password + "]}]",
	})
	m.WriteFile(paths.Logs+"/agent.log", "joining with "+token+"\n")
	var bundle, content bytes.Buffer
	require.NoError(t, m.Local().Support(t.Context(), &bundle))

	unzipped, err := gzip.NewReader(&bundle)
	require.NoError(t, err)
	archive := tar.NewReader(unzipped)
	for _, err := archive.Next(); err == nil; _, err = archive.Next() {
		_, err := content.ReadFrom(archive)
		require.NoError(t, err)
	}
	assert.Contains(t, content.String(), "joining with ")
	assert.Contains(t, content.String(), "/bin/vpn")
	assert.NotContains(t, content.String(), token)
	assert.NotContains(t, content.String(), password)
}
