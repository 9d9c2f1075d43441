//go:build linux

package addons

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/addons/balancer/pool"
	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/status"
)

const (
	configMapName, configMapKey = "monok8s-addons", "settings.json"
	recordFormat                = formats.Addons
)

// record is what a cluster's ConfigMap holds. Each node keeps a copy, from which a control plane restores it.
type record struct {
	Format int `json:"format"`
	// OnByDefault is true for a cluster that was formed with the services.
	OnByDefault bool                `json:"onByDefault,omitempty"`
	Chosen      v1alpha1.AddonsSpec `json:"chosen,omitzero"`
	// Configs has what each control plane's config said when it was last taken over. Only a change counts, so two
	// configs that disagree don't take turns.
	Configs map[string]v1alpha1.AddonsSpec `json:"configs,omitempty"`
}

// Settings are those in force.
type Settings struct {
	LocalStorage, LoadBalancer, NetworkPolicy, Metrics bool
	Pool                                               []string
}

// switchNames are in the order of switchesOf.
var switchNames = []string{"localStorage", "loadBalancer", "networkPolicy", "metrics"}

func switchesOf(spec *v1alpha1.AddonsSpec) []**bool {
	return []**bool{&spec.LocalStorage, &spec.LoadBalancer, &spec.NetworkPolicy, &spec.Metrics}
}

func (r record) settings() Settings {
	on := func(chosen *bool) bool { return *cmp.Or(chosen, &r.OnByDefault) }
	c := r.Chosen
	return Settings{on(c.LocalStorage), on(c.LoadBalancer), on(c.NetworkPolicy), on(c.Metrics), c.LoadBalancerPool}
}

// with returns the record after a control plane's config has been taken over. A field that has left the config goes
// back to its default.
func (r record) with(node string, config v1alpha1.AddonsSpec, formedWithAddons bool) record {
	config.LocalStoragePath = "" // It is the node's own business.
	last := r.Configs[node]
	r.Format, r.OnByDefault, r.Configs = recordFormat, r.OnByDefault || formedWithAddons, maps.Clone(r.Configs)
	for i, now := range switchesOf(&config) {
		if !reflect.DeepEqual(*now, *switchesOf(&last)[i]) {
			*switchesOf(&r.Chosen)[i] = *now
		}
	}
	if !slices.Equal(config.LoadBalancerPool, last.LoadBalancerPool) {
		r.Chosen.LoadBalancerPool = config.LoadBalancerPool
	}
	if delete(r.Configs, node); !reflect.ValueOf(config).IsZero() {
		if r.Configs == nil {
			r.Configs = map[string]v1alpha1.AddonsSpec{}
		}
		r.Configs[node] = config
	}
	return r
}

// overruled returns the fields of a config that say something else than is in force.
func (r record) overruled(config v1alpha1.AddonsSpec) (fields []string) {
	for i, own := range switchesOf(&config) {
		if *own != nil && **own != *cmp.Or(*switchesOf(&r.Chosen)[i], &r.OnByDefault) {
			fields = append(fields, "spec.addons."+switchNames[i])
		}
	}
	if len(config.LoadBalancerPool) > 0 && !slices.Equal(config.LoadBalancerPool, r.Chosen.LoadBalancerPool) {
		fields = append(fields, "spec.addons.loadBalancerPool")
	}
	return fields
}

func (r record) text() string {
	r.Format = recordFormat
	text, _ := json.MarshalIndent(r, "", "  ") // These are plain structs.
	return string(text) + "\n"
}

func parseRecord(configMap *corev1.ConfigMap) (r record, err error) {
	if err = json.Unmarshal([]byte(configMap.Data[configMapKey]), &r); err == nil && r.Format != recordFormat {
		err = fmt.Errorf("it has format %d, and this release reads %d", r.Format, recordFormat)
	}
	if err == nil {
		_, err = pool.Parse(r.Chosen.LoadBalancerPool...)
	}
	if err != nil {
		return record{}, status.Fault{
			Area: status.AreaCluster, Detail: fmt.Sprintf("the ConfigMap kube-system/%s can't be read: %s", configMapName, err),
			Advice: "the node keeps its last settings; delete the ConfigMap, and a control plane writes it again",
		}
	}
	return r, nil
}
