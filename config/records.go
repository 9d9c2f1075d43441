package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/api/v1alpha1"
)

// recordsOf returns the reader of a list of maps. It calls check with each record whose fields are valid, and with the
// records before it.
func recordsOf[T v1alpha1.LinkSpec | v1alpha1.RouteSpec | v1alpha1.DiskSpec](into *[]T,
	fieldsOf func(*T) []field, check func(record T, earlier []T) error) func(*loader, field, entry) {
	return func(l *loader, f field, list entry) {
		*into = nil
		for _, item := range l.items(list) {
			var record T
			if l.readRecord(f, item, fieldsOf(&record)) && l.accept(f, item.at, check(record, *into)) {
				*into = append(*into, record)
			}
		}
	}
}

func (l *loader) readRecord(list field, item entry, fields []field) (good bool) {
	if !l.shaped(item, yaml.MappingNode) {
		return false
	}
	var names []string
	for _, f := range fields {
		names = append(names, f.path)
	}
	before := len(l.problems.findings)
	for _, e := range l.entries(item) {
		if i := slices.Index(names, e.key); i >= 0 {
			fields[i].path = e.at.field
			l.setFromYAML(fields[i], e)
		} else {
			near, like := nearest(e.key, names)
			l.accept(list, e.at, unknown("field", near, like))
		}
	}
	return len(l.problems.findings) == before
}

func linkFields(link *v1alpha1.LinkSpec) []field {
	return []field{
		{path: "name", text: &link.Name, check: checkLinkName},
		{path: "mac", text: &link.MAC, check: checkMAC},
		{path: "vlan", number: &link.VLAN, min: 1, max: maxVLAN},
		{path: "mtu", number: &link.MTU, min: minMTU, max: maxMTU},
		{path: "addresses", list: &link.Addresses, check: either(checkHostPrefix, checkHostPrefix6)},
	}
}

func checkLink(link v1alpha1.LinkSpec, earlier []v1alpha1.LinkSpec) error {
	if (link.Name == "") == (link.MAC == "") {
		return errors.New("needs either a name or a mac")
	}
	if slices.ContainsFunc(earlier, func(o v1alpha1.LinkSpec) bool {
		return o.Name == link.Name && strings.EqualFold(o.MAC, link.MAC) && o.VLAN == link.VLAN
	}) {
		return errors.New("is the same link as an earlier one; give all its addresses in one place")
	}
	return nil
}

func routeFields(route *v1alpha1.RouteSpec) []field {
	return []field{
		{path: "to", text: &route.To, check: checkAnySubnet},
		{path: "via", text: &route.Via, check: either(checkAddress, checkAddress6)},
	}
}

func checkRoute(route v1alpha1.RouteSpec, earlier []v1alpha1.RouteSpec) error {
	switch {
	case route.To == "" || route.Via == "":
		return errors.New("needs both to and via")
	case isIPv6(route.To) != isIPv6(route.Via):
		return fmt.Errorf("%q and %q must both be IPv4, or both IPv6", route.To, route.Via)
	case slices.ContainsFunc(earlier, func(o v1alpha1.RouteSpec) bool { return rangeOf(o.To) == rangeOf(route.To) }):
		return fmt.Errorf("an earlier route leads to %q too; keep one", route.To)
	}
	return nil
}

func diskFields(disk *v1alpha1.DiskSpec) []field {
	return []field{
		{path: "device", text: &disk.Device, check: checkDevice},
		{path: "serial", text: &disk.Serial, check: checkLine},
		{path: "mountPoint", text: &disk.MountPoint, check: checkMountPoint},
	}
}

func checkDisk(disk v1alpha1.DiskSpec, earlier []v1alpha1.DiskSpec) error {
	if (disk.Device == "") == (disk.Serial == "") || disk.MountPoint == "" {
		return errors.New("needs a mountPoint, and either a device or a serial")
	}
	if slices.ContainsFunc(earlier, func(o v1alpha1.DiskSpec) bool {
		return o.Device == disk.Device && o.Serial == disk.Serial
	}) {
		return errors.New("is the same disk as an earlier one; keep one")
	}
	return nil
}
