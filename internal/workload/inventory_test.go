package workload

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/kube"
)

func TestInventoryOfFormat1(t *testing.T) {
	golden, err := os.ReadFile("testdata/inventory-1.json")
	require.NoError(t, err)
	stored, err := parseInventory(string(golden))
	require.NoError(t, err)

	// The digest is part of the format: another would undo what users changed by hand.
	same := stored.toward(files{"a.yaml": pod("a") + "  namespace: shop\n---\n" + pod("b")}.objects(t))
	written, err := json.Marshal(same)
	require.NoError(t, err)
	assert.JSONEq(t, string(golden), string(written))

	_, err = parseInventory(`{"version": 2, "objects": {}}`)
	assert.ErrorContains(t, err, "newer release")
	_, err = parseInventory("")
	assert.ErrorContains(t, err, "damaged")
}

func TestChangedSetIsAppliedWholeAndDropsOnlyWhatHoldsNoData(t *testing.T) {
	old := inventory{}.toward(files{
		"a.yaml": pod("kept"), "b.yaml": pod("dropped"), "c.yaml": doc("v1", "PersistentVolumeClaim", "data"),
		"d.yaml": doc("example.com/v1", "Thing", "moved"), "e.yaml": doc("v1", "Namespace", "shop"),
	}.objects(t))
	for i := range old.Objects {
		old.Objects[i].Applied = true
	}
	next := old.toward(files{
		"a.yaml": pod("kept") + "  namespace: default\n", "d.yaml": doc("example.com/v2", "Thing", "moved"),
	}.objects(t))
	assert.Equal(t, []kube.Ref{{APIVersion: "v1", Kind: "Pod", Name: "dropped"}}, next.Dropped)
	for _, e := range next.Objects {
		assert.False(t, e.Applied, e.Ref)
	}

	// A third release arrives before the second has done anything.
	last := next.toward(files{"b.yaml": pod("dropped")}.objects(t))
	assert.Equal(t, []kube.Ref{next.Objects[0].Ref, next.Objects[1].Ref}, last.Dropped)
}
