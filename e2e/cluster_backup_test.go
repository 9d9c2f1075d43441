//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/backup/backuptest"
	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

// plantedSecret must be found nowhere but in the API.
const plantedSecret = "the-safe-opens-with-4711"

// sqliteFolder is where testdata/ledger.yaml expects its program.
const sqliteFolder = "/var/lib/sqlite"

// offsite is a real S3 server at a network's gateway, and the key of the owner whose backups it has.
type offsite struct {
	destination.Settings
	network            *nstest.Network
	keyFile, recipient string
}

func newOffsite(t *testing.T, network *nstest.Network) offsite {
	key, err := age.GenerateHybridIdentity()
	require.NoError(t, err)
	settings := backuptest.StartS3(t, network.Gateway().Addr().String()+":9000", network.Enter()...)
	return offsite{settings, network, writeTemp(t, "key.txt", key.String()), key.Recipient().String()}
}

// ctl runs it on a workstation that has the bucket's login.
func (o offsite) ctl(t *testing.T, args ...string) (string, error) {
	user, password, _ := strings.Cut(o.Login, ":")
	words := slices.Concat(o.network.Enter(), []string{qemutest.Ctl(t)}, args)
	out, err := command.Command{
		Name: words[0], Args: words[1:], Env: []string{"AWS_ACCESS_KEY_ID=" + user, "AWS_SECRET_ACCESS_KEY=" + password},
	}.Run(t.Context())
	return string(out), err
}

// schedule makes a node send a backup every minute.
func (o offsite) schedule(node *nstest.Node, paths ...string) {
	settings := fmt.Sprintf("{destination: %q, login: %q, recipients: [%s], schedule: 1m, retention: 2, paths: [%s]}",
		o.Place, o.Login, o.recipient, strings.Join(paths, ","))
	node.Shell("echo 'spec: {backup: " + settings + "}' > /tmp/backup.yaml && ctl config patch /tmp/backup.yaml")
}

// awaitBackup waits for a good backup that began after a time.
func awaitBackup(node *nstest.Node, after time.Time) {
	node.WaitUntil(func(r status.Report) bool {
		return r.Backup != nil && r.Backup.ID != "" && !r.Backup.LastGood.Before(after.Truncate(time.Second))
	})
}

// install restores the latest backup on a node's blank disk.
func (o offsite) install(t *testing.T, node *nstest.Node, release qemutest.Release, flags ...string) {
	_, err := o.ctl(t, append([]string{"install", "--yes", "--disk", node.DiskPath(), "--image", release.File(t),
		"--restore", o.Place, "--key", o.keyFile}, flags...)...)
	require.NoError(t, err)
}

// checkHasNo reads every object of the bucket.
func (o offsite) checkHasNo(t *testing.T, secret string) {
	user, password, _ := strings.Cut(o.Login, ":")
	server, location, _ := strings.Cut(strings.TrimPrefix(o.Place, "http://"), "/")
	bucket, _, _ := strings.Cut(location, "/")
	client, err := minio.New(server, &minio.Options{
		Creds: credentials.NewStaticV4(user, password, ""), Transport: &http.Transport{DialContext: o.network.Dial},
	})
	require.NoError(t, err)
	count := 0
	for listed := range client.ListObjectsIter(t.Context(), bucket, minio.ListObjectsOptions{Recursive: true}) {
		require.NoError(t, listed.Err)
		object, err := client.GetObject(t.Context(), bucket, listed.Key, minio.GetObjectOptions{})
		require.NoError(t, err)
		data, err := io.ReadAll(object)
		require.NoError(t, err)
		assert.False(t, bytes.Contains(data, []byte(secret)), listed.Key)
		count++
	}
	assert.GreaterOrEqual(t, count, 3, "a backup has a summary, a manifest and a pack")
}

// plantSecret also stores the secret's twin in a ConfigMap, which shows that a search of etcd's files works.
func plantSecret(t *testing.T, k kubectl, name string) {
	k.run(t, "", "create", "secret", "generic", name, "--from-literal", "word="+plantedSecret)
	k.run(t, "", "create", "configmap", name, "--from-literal", "word="+strings.ToUpper(plantedSecret))
}

func checkEtcdHidesSecret(t *testing.T, node *nstest.Node) {
	node.Shell("grep -rq " + strings.ToUpper(plantedSecret) + " /var/lib/etcd")
	assert.Empty(t, node.Shell("grep -rl "+plantedSecret+" /var/lib/etcd || [ $? = 1 ]"))
}

func checkSecretIsReadable(t *testing.T, k kubectl, name string) {
	assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(plantedSecret)), k.get(t, "secret/"+name, ".data.word"))
}

// startLedger gives the node this machine's SQLite, and waits until that has written some rows.
func (c *lone) startLedger(t *testing.T) {
	program, err := exec.LookPath("sqlite3")
	require.NoError(t, err)
	linked, err := command.Run(t.Context(), "ldd", program)
	require.NoError(t, err)
	for _, file := range append(regexp.MustCompile(`/\S+`).FindAllString(string(linked), -1), program) {
		name := regexp.MustCompile(`^ld-linux.*`).ReplaceAllString(filepath.Base(file), "ld.so")
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, durable.WriteFile(c.Path(sqliteFolder+"/"+name), data, 0o755))
	}
	c.k.run(t, "", "apply", "-f", "testdata/ledger.yaml")
	c.awaitSales(t, 100)
}

func (c *lone) askLedger(query string) (string, error) {
	return c.k.try("", "exec", "ledger-0", "--", "/sqlite/ld.so", "--library-path", "/sqlite", "/sqlite/sqlite3",
		"-cmd", ".timeout 60000", "/data/ledger.db", query)
}

// awaitSales returns the last row, as its number and the start of its random bytes, once there are so many.
func (c *lone) awaitSales(t *testing.T, count int64) (last string) {
	c.Eventually(func() (err error) {
		if last, err = c.askLedger("select id, hex(substr(item, 1, 8)) from sales order by id desc limit 1"); err != nil {
			return err
		} else if id, _, _ := strings.Cut(last, "|"); id == "" || number(t, id) < count {
			return fmt.Errorf("the last row is %q", last)
		}
		return nil
	})
	return last
}

// checkLedgerHas checks that the database is sound, and has every row up to one from awaitSales.
func (c *lone) checkLedgerHas(t *testing.T, row string) {
	c.awaitSales(t, 1)
	id, _, _ := strings.Cut(row, "|")
	answer, err := c.askLedger(fmt.Sprintf("pragma integrity_check; select count(*) from sales where id <= %s; "+
		"select id, hex(substr(item, 1, 8)) from sales where id = %[1]s", id))
	require.NoError(t, err)
	assert.Equal(t, []string{"ok", id, row}, strings.Fields(answer))
}

// replaceBox destroys the node's disk, and returns a box with another address that has the latest backup to restore.
func (c *lone) replaceBox(t *testing.T, o offsite, release qemutest.Release, number byte) *lone {
	c.PowerCut()
	require.NoError(t, os.Remove(c.DiskPath()))
	next := &lone{Node: c.network.Blank(t, number), network: c.network}
	o.install(t, next.Node, release, "--address", netip.PrefixFrom(next.Address, c.network.Gateway().Bits()).String())
	return next
}
