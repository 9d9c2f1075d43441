package kubeadmtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
)

// etcdClient is the etcd.Client of one node.
type etcdClient struct{ node *Node }

func (c etcdClient) Connect(root state.Root, address string) (etcd.Conn, error) {
	_, err := os.Stat(root.Path(pkiFile("etcd/healthcheck-client.key")))
	return etcdConn{c, address}, err
}

func (c etcdClient) Probe(_ context.Context, address string) error {
	defer c.node.cluster.enter()()
	_, err := c.listener(address)
	return err
}

func (c etcdClient) listener(address string) (*Node, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == "127.0.0.1" && c.node.running(state.EtcdPod) != nil {
		return c.node, nil
	}
	if n := c.node.cluster.nodeAt(state.EtcdPod, host); n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("dial %s: %w", address, syscall.ECONNREFUSED)
}

type etcdConn struct {
	etcdClient
	address string
}

func (etcdConn) Close() error { return nil }

// errNoAnswer means that the member would keep the caller waiting.
var errNoAnswer = errors.New("no answer")

// call has the member at the connection's address answer. It takes the lock.
func (c etcdConn) call(ctx context.Context, method string, answer func(*etcdMember) error) error {
	if err := c.node.fault(ctx, "etcd "+path.Base(method)); err != nil {
		return err
	}
	leave := c.node.cluster.enter()
	n, err := c.listener(c.address)
	if err == nil {
		err = errNoAnswer
		if m := n.etcdMember(); m != nil && n.pods[state.EtcdPod].hadQuorum {
			err = answer(m)
		}
	}
	leave()
	if errors.Is(err, errNoAnswer) {
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

func (c etcdConn) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	return c.call(ctx, method, func(m *etcdMember) error {
		if status, ok := reply.(*pb.StatusResponse); ok {
			m.fillStatus(status)
			return nil
		}
		if list, ok := request.(*pb.MemberListRequest); (!ok || list.Linearizable) && !m.cluster.hasQuorum() {
			return errNoAnswer
		}
		if m.learner {
			return errors.New("etcdserver: rpc not supported for learner")
		}
		if _, ok := request.(*pb.DefragmentRequest); ok {
			m.size = m.cluster.inUse
			return nil
		}
		return m.cluster.answer(request, reply)
	})
}

func (m *etcdMember) fillStatus(status *pb.StatusResponse) {
	status.Header, status.IsLearner = &pb.ResponseHeader{MemberId: m.id, Revision: m.cluster.revision}, m.learner
	status.DbSize, status.DbSizeInUse, status.DbSizeQuota = m.size, min(m.size, m.cluster.inUse), 100
	if m.cluster.full {
		status.Errors = []string{"memberID:1 alarm:NOSPACE "}
	}
	status.Version = strings.TrimPrefix(m.version.String(), "v")
	status.StorageVersion = fmt.Sprintf("3.%d.0", m.cluster.Format.Minor)
	if m.cluster.hasQuorum() {
		status.Leader = m.cluster.members[0].id
	} else {
		status.Errors = []string{"etcdserver: no leader"}
	}
}

func (e *etcdCluster) answer(request, reply any) error {
	switch request := request.(type) {
	case *pb.RangeRequest:
		return nil
	case *pb.CompactionRequest:
		e.inUse = e.live
		return nil
	case *pb.AlarmRequest:
		e.full = e.full && request.Action != pb.AlarmRequest_DEACTIVATE
		if e.full {
			reply.(*pb.AlarmResponse).Alarms = []*pb.AlarmMember{{MemberID: 1, Alarm: pb.AlarmType_NOSPACE}}
		}
		return nil
	case *pb.MemberListRequest:
		reply.(*pb.MemberListResponse).Members = e.list()
		return nil
	case *pb.MemberAddRequest:
		if slices.ContainsFunc(e.members, func(m *etcdMember) bool { return m.peerURL == request.PeerURLs[0] }) {
			return errors.New("etcdserver: Peer URLs already exists")
		}
		e.add(request.PeerURLs[0]).learner = request.IsLearner
		reply.(*pb.MemberAddResponse).Members = e.list()
		return nil
	case *pb.MemberRemoveRequest:
		return e.change(request.ID, func(m *etcdMember) error {
			e.members = slices.DeleteFunc(e.members, func(other *etcdMember) bool { return other == m })
			return nil
		})
	case *pb.MemberUpdateRequest:
		return e.change(request.ID, func(m *etcdMember) error {
			m.peerURL = request.PeerURLs[0]
			return nil
		})
	case *pb.MemberPromoteRequest:
		return e.change(request.ID, func(m *etcdMember) error {
			if !m.runs() {
				return errors.New("etcdserver: can only promote a learner member which is in sync with leader")
			}
			m.learner = false
			return nil
		})
	}
	return fmt.Errorf("kubeadmtest's etcd doesn't answer a %T", request)
}

func (e *etcdCluster) change(id uint64, change func(*etcdMember) error) error {
	if i := slices.IndexFunc(e.members, func(m *etcdMember) bool { return m.id == id }); i >= 0 {
		return change(e.members[i])
	}
	return errors.New("etcdserver: member not found")
}

func (e *etcdCluster) list() (members []*pb.Member) {
	for _, m := range e.members {
		members = append(members, &pb.Member{ID: m.id, Name: m.name, PeerURLs: []string{m.peerURL}, IsLearner: m.learner})
	}
	return members
}

// NewStream serves the only stream in use, which is a snapshot.
func (c etcdConn) NewStream(
	ctx context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream := new(snapshotStream)
	return stream, c.call(ctx, method, func(m *etcdMember) error {
		stream.parts = m.cluster.snapshot()
		return nil
	})
}

type snapshotStream struct {
	grpc.ClientStream // is nil, and stands for the methods that nobody calls
	parts             [][]byte
}

func (*snapshotStream) SendMsg(any) error { return nil }

func (*snapshotStream) CloseSend() error { return nil }

func (s *snapshotStream) RecvMsg(reply any) error {
	if len(s.parts) == 0 {
		return io.EOF
	}
	reply.(*pb.SnapshotResponse).Blob, s.parts = s.parts[0], s.parts[1:]
	return nil
}
