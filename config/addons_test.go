package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAddonsAreChecked(t *testing.T) {
	for spec, want := range map[string]string{
		"addons: {loadBalancerPool: [192.0.2.50-59]}":                                     "is not like 192.0.2.50",
		"addons: {loadBalancerPool: [10.96.0.0/28]}":                                      "overlaps the default spec.serviceSubnet",
		"addons: {localStoragePath: /mnt/ssd/volumes}":                                    "is on no disk that outlasts a boot",
		"addons: {localStoragePath: /var/lib/etcd/volumes}":                               "conflicts with the node's own",
		"addons: {localStoragePath: /mnt/ssd/volumes}, writablePaths: [/mnt/ssd]":         "",
		"addons: {metrics: false, loadBalancerPool: [192.0.2.48/28, '2001:db8::50/128']}": "",
	} {
		_, err := Load(File{
			Name: "monok8s.yaml", Data: []byte("apiVersion: monok8s.io/v1alpha1\nkind: MonoKSConfig\nspec: {" + spec + "}"),
		})
		if want == "" {
			assert.NoError(t, err, spec)
		} else {
			assert.ErrorContains(t, err, want, spec)
		}
	}
}
