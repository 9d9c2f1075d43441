package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAddonsAreChecked(t *testing.T) {
	for spec, want := range map[string]string{
		"addons: {loadBalancerPool: [192.0.2.50-59]}":                                     "is not like 192.0.2.50",
		"addons: {loadBalancerPool: [10.96.0.0/28]}":                                      "the default spec.serviceSubnet",
		"addons: {localStoragePath: /mnt/ssd/volumes}":                                    "is on no disk that outlasts a boot",
		"addons: {localStoragePath: /var/lib/etcd/volumes}":                               "conflicts with the node's own",
		"addons: {localStoragePath: /mnt/ssd/volumes}, writablePaths: [/mnt/ssd]":         "",
		"addons: {metrics: false, loadBalancerPool: [192.0.2.48/28, '2001:db8::50/128']}": "",
	} {
		_, err := Load(yamlFile("spec: {" + spec + "}"))
		if want == "" {
			assert.NoError(t, err, spec)
		} else {
			assert.ErrorContains(t, err, want, spec)
		}
	}
}
