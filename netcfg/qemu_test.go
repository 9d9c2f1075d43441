//go:build linux

package netcfg

import (
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/mdlayher/packet"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// joinQEMU puts QEMU's restricted user network, with no machine, on the peer's
// wire. Frames go over a socket pair, since a tap may be for root alone.
func (p peer) joinQEMU() {
	t := p.t
	var wire *packet.Conn
	p.onLink(func(l netlink.Link) (err error) {
		wire, err = packet.Listen(&net.Interface{Index: l.Attrs().Index}, packet.Raw, unix.ETH_P_ALL, nil)
		return err
	})
	pair := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))(t)
	near, far := os.NewFile(uintptr(pair[0]), "near"), os.NewFile(uintptr(pair[1]), "far")
	qemu := exec.CommandContext(t.Context(), "qemu-system-aarch64", "-machine", "none", "-nodefaults", "-display", "none",
		"-netdev", "user,id=user,restrict=on", "-netdev", "hubport,id=a,hubid=0,netdev=user",
		"-netdev", "socket,id=wire,fd=3", "-netdev", "hubport,id=b,hubid=0,netdev=wire")
	qemu.ExtraFiles, qemu.Stderr = []*os.File{far}, os.Stderr
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	require.NoError(t, qemu.Start())
	t.Cleanup(func() { _ = qemu.Wait() })

	go func() {
		for frame := make([]byte, 2048); ; {
			n, _, err := wire.ReadFrom(frame)
			if err != nil {
				return
			}
			// A veth leaves UDP's optional checksum unfinished.
			if n > 42 && frame[12] == 8 && frame[13] == 0 && frame[23] == unix.IPPROTO_UDP {
				frame[40], frame[41] = 0, 0
			}
			_, _ = near.Write(frame[:n])
		}
	}()
	go func() {
		for frame := make([]byte, 2048); ; {
			n, err := near.Read(frame)
			if err != nil {
				return
			}
			_, _ = wire.WriteTo(frame[:n], &packet.Addr{HardwareAddr: frame[:6]})
		}
	}()
}

func TestQEMUsRestrictedNetworkGivesOnlyAnAddress(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0).joinQEMU()
	m := n.agent(Settings{})

	state := must(m.Up(t.Context()))(t)
	assert.Equal(t, State{
		Hostname: "monok8s-abcd00", Iface: "eth0", MAC: "02:00:00:ab:cd:00", Address: prefix("10.0.2.15/24"), DHCP: true,
	}, state)
	assert.NotContains(t, n.file("resolv.conf"), "nameserver")
	assert.False(t, GatewayAnswers(t.Context(), state))
	require.NoError(t, RouteServices(state, services))
	assert.Equal(t, []string{"10.96.0.0/12 dev eth0"}, n.routes())

	// Its leases last a day, so Keep can't be waited for.
	for _, rebind := range []bool{false, true} {
		renewed := must(m.dhcpClient(m.link).extend(t.Context(), m.boot.Lease, rebind))(t)
		assert.Equal(t, state.Address, renewed.Address)
	}
	state.Gateway = addr("10.0.2.2")
	assert.True(t, GatewayAnswers(t.Context(), state), "as a static config may name it")
}
