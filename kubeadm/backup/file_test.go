package backup

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
)

const goldenBackup = "../testdata/backup-1.tar.zst"

func someBackup() Backup {
	return Backup{
		Format: 1, Created: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Kubernetes: version.MustParse("v1.36.3"), Etcd: version.MustParse("v3.6.17"),
		Identity: state.Identity{
			NodeName: "edge-1", Address: "192.0.2.10", Role: v1alpha1.RoleControlPlane,
			ClusterName: "monok8s", ClusterDomain: "cluster.local",
			PodSubnet: "10.244.0.0/16", ServiceSubnet: "10.96.0.0/12", Schedulable: true,
		},
		Config: &v1alpha1.MonoKSConfig{Spec: v1alpha1.MonoKSConfigSpec{NodeName: "edge-1"}},
		pki:    state.FileSet{state.CACert: []byte("a CA"), state.PKIDir + "/etcd/ca.key": []byte("a key")},
	}
}

func packed(t testing.TB, b Backup) []byte {
	return packedWith(t, b, []byte("a snapshot")).Bytes()
}

func packedWith(t testing.TB, b Backup, snapshot []byte) *bytes.Buffer {
	file := new(bytes.Buffer)
	require.NoError(t, Compress(file, func(w io.Writer) error {
		return b.writeTar(w, io.NewSectionReader(bytes.NewReader(snapshot), 0, int64(len(snapshot))))
	}))
	return file
}

func TestBackupOfFormat1Opens(t *testing.T) {
	golden, err := os.ReadFile(goldenBackup)
	require.NoError(t, err)
	for _, file := range [][]byte{golden, packed(t, someBackup())} {
		var snapshot strings.Builder
		got, err := Parse(bytes.NewReader(file), &snapshot)
		require.NoError(t, err)
		assert.Equal(t, someBackup(), got)
		assert.Equal(t, "a snapshot", snapshot.String())
	}
}

func TestADamagedBackupIsNeverTakenForAnother(t *testing.T) {
	file := packed(t, someBackup())
	for at := range file {
		_, err := Parse(bytes.NewReader(file[:at]), io.Discard)
		require.Error(t, err, "cut at %d", at)
		flipped := bytes.Clone(file)
		flipped[at] ^= 0x10
		var snapshot strings.Builder
		if got, err := Parse(bytes.NewReader(flipped), &snapshot); err == nil {
			require.Equal(t, someBackup(), got, "flipped at %d", at)
			require.Equal(t, "a snapshot", snapshot.String())
		}
	}
}

// At one of these sizes the snapshot ends before zstd's last block, which has the checksum.
func TestAFlippedBitInALargeSnapshotIsFound(t *testing.T) {
	noise := make([]byte, 128<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for size := len(noise); size > len(noise)-8<<10; size -= 512 {
		file := packedWith(t, someBackup(), noise[:size])
		file.Bytes()[file.Len()*3/4] ^= 1
		_, err := Parse(file, io.Discard)
		assert.Error(t, err, size)
	}
}

func FuzzBackup(f *testing.F) {
	escaping := someBackup()
	escaping.pki["pki/../../shadow"] = []byte("x")
	f.Add(packed(f, escaping))
	f.Fuzz(func(t *testing.T, file []byte) {
		b, _ := Parse(bytes.NewReader(file), io.Discard)
		for name := range b.pki {
			require.True(t, strings.HasPrefix(filepath.Clean(name), state.PKIDir+"/"), name)
		}
	})
}
