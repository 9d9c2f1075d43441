// Package ntptest is an NTP server for tests.
package ntptest

import (
	"encoding/binary"
	"net"
	"time"
)

// Serve answers with the time of now, until conn is closed.
func Serve(conn net.PacketConn, now func() time.Time) {
	const size, serverOfVersion4, secondsTo1970 = 48, 4<<3 | 4, 2208988800
	for request := make([]byte, 512); ; {
		_, client, err := conn.ReadFrom(request)
		if err != nil {
			return
		}
		at, reply := now(), make([]byte, size)
		reply[0], reply[1], reply[3] = serverOfVersion4, 1, 0xec
		for _, field := range []int{16, 32, 40} { // When it was set, got the request, and answered.
			binary.BigEndian.PutUint64(reply[field:], uint64(at.Unix()+secondsTo1970)<<32|uint64(at.Nanosecond())<<32/1e9)
		}
		copy(reply[24:32], request[40:48])
		_, _ = conn.WriteTo(reply, client) // A reply may be lost, as on any network.
	}
}
