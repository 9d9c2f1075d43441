package config

import (
	"fmt"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABackupThatCouldNotWorkIsRefused(t *testing.T) {
	key, err := age.GenerateHybridIdentity()
	require.NoError(t, err)
	bucket := fmt.Sprintf("destination: 'https://s3.example.com/shop', login: 'a:b', recipients: [%s]", key.Recipient())
	for fields, cause := range map[string]string{
		bucket: "",
		bucket + ", schedule: '30 2 * * *', paths: [/var/www]":         "",
		bucket + ", schedule: 5s":                                      "the least is 1m",
		bucket + ", schedule: daily":                                   "is not a duration",
		bucket + ", paths: [/var/www, /var/www/shop]":                  "overlaps",
		bucket + ", paths: [/opt/shop]":                                "no disk that outlasts a boot",
		"destination: 'https://s3.example.com/shop'":                   "needs spec.backup.recipients",
		"destination: 'https://s3.example.com'":                        "names no bucket",
		"destination: 'https://a:hunter2@s3.example.com/shop'":         "may hold no login",
		"destination: /var/backups":                                    "would be lost with the disk that it protects",
		"destination: 's3://shop', login: hunter2":                     "is not ACCESS_KEY:SECRET_KEY",
		fmt.Sprintf("destination: 's3://shop', recipients: [%s]", key): "is a secret key",
	} {
		_, err := Load(File{Name: "monok8s.yaml", Data: fmt.Appendf(nil, "spec: {backup: {%s}}", fields)})
		if cause == "" {
			assert.NoError(t, err, fields)
		} else if assert.ErrorContains(t, err, cause, fields) {
			assert.NotRegexp(t, "hunter2|AGE-SECRET-KEY-(PQ-)?1", err.Error())
		}
	}
}
