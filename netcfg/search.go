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
const searchEvery = 10 * time.Second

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
		return l.index != current.index && (!l.physical || !l.carrier || m.isTaken(l))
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
				}
				// Two ports may be in one switch. Only the current one ends the wait, or the quicker would win by chance.
				if results[i] == gatewayAnswered && port.index == current.index {
					found()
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
	m.boot.Memory.Guess = best.mac
	if most == gatewayAnswered || most == heardTraffic && !asksGateway {
		m.boot.Memory.MAC, m.boot.Memory.Guess = best.mac, ""
	}
	if best.index != current.index {
		slog.Info("the address moves to a port with something behind it", "from", current.name, "to", best.name)
	}
	return best
}

func (m *Manager) isTaken(l link) bool {
	return slices.Contains(m.Settings.Taken, l.name) || slices.Contains(m.Settings.Taken, l.mac)
}

// chooseFreely picks a port if the settings name none, and none has answered. It takes the one with a carrier on which
// DHCP has failed least often. A port that has another use is taken only if the machine has no other.
func (m *Manager) chooseFreely(links []link) (link, error) {
	if slices.ContainsFunc(links, func(l link) bool { return l.physical && !m.isTaken(l) }) {
		links = slices.DeleteFunc(slices.Clone(links), m.isTaken)
	}
	slices.SortStableFunc(links, func(a, b link) int { return m.boot.Unanswered[a.index] - m.boot.Unanswered[b.index] })
	port, err := linkSelector{}.choose(links, m.hasAddress)
	if guessed := portsWith(links, m.boot.Memory.Guess); err != nil && m.searching() && len(guessed) > 0 {
		return guessed[0], nil
	}
	return port, err
}

func (m *Manager) noteUnanswered(port link) {
	if m.boot.Unanswered == nil {
		m.boot.Unanswered = map[int]int{}
	}
	m.boot.Unanswered[port.index]++
	m.saveBoot()
}
