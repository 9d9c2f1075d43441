package workload

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImagesOfEveryWorkloadKindAreFound(t *testing.T) {
	const spec = "{spec: {initContainers: [{image: init}], containers: [{image: app}, {image: app}, {name: none}], " +
		"volumes: [{emptyDir: {}}, {image: {reference: data}}]}}"
	const inTemplate = "spec: {template: " + spec + "}"
	for _, kind := range []struct{ apiVersion, name, body string }{
		{"v1", "Pod", spec[1 : len(spec)-1]},
		{"v1", "PodTemplate", "template: " + spec},
		{"v1", "ReplicationController", inTemplate},
		{"apps/v1", "DaemonSet", inTemplate},
		{"apps/v1", "Deployment", inTemplate},
		{"apps/v1", "ReplicaSet", inTemplate},
		{"apps/v1", "StatefulSet", inTemplate},
		{"batch/v1", "Job", inTemplate},
		{"batch/v1", "CronJob", "spec: {jobTemplate: {" + inTemplate + "}}"},
	} {
		set, err := files{"a.yaml": "# A comment.\n" + doc(kind.apiVersion, kind.name, "a") + kind.body}.read(t)
		require.NoError(t, err)
		var got []string
		for _, use := range set.Images() {
			got = append(got, fmt.Sprint(use.Image, ", ", use.Object, ", ", filepath.Base(use.Place)))
		}
		rest := ", " + kind.name + " a, a.yaml:2"
		assert.Equal(t, []string{"init" + rest, "app" + rest, "data" + rest}, got)
	}
}

func TestCustomKindsAndFieldsOfTheWrongTypeNameNoImage(t *testing.T) {
	set, err := files{
		"a.yaml": doc("example.com/v1", "Pod", "a") + "spec: {containers: [{image: custom}]}",
		"b.yaml": pod("b") + "spec: {initContainers: text, containers: [text, {image: 1}, {image: app}]}",
		"c.yaml": pod("c") + "spec: []",
	}.read(t)
	require.NoError(t, err)
	require.Len(t, set.Images(), 1)
	assert.Equal(t, "app", set.Images()[0].Image)
}
