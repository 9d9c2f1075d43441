package rootfs

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKernelConfigCoversTheBoardAndTheRuntime(t *testing.T) {
	fragment := func(kubernetes bool, runtime string) string {
		var text strings.Builder
		must(KernelConfigFor("mono-gateway-dk", kubernetes, runtime)).WriteText(&text)
		return text.String()
	}
	for _, option := range []string{"SENSORS_EMC2305", "SFP", "DM_VERITY", "NETFILTER", "VETH", "NFT_FIB_IPV4"} {
		assert.Equal(t, 1, strings.Count(fragment(true, crio), "\nCONFIG_"+option+"=y\n"), option)
	}
	assert.Equal(t, 1, strings.Count(fragment(true, crio), "CONFIG_NETFILTER_XTABLES="))
	assert.Equal(t, fragment(true, crio), fragment(true, ""))
	assert.NotContains(t, fragment(true, containerd), "NFT_FIB_IPV4")
	assert.NotContains(t, fragment(false, ""), "VETH")

	_, err := KernelConfigFor("namespaces-amd64", true, "")
	assert.ErrorContains(t, err, "runs on its host's kernel")
	_, err = KernelConfigFor(testBoard, true, "toaster")
	assert.ErrorContains(t, err, "unknown runtime")
}
