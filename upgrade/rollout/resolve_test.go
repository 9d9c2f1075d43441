package rollout

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
)

func TestStoredResolutionStaysPinned(t *testing.T) {
	data, err := os.ReadFile("testdata/pinned-v1alpha1.json")
	require.NoError(t, err)
	var u v1alpha1.OSUpgrade
	require.NoError(t, json.Unmarshal(data, &u))
	assert.Equal(t, u.Status.Resolution.RequestHash, requestHash(u.Spec))

	u.Spec.FlashProfile, u.Spec.Version, u.Spec.DesiredVersion = v1alpha1.FlashSafe, u.Spec.DesiredVersion, ""
	assert.True(t, pinned(&u))
	u.Spec.Catalog.URL += "?again"
	assert.False(t, pinned(&u))
}

func TestWhichKeyOfAConfigMapIsTheCatalog(t *testing.T) {
	text := inlineCatalog("a").Inline
	for _, configMap := range []corev1.ConfigMap{
		{Data: map[string]string{"catalog.yaml": text, "README": "words"}},
		{Data: map[string]string{"releases.yml": text}},
		{BinaryData: map[string][]byte{"catalog.yaml": []byte(text)}},
	} {
		_, err := catalogIn(&configMap)
		assert.NoError(t, err)
	}
	_, err := catalogIn(&corev1.ConfigMap{Data: map[string]string{"a": text, "b": text}})
	assert.ErrorContains(t, err, `needs the key catalog.yaml, or only one key; it has ["a" "b"]`)
}
