package doctor

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/hardware"
)

func healthy() Facts {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	return Facts{
		Now: now, GatewayAnswers: true, Nameservers: []Probe{{Name: "192.0.2.1"}}, NTP: &Probe{Name: "192.0.2.1"},
		Disk: Disk{Space: hardware.Space{Size: 1 << 30, Free: 1 << 29}},
		Report: status.Report{
			Network: status.Network{Iface: "eth0", Address: "192.0.2.10/24", Gateway: "192.0.2.1"},
			Steps:   []status.Step{{State: status.Done}},
		},
		Certificates: []Certificate{{Name: "apiserver.crt", NotBefore: now, NotAfter: now.Add(200 * day)}},
		Runtime:      &Probe{Name: "crio"}, Etcd: &Probe{}, API: &Probe{},
		Members: []v1alpha1.EtcdMember{{Name: "a", Healthy: true}, {Name: "b", Healthy: true}, {Name: "c", Healthy: true}},
	}
}

// The cluster tier causes the common faults. These are the rest, and those that cause others.
func TestTheFirstComplaintIsTheCause(t *testing.T) {
	down := errors.New("down")
	for want, spoil := range map[string]func(*Facts){
		"": func(*Facts) {},
		"fail link: eth0 has no carrier": func(f *Facts) {
			f.Report.Network.NoCarrier, f.GatewayAnswers, f.API.Err = true, false, down
		},
		"fail disk: the data partition i": func(f *Facts) { f.Disk.Inodes, f.Etcd.Err = 100, down },
		"ca.crt expires on": func(f *Facts) {
			f.Certificates = []Certificate{
				{Name: "leaf.crt", NotAfter: f.Now.Add(150 * day)}, {Name: "ca.crt", IsCA: true, NotAfter: f.Now.Add(170 * day)},
			}
		},
		"warn keys":                func(f *Facts) { f.KeysOnBootPartition = true },
		"warn backup: no good one": func(f *Facts) { f.Report.Backup = &status.Backup{Interval: day} },
		"fail backup: the last good one is 72h": func(f *Facts) {
			f.Report.Backup = &status.Backup{Interval: day, LastGood: f.Now.Add(-3 * day)}
		},
		"warn disk":                func(f *Facts) { f.Disk.Free = 1 << 26 },
		"warn dns: b down":         func(f *Facts) { f.Nameservers = append(f.Nameservers, Probe{"b", down}) },
		"before the certificate":   func(f *Facts) { f.Now, f.NTP, f.API.Err = f.Now.Add(-day), nil, down },
		"ahead of 192.0.2.1":       func(f *Facts) { f.Now, f.Offset = f.Now.Add(999*day), -999*day },
		"apiserver.crt expired on": func(f *Facts) { f.Now = f.Now.Add(201 * day) },
		"warn etcd: of 3 members":  func(f *Facts) { f.Members[2].Healthy = false },
		"fail etcd: down":          func(f *Facts) { f.Members[0].Healthy, f.Etcd.Err = false, down },
		"fail boot: the agent":     func(f *Facts) { f.Report = status.Report{Problems: []string{"the agent is not running"}} },
	} {
		facts, got := healthy(), ""
		spoil(&facts)
		for _, found := range Judge(facts) {
			if found.State != OK && got == "" {
				got = string(found.State) + " " + found.Check + ": " + found.Detail
				assert.NotEmpty(t, found.Advice, got)
			}
		}
		assert.Contains(t, got, want)
		assert.Equal(t, want == "", got == "", got)
		var text strings.Builder
		Judge(facts).WriteText(&text)
		assert.NotRegexp(t, `.{80}`, text.String())
	}
}

func TestEachAreaOfTheAgentsFaultsHasACheck(t *testing.T) {
	for _, area := range status.Areas {
		facts := healthy()
		facts.Report.Faults = []status.Fault{{Area: area, Detail: "it is stuck", Advice: "kick it"}}
		assert.Equal(t, &Finding{string(area), Fail, "it is stuck", "kick it"}, Judge(facts).Cause())
	}
}

func TestAWarningOfTheAgentHidesNoFailure(t *testing.T) {
	facts := healthy()
	facts.Report.Faults = []status.Fault{{Area: status.AreaEtcd, Detail: "it is nearly full", Warning: true}}
	assert.Nil(t, Judge(facts).Cause())
	assert.Contains(t, Judge(facts), Finding{Check: "etcd", State: Warn, Detail: "it is nearly full"})
	facts.Etcd.Err = errors.New("it is down")
	assert.Equal(t, "it is down", Judge(facts).Cause().Detail)
}
