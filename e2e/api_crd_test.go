//go:build e2e

package e2e

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"monok8s.io/monok8s/api/v1alpha1"
)

func TestAPICRDThatAPowerCutLeftHalfEstablishedIsFinished(t *testing.T) {
	const crd = "osupgrades.monok8s.io"
	c := apiStart(t)
	established := func() string {
		return c.admin.mustKubectl(t, "get", "crd", crd, "-o",
			`jsonpath={.status.conditions[?(@.type=="Established")].status}`)
	}
	c.stopServer()
	c.editInEtcd("/registry/apiextensions.k8s.io/customresourcedefinitions/"+crd, `"Established","status":"True"`,
		`"Established","status":"False"`)
	c.startServer()
	require.Equal(t, "False", established())

	require.NoError(t, c.admin.Apply(t.Context(), v1alpha1.Manifests()))
	assert.Equal(t, "True", established())
}

func (c *apiCluster) editInEtcd(key, from, to string) {
	conn, err := grpc.NewClient(strings.TrimPrefix(c.etcdURL, "http://"),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(c.t, err)
	defer conn.Close()
	store := etcdserverpb.NewKVClient(conn)
	found, err := store.Range(c.t.Context(), &etcdserverpb.RangeRequest{Key: []byte(key)})
	require.NoError(c.t, err)
	require.Len(c.t, found.Kvs, 1)
	_, err = store.Put(c.t.Context(),
		&etcdserverpb.PutRequest{Key: []byte(key), Value: bytes.Replace(found.Kvs[0].Value, []byte(from), []byte(to), 1)})
	require.NoError(c.t, err)
}
