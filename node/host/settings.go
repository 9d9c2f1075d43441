//go:build linux

package host

import (
	"fmt"
	"slices"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/outbound"
)

// OutboundSettings returns the proxy and the extra CAs of a checked config.
// The cluster's own names and addresses never go through the proxy.
func OutboundSettings(spec v1alpha1.MonoKSConfigSpec) outbound.Settings {
	direct := slices.DeleteFunc([]string{
		"localhost", "127.0.0.1", "::1", ".svc", "." + spec.ClusterDomain,
		spec.PodSubnet, spec.ServiceSubnet, spec.PodSubnetIPv6, spec.ServiceSubnetIPv6,
	}, func(item string) bool { return item == "" })
	settings := outbound.Settings{Proxy: spec.Network.HTTPProxy, NoProxy: append(direct, spec.Network.NoProxy...)}
	for _, text := range spec.ExtraCAs {
		ca, _ := outbound.ParseCA(text) // The config's check has parsed it.
		settings.CAs = append(settings.CAs, ca...)
	}
	return settings
}

// TrustedKeys returns the keys whose releases the node takes.
func TrustedKeys(spec v1alpha1.MonoKSConfigSpec) (keys []image.PublicKey, err error) {
	for _, text := range spec.TrustedReleaseKeys {
		key, err := image.ParsePublicKey(text)
		if err != nil {
			return nil, fmt.Errorf("spec.trustedReleaseKeys: %w", err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}
