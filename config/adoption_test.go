package config

import (
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
)

const ownerKey = "RWSAMPj1X0DIxw7RZ0mbq2f8SCN9iUzCN6vYD8eNkeRaSC+1r98Vny26"

var waitingImage = []File{{Name: "monok8s.yaml", Data: Waiting(ownerKey)}, envFile("MKS_SLOW_HARDWARE=true")}

func TestAWaitingConfigWarnsOfWhatOnlyOneNodeMayHave(t *testing.T) {
	config, warnings, err := Check(waitingImage...)
	require.NoError(t, err)
	assert.Empty(t, warnings)
	assert.True(t, config.Spec.WaitForConfig)
	assert.Equal(t, []string{ownerKey}, config.Spec.OwnerKeys)

	_, warnings, err = Check(yamlFile(string(Waiting())), envFile("MKS_HOSTNAME=shop"))
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "(spec.network.hostname): every disk")
	assert.Contains(t, refusal(t, envFile("MKS_OWNER_KEYS="+ownerKey)), "does nothing without spec.waitForConfig")
}

func TestAnAdoptionAddsToTheImagesConfig(t *testing.T) {
	change, err := Store{}.PrepareAdoption(waitingImage)
	require.NoError(t, err)
	assert.Equal(t, load(t, envFile("MKS_SLOW_HARDWARE=true")), change.Config)

	worker := "MKS_CLUSTER_ROLE=worker\nMKS_API_SERVER_ENDPOINT=192.0.2.5\n"
	change, err = Store{}.PrepareAdoption(waitingImage, yamlFile("spec: {clusterRole: worker, "+
		"apiServerEndpoint: 192.0.2.5, bootstrapToken: abcdef.0123456789abcdef, "+
		"discoveryTokenCACertHash: 'sha256:"+strings.Repeat("0", 64)+"'}"))
	require.NoError(t, err)
	assert.Equal(t, v1alpha1.RoleWorker, change.Config.Spec.ClusterRole)
	assert.False(t, *change.Config.Spec.InitControlPlane)
	assert.True(t, change.Config.Spec.SlowHardware)

	for text, want := range map[string]string{
		worker:                       "the node needs bootstrapToken",
		"MKS_WAIT_FOR_CONFIG=true":   "would go on waiting",
		"MKS_OWNER_KEYS=" + ownerKey: "does nothing without",
		"":                           "is empty",
	} {
		_, err := Store{}.PrepareAdoption(waitingImage, envFile(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestSecretsAreFoundHoweverTheyAreWritten(t *testing.T) {
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeffMKS_BOOTSTRAP_TOKEN=mistyped")) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	assert.True(t, HoldSecrets(File{Name: "cluster.env", Data: wide}))
	assert.True(t, HoldSecrets(yamlFile("spec:\n  ? bootstrapToken\n  : abcdef.0123456789abcdef\n  nodeNmae: a")))
	assert.False(t, HoldSecrets(yamlFile(Starter), envFile("MKS_HOSTNAME=shop")))
}
