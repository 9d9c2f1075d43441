//go:build linux

package policy

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const argsOfCall = "IgnoreUnknown=1;K8S_POD_NAMESPACE=shop;K8S_POD_NAME=db;K8S_POD_INFRA_CONTAINER_ID=0a;K8S_POD_UID=a-b"

func configWith(ips string) []byte {
	return fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "monok8s", "prevResult": {"ips": [%s]}}`, ips)
}

func TestACallNamesItsPod(t *testing.T) {
	config := configWith(`{"address": "10.244.0.5/24"}, {"address": "fd00::5/64"}`)
	pod, _, err := parseCall(&skel.CmdArgs{Args: argsOfCall, StdinData: config})
	require.NoError(t, err)
	assert.Equal(t, NewPod{"shop", "db", "a-b", []netip.Addr{addr("10.244.0.5"), addr("fd00::5")}}, pod)
}

func TestAPodWithoutPlainAddressesIsRefused(t *testing.T) {
	for ips, want := range map[string]string{"": "has no address", "null": "must follow", "{}": "not a plain IP address"} {
		_, _, err := parseCall(&skel.CmdArgs{Args: argsOfCall, StdinData: configWith(ips)})
		assert.ErrorContains(t, err, want, ips)
	}
	for _, address := range []netip.Addr{{}, addr("fe80::1%eth0")} {
		assert.ErrorContains(t, new(Enforcer).Admit(t.Context(), NewPod{Addresses: []netip.Addr{address}}), "not a plain")
	}
}

func FuzzCall(f *testing.F) {
	f.Add(argsOfCall, configWith(`{"address": "10.244.0.5/24", "gateway": "10.244.0.1"}, {"address": "fd00::5/64"}`))
	f.Add("", configWith("null, {}"))
	f.Add("K8S_POD_NAME=", []byte(`{"cniVersion": "0.4.0", "prevResult": {"ips": [null]}}`))
	f.Fuzz(func(t *testing.T, args string, config []byte) {
		pod, _, err := parseCall(&skel.CmdArgs{Args: args, StdinData: config})
		if err != nil {
			return
		}
		request, err := json.Marshal(pod)
		require.NoError(t, err)
		var received NewPod
		require.NoError(t, json.Unmarshal(request, &received))
		require.Equal(t, pod.Addresses, received.Addresses)
		require.NotEmpty(t, received.Addresses)
		for _, address := range received.Addresses {
			require.Regexp(t, `^[0-9a-f:.]+$`, address.String(), "it becomes part of a rule")
		}
	})
}
