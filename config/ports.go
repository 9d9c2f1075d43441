package config

import (
	"net"
	"strconv"

	"monok8s.io/monok8s/api/v1alpha1"
)

// ListenPorts returns the TCP ports of remote control and of the metrics, if they are on.
func ListenPorts(spec v1alpha1.MonoKSConfigSpec) (ports []uint16) {
	for _, address := range []string{spec.RemoteControlAddress, spec.MetricsAddress} {
		_, port, _ := net.SplitHostPort(address)
		if number, err := strconv.ParseUint(port, 10, 16); err == nil {
			ports = append(ports, uint16(number))
		}
	}
	return ports
}
