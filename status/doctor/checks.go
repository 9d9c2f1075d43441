package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/hardware"
)

const day = 24 * time.Hour

// checks are in the order of Findings. A check that doesn't apply returns the zero Finding.
var checks = []struct {
	name  string
	judge func(Facts) Finding
}{
	{"config", config}, {"heat", heat}, {"drivers", drivers}, {"watchdog", watchdog},
	{"disk", disk}, {"memory", onlyFaults}, {"link", link}, {"address", address},
	{"gateway", gateway}, {"dns", dns}, {"clock", clock}, {"certificates", certificates}, {"services", services},
	{"runtime", runtime}, {"etcd", etcd}, {"api", api}, {"pods", onlyFaults},
	{"storage", addon(status.AreaStorage)}, {"balancer", addon(status.AreaBalancer)}, {"policy", addon(status.AreaPolicy)},
	{"metrics", addon(status.AreaMetrics)}, {"backup", backup}, {"keys", keys}, {"secrets", secrets},
	{"cluster", onlyFaults}, {"upgrade", onlyFaults}, {"boot", boot},
}

// onlyFaults is the check of an area that the doctor knows only through the agent.
func onlyFaults(Facts) Finding { return Finding{} }

// addon is the check of a built-in service. That one is off is no fault.
func addon(area status.Area) func(Facts) Finding {
	return func(f Facts) Finding {
		i := slices.IndexFunc(f.Report.Addons, func(a status.Addon) bool { return a.Area == area })
		if i < 0 {
			return Finding{}
		}
		found := ok("spec.addons.%s is %s", f.Report.Addons[i].Name, f.Report.Addons[i].State())
		if i < len(f.Previews) && f.Previews[i] != "" {
			found.Detail += "; " + f.Previews[i]
		}
		return found
	}
}

func ok(format string, args ...any) Finding {
	return Finding{State: OK, Detail: fmt.Sprintf(format, args...)}
}

func fail(advice, format string, args ...any) Finding {
	return Finding{State: Fail, Detail: fmt.Sprintf(format, args...), Advice: advice}
}

func warn(advice, format string, args ...any) Finding {
	return Finding{State: Warn, Detail: fmt.Sprintf(format, args...), Advice: advice}
}

func (f Facts) stepError(name string) string {
	if i := slices.IndexFunc(f.Report.Steps, func(s status.Step) bool { return s.Name == name }); i >= 0 {
		return f.Report.Steps[i].Error
	}
	return ""
}

// online reports whether the node has a link and an address. Without them, checks of other hosts are skipped.
func (f Facts) online() bool { return f.Report.Network.Address != "" && !f.Report.Network.NoCarrier }

func config(f Facts) Finding {
	switch fault := cmp.Or(f.stepError("LoadConfig"), f.Report.ConfigError); {
	case fault != "":
		return fail("correct the file on the boot partition and reboot, or run: ctl config apply FILE", "%s", fault)
	case f.Report.Adoption != nil:
		return warn("on your workstation, run the `ctl adopt` line that `ctl status` shows", "%s", f.Report.Adoption.State())
	case f.Report.TryLeft > 0:
		return warn("to keep it, run: ctl config confirm", "a new config is being tried, and is undone in %s",
			f.Report.TryLeft.Round(time.Second))
	case len(f.Report.Steps) == 0:
		return Finding{}
	}
	return ok("in force")
}

func disk(f Facts) Finding {
	if f.Disk.Unusable != "" {
		return fail(hardware.AdviceBrokenDisk, "the data partition %s", f.Disk.Unusable)
	}
	if fault, found := f.Disk.Fault(f.Disk.Largest); found {
		return findingOf(fault)
	}
	return ok("%s", f.Disk.Space)
}

func link(f Facts) Finding {
	network := f.Report.Network
	switch fault := f.stepError("ConfigureNetwork"); {
	case fault != "":
		return fail("`ctl net` shows each port", "%s", fault)
	case network.Iface == "":
		return Finding{}
	case network.NoCarrier:
		return fail("check its cable and the switch; `ctl net` shows which ports have one",
			"%s has no carrier", network.Iface)
	}
	return ok("%s has a carrier", network.Iface)
}

func address(f Facts) Finding {
	network := f.Report.Network
	validation := f.stepError("ValidateNodeIPAndAPIServerReachability")
	switch {
	case network.Iface == "" || network.NoCarrier:
		return Finding{}
	case network.Address == "":
		return fail("check the DHCP server, or set spec.network.managementCIDR", "%s has lost its DHCP lease", network.Iface)
	case validation != "":
		return fail("the boot continues once the node has that address", "%s", validation)
	case f.Rival != "":
		return fail("give that host another address, and keep this one out of the DHCP server's pool",
			"%s is also in use by %s", network.Address, f.Rival)
	}
	return ok("%s", network.Address)
}

func gateway(f Facts) Finding {
	switch router := f.Report.Network.Gateway; {
	case !f.online():
		return Finding{}
	case router == "":
		return ok("none, so only the node's own subnets can be reached")
	case !f.GatewayAnswers:
		return fail("check the router, the VLAN, and spec.network.managementGateway or the DHCP server",
			"%s doesn't answer", router)
	case f.LargestPacket > 0:
		return findingOf(status.NarrowPath(router, f.LargestPacket))
	}
	return ok("%s answers", f.Report.Network.Gateway)
}

func dns(f Facts) Finding {
	const advice = "check the server, and spec.network.dnsNameservers or the DHCP server"
	var good, faults []string
	for _, p := range f.Nameservers {
		if p.Err != nil {
			faults = append(faults, fmt.Sprintf("%s %s", p.Name, p.Err))
		} else {
			good = append(good, p.Name)
		}
	}
	switch {
	case !f.online():
		return Finding{}
	case len(f.Nameservers) == 0:
		return ok("none, so only addresses can be used")
	case good == nil:
		return fail(advice, "%s", strings.Join(faults, "; "))
	case faults != nil:
		return warn(advice, "%s", strings.Join(faults, "; "))
	}
	return ok("answers from %s", strings.Join(good, ", "))
}

func clock(f Facts) Finding {
	const advice = "name a server that the node can reach in spec.network.ntpServers"
	now := f.Now.UTC().Format(time.RFC3339)
	early := slices.IndexFunc(f.Certificates, func(c Certificate) bool { return f.Now.Before(c.NotBefore) })
	switch {
	case f.NTP != nil && f.NTP.Err == nil && f.Offset.Abs() > 5*time.Second:
		how := map[bool]string{true: "behind", false: "ahead of"}[f.Offset > 0]
		return fail("the node corrects it within 15 minutes; with sharedKernel or under another init, set the host's clock",
			"it says %s, which is %s %s %s", now, f.Offset.Abs().Round(time.Second), how, f.NTP.Name)
	case f.Now.Before(f.Built):
		return fail(advice, "it says %s, which is before the release was built", now)
	case early >= 0:
		return fail(advice, "it says %s, which is before the certificate %s was made", now, f.Certificates[early].Name)
	case f.NTP == nil:
		return warn(advice, "it says %s, and no NTP server keeps it right", now)
	case f.NTP.Err != nil:
		return warn(advice, "it says %s; %s", now, f.NTP.Err)
	}
	return ok("%s, as %s says", now, f.NTP.Name)
}

func (c Certificate) expiresSoon(now time.Time) bool {
	left := c.NotAfter.Sub(now)
	return left < 30*day || c.IsCA && left < 180*day
}

func certificates(f Facts) Finding {
	if len(f.Certificates) == 0 {
		return Finding{}
	}
	first := slices.MinFunc(f.Certificates, func(a, b Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	// A CA gets an earlier warning, so it may be due even though another certificate expires first.
	due := slices.IndexFunc(f.Certificates, func(c Certificate) bool { return c.expiresSoon(f.Now) })
	if due >= 0 && !first.expiresSoon(f.Now) {
		first = f.Certificates[due]
	}
	advice := "check the clock; a control plane renews it within a minute, and a worker at a reboot, if its token is valid"
	if first.IsCA {
		advice = "check the clock; a CA is not renewed, so form a new cluster and move the workloads there"
	}
	switch end := first.NotAfter.UTC().Format(time.DateOnly); {
	case first.NotAfter.Before(f.Now):
		return fail(advice, "%s expired on %s", first.Name, end)
	case first.expiresSoon(f.Now):
		return warn(advice, "%s expires on %s", first.Name, end)
	default:
		return ok("the first to expire is %s, on %s", first.Name, end)
	}
}

func services(f Facts) Finding {
	var names []string
	for _, s := range f.Report.Services {
		names = append(names, s.Name)
		if s.Failing() {
			return fail(fmt.Sprintf("read `ctl logs %s`, and undo any change of its settings", s.Name),
				"%s keeps stopping (%s); its last output: %s", s.Name, s.LastExit, cmp.Or(f.LastWords[s.Name], "none"))
		}
	}
	if names == nil {
		return Finding{}
	}
	return ok("running: %s", strings.Join(names, ", "))
}

func runtime(f Facts) Finding {
	if f.Runtime == nil {
		return Finding{}
	} else if f.Runtime.Err != nil {
		return fail(fmt.Sprintf("read `ctl logs %s`", f.Runtime.Name), "%s", f.Runtime.Err)
	}
	return ok("%s is ready", f.Runtime.Name)
}

func etcd(f Facts) Finding {
	if f.Etcd == nil {
		return Finding{}
	}
	var down []string
	for _, m := range f.Members {
		if !m.Healthy {
			down = append(down, m.Name)
		}
	}
	switch {
	case f.Etcd.Err != nil && len(f.Members) > 1 && 2*len(down) >= len(f.Members):
		return fail("bring them back; if they are lost, switch off all but one control plane and run "+
			"`ctl etcd restore` there",
			"it has no quorum: of %d members, these are down: %s", len(f.Members), strings.Join(down, ", "))
	case f.Etcd.Err != nil:
		return fail("`ctl status` says if its data is damaged, and `ctl support` has its log", "%s", f.Etcd.Err)
	case down != nil:
		return warn("bring them back, or run: ctl node remove NAME",
			"of %d members, these are down: %s", len(f.Members), strings.Join(down, ", "))
	}
	return ok("%d of %[1]d members are healthy", len(f.Members))
}

func api(f Facts) Finding {
	if f.API == nil {
		return Finding{}
	} else if f.API.Err != nil {
		return fail("run `ctl doctor` on the control planes; `ctl support` there has the API server's log", "%s", f.API.Err)
	}
	return ok("%s is ready", f.API.Name)
}

func boot(f Facts) Finding {
	r := f.Report
	if len(r.Steps) == 0 && len(r.Problems) > 0 {
		return fail("init restarts it; if it keeps exiting, run `ctl rollback`", "%s", r.Problems[0])
	}
	for _, step := range r.Steps {
		if step.State == status.Retrying {
			return fail("the node keeps trying; `ctl logs` has more", "%s: %s", step.Name, step.Error)
		}
	}
	if i := slices.IndexFunc(r.Steps, func(s status.Step) bool { return s.State != status.Done }); i >= 0 {
		return warn("wait; `ctl status` shows its progress",
			"%s is not done: %s", r.Steps[i].Name, cmp.Or(r.Steps[i].Error, "no error so far"))
	}
	if len(r.Problems) > 0 {
		return warn("`ctl status` lists each problem", "%s", strings.Join(r.Problems, "; "))
	}
	return ok("all %d steps are done", len(r.Steps))
}
