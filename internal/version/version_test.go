package version

import (
	"cmp"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVersionsAreReadAndPrinted(t *testing.T) {
	for _, c := range []struct {
		text    string
		want    Version
		pinned  bool
		printed string
	}{
		{"v1.36.3", Version{1, 36, 3, 0}, false, "v1.36.3"},
		{"1.36.0", Version{1, 36, 0, 0}, false, "v1.36.0"},
		{"v1.36.3-r0", Version{1, 36, 3, 0}, true, "v1.36.3"},
		{"v1.36.3-r10", Version{1, 36, 3, 10}, true, "v1.36.3-r10"},
		{"v1.36.3-dev", Version{1, 36, 3, Dev}, true, "v1.36.3-dev"},
	} {
		got, pinned, err := ParseRequest(c.text)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
		assert.Equal(t, c.pinned, pinned, c.text)
		assert.Equal(t, c.printed, got.String())
	}
}

func TestOtherTextIsRefusedWithAnExample(t *testing.T) {
	for _, text := range []string{
		"", "stable", "v1.36", "v1.36.3.1", "V1.36.3", " v1.36.3", "v1.36.3\n", "v1.036.3", "v1.36.-3", "v1.36.3-r",
		"v1.36.3-r01", "v1.36.3-rc.1", "v1.36.3+build", "v1.36.3-r1-dev", "v1.36.99999999999999999999",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, "write one like v1.36.3", "%q", text)
	}
	assert.Panics(t, func() { MustParse("stable") })
}

func TestOrderIsNumericWithDevFirst(t *testing.T) {
	rising := []string{
		"v1.9.10", "v1.36.3-dev", "v1.36.3", "v1.36.3-r2", "v1.36.3-r10", "v1.36.4-dev", "v1.36.10", "v1.37.0", "v2.0.0",
	}
	for i, a := range rising {
		for j, b := range rising {
			assert.Equal(t, cmp.Compare(i, j), MustParse(a).Compare(MustParse(b)), "%s and %s", a, b)
		}
	}
}

func TestKubernetesDropsTheRevision(t *testing.T) {
	for _, text := range []string{"v1.36.3", "v1.36.3-r2", "v1.36.3-dev"} {
		assert.Equal(t, MustParse("v1.36.3"), MustParse(text).Kubernetes())
	}
}

func TestJSONHoldsAVersionAsText(t *testing.T) {
	type record struct {
		Set, Unset Version
		Omitted    Version `json:",omitzero"`
	}
	want := record{Set: MustParse("v1.36.3-r1")}
	data, err := json.Marshal(want)
	require.NoError(t, err)
	assert.JSONEq(t, `{"Set":"v1.36.3-r1","Unset":"v0.0.0"}`, string(data))

	var got record
	require.NoError(t, json.Unmarshal(data, &got))
	assert.Equal(t, want, got)
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"Set":"latest"}`), &got), "not a version")
}

func FuzzWhatIsReadPrintsAsTheSameVersion(f *testing.F) {
	for _, seed := range []string{"v1.36.3", "1.36.3-r10", "v1.36.3-dev", "v1.36.3-r0", "v0.0.0",
		"v01.2.3", "v1.2.99999999999999999999"} {
		f.Add(seed, "v1.36.3-r1")
	}
	f.Fuzz(func(t *testing.T, one, another string) {
		v, err := Parse(one)
		if err != nil {
			return
		}
		again, err := Parse(v.String())
		require.NoError(t, err)
		require.Equal(t, v, again)
		if other, err := Parse(another); err == nil {
			require.Equal(t, v == other, v.Compare(other) == 0)
			require.Equal(t, v.Compare(other), -other.Compare(v))
		}
	})
}
