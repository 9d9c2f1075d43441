//go:build linux

package netcfg

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// A carrier doesn't prove that a port leads anywhere: an empty SFP+ cage may have one. So a port that the settings
// leave open is remembered only once something has answered on it.

// searchEvery is the pause between searches, while no port has answered.
const searchEvery = 5 * time.Second

// evidence is how much speaks for a port.
type evidence int

const (
	onlyCarrier evidence = iota
	// heardTraffic is enough where the gateway can't be asked.
	heardTraffic
	gatewayAnswered
)

// searching reports whether a static address is on a port on which nothing has answered yet.
func (m *Manager) searching() bool { return !m.Settings.dhcp() && m.linkSelector() == linkSelector{} }

// search returns the best port for a static address, which is current unless more speaks for another. It remembers a
// port that has answered.
func (m *Manager) search(ctx context.Context, current link) link {
	links, _ := listLinks() // With no links, the port stays.
	ports := slices.DeleteFunc(links, func(l link) bool {
		taken := slices.Contains(m.Settings.Taken, l.name) || slices.Contains(m.Settings.Taken, l.mac)
		return l.index != current.index && (!l.physical || !l.carrier || taken)
	})
	asksGateway := m.Settings.Gateway.IsValid() && m.Settings.VLAN == 0
	ctx, found := context.WithCancel(ctx)
	defer found()
	results := make([]evidence, len(ports))
	var asking sync.WaitGroup
	for i, port := range ports {
		if port.received {
			results[i] = heardTraffic
		}
		if asksGateway {
			asking.Go(func() {
				// An error is no answer.
				if mac, _ := whoHas(ctx, port.name, m.Settings.Gateway, m.Settings.Address.Addr(), 1); mac != nil {
					results[i] = gatewayAnswered
					// Two ports may be in one switch. The others get a moment, so that the choice is not by chance.
					time.AfterFunc(50*time.Millisecond, found)
				}
			})
		}
	}
	asking.Wait()

	best, most := current, onlyCarrier
	for i, port := range ports {
		if results[i] > most || results[i] == most && port.index == current.index {
			best, most = port, results[i]
		}
	}
	if most == gatewayAnswered || most == heardTraffic && !asksGateway {
		m.boot.Memory.MAC = best.mac
	}
	if best.index != current.index {
		slog.Info("the address moves to a port with something behind it", "from", current.name, "to", best.name)
	}
	return best
}

// silentPortsLast orders links so that DHCP is next tried on the port that has been asked least often in vain.
func (m *Manager) silentPortsLast(links []link) []link {
	slices.SortStableFunc(links, func(a, b link) int { return m.boot.Unanswered[a.index] - m.boot.Unanswered[b.index] })
	return links
}

func (m *Manager) noteUnanswered(port link) {
	if m.boot.Unanswered == nil {
		m.boot.Unanswered = map[int]int{}
	}
	m.boot.Unanswered[port.index]++
	m.saveBoot()
}
