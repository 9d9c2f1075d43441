package config

import (
	"fmt"
	"slices"

	"monok8s.io/monok8s/addons/balancer/pool"
	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/paths"
)

func checkPoolEntry(text string) error {
	_, err := pool.Parse(text)
	return err
}

func (l *loader) checkAddons() {
	spec := l.config.Spec
	if l.known(pathPool, pathPodSubnet, pathServiceSubnet, pathPodSubnet6, pathServices6, pathGateway, pathGateway6) {
		l.checkPool(spec)
	}
	l.checkKept(pathVolumes, spec.Addons.LocalStoragePath)
}

// MountPoints returns those of a config's disks and writable paths.
func MountPoints(spec v1alpha1.MonoKSConfigSpec) []string {
	all := slices.Clone(spec.WritablePaths)
	for _, disk := range spec.Disks {
		all = append(all, disk.MountPoint)
	}
	return all
}

func (l *loader) checkKept(path, folder string) {
	if folder != "" && l.known(path, pathDisks, pathWritable) && !paths.IsKept(folder, MountPoints(l.config.Spec)) {
		l.problems.add(l.origins[path], fmt.Errorf("%s is on no disk that outlasts a boot; "+
			"choose a folder in the mountPoint of one of spec.disks, in spec.writablePaths or in /var", quote(folder)))
	}
}

func (l *loader) checkPool(spec v1alpha1.MonoKSConfigSpec) {
	addresses, _ := pool.Parse(spec.Addons.LoadBalancerPool...) // Each entry has been checked.
	for _, taken := range []struct{ path, text string }{
		{pathPodSubnet, spec.PodSubnet}, {pathServiceSubnet, spec.ServiceSubnet},
		{pathPodSubnet6, spec.PodSubnetIPv6}, {pathServices6, spec.ServiceSubnetIPv6},
		{pathGateway, spec.Network.ManagementGateway}, {pathGateway6, spec.Network.ManagementIPv6Gateway},
	} {
		if other, err := pool.Parse(taken.text); err == nil && addresses.Overlaps(other) {
			l.problems.add(l.origins[pathPool], fmt.Errorf("the pool overlaps %s, which is %s; "+
				"give free addresses of the nodes' own subnet", l.describe(taken.path), taken.text))
		}
	}
}
