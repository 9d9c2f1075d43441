package remote

import (
	"bytes"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/kubeadm/keys"
)

// captureLog returns a function that returns all that has been logged since.
func captureLog(t *testing.T) func() string {
	var mu sync.Mutex
	var log bytes.Buffer
	before := slog.Default()
	t.Cleanup(func() { slog.SetDefault(before) })
	slog.SetDefault(slog.New(slog.NewTextHandler(writerFunc(func(data []byte) {
		mu.Lock()
		defer mu.Unlock()
		log.Write(data)
	}), nil)))
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return log.String()
	}
}

func TestTheAuditLogHasTheWholeCommandAndItsOutcome(t *testing.T) {
	f, log := serve(t), captureLog(t)
	f.server.Program, f.server.Plan = "false", func(args []string) (Plan, error) { return Plan{Args: args}, nil }
	for want, args := range map[string][]string{
		"config get --secrets=true":          {"config", "get", "--secrets=true", "--"},
		"etcd restore /var/backup":           {"etcd", "restore", "--", "/var/backup"},
		"upgrade apply https://host/r.img":   {"upgrade", "apply", "--", "https://me:hunter2@host/r.img?t=hunter2#hunter2"},
		"upgrade apply --from=https://host/": {"upgrade", "apply", "--from=https://hunter2@host/?hunter2"},
		"upgrade apply https://<hidden>":     {"upgrade", "apply", "https://me:hunter2/%zz@host/"},
	} {
		_, err := f.Run(t.Context(), args)
		require.NoError(t, err)
		who := ` user=kubernetes-admin from=127.0.0.1:\d+ command="` + want + `"`
		assert.Regexp(t, `msg="remote command"`+who+`\n.*msg="remote command ended"`+who+` exitStatus=1\n`, log())
	}
	assert.NotContains(t, log(), "hunter2")
}

func TestTheAuditLogHasRefusalsOfTheClustersOwnUsers(t *testing.T) {
	f, log := serve(t), captureLog(t)
	f.Admin = signed(t, newCA(t), keys.Admin, time.Hour)
	_, err := f.Run(t.Context(), []string{"-c", "true"})
	require.Error(t, err)
	assert.Empty(t, log(), "a stranger could fill the log")

	f.Admin = signed(t, f.ca, keys.Node("edge-2"), time.Hour)
	_, err = f.Run(t.Context(), []string{"-c", "true"})
	require.Error(t, err)
	assert.Regexp(t, `msg="remote command refused" user=system:node:edge-2 .*is not in the group`, log())

	f.Admin = signed(t, f.ca, keys.Admin, time.Hour)
	_, err = f.Run(t.Context(), []string{"install", "--disk", "/dev/vda"})
	require.ErrorIs(t, err, ErrUsage)
	assert.Regexp(t, `msg="remote command refused" user=kubernetes-admin .*command="install --disk /dev/vda"`, log())
}
