package demo

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
)

// view is the result of one poll: the demo's OSUpgrade, which may be absent, and its nodes' progress.
type view struct {
	upgrade v1alpha1.OSUpgrade
	nodes   []v1alpha1.OSUpgradeProgress
}

// parse reads what `kubectl get osu,osup -o json` prints, the upgrades first.
func parse(data []byte) (v view, err error) {
	var list struct{ Items []json.RawMessage }
	if err := json.Unmarshal(data, &list); err != nil {
		return view{}, err
	}
	for _, item := range list.Items {
		var head metav1.PartialObjectMetadata
		err = errors.Join(err, json.Unmarshal(item, &head))
		switch {
		case head.Kind == "OSUpgrade" && head.Name == name:
			err = errors.Join(err, json.Unmarshal(item, &v.upgrade))
		case head.Kind == "OSUpgradeProgress":
			var node v1alpha1.OSUpgradeProgress
			err = errors.Join(err, json.Unmarshal(item, &node))
			if node.Spec.SourceRef.UID == v.upgrade.UID {
				v.nodes = append(v.nodes, node)
			}
		}
	}
	return v, err
}

// phase returns "" while the status still describes an earlier spec.
func (v view) phase() v1alpha1.UpgradePhase {
	if v.upgrade.Status.ObservedGeneration != v.upgrade.Generation {
		return ""
	}
	return v.upgrade.Status.Phase
}

func (v view) failed() bool {
	return v.phase() == v1alpha1.UpgradeFailed || v.phase() == v1alpha1.UpgradeRejected
}

func (v view) wentBack() bool { return v.failed() && strings.Contains(v.causes(), " rolled back: ") }

func (v view) phases() string {
	phases := string(v.phase())
	for _, node := range v.nodes {
		phases += " " + string(node.Status.Phase)
	}
	return strings.TrimSpace(phases)
}

func (v view) outcome() (done bool, err error) {
	switch {
	case v.upgrade.Name == "":
		return true, errors.New("the OSUpgrade was deleted")
	case v.failed():
		return true, fmt.Errorf("the OSUpgrade is %s: %s", v.phase(), v.causes())
	}
	return v.phase() == v1alpha1.UpgradeCompleted, nil
}

func (v view) causes() string {
	causes := cmp.Or(v.upgrade.Status.Message, "the controller gives no message")
	for _, node := range v.nodes {
		if cause := cmp.Or(node.Status.FailureReason, node.Status.Message); !strings.Contains(causes, cause) {
			causes += "; " + node.Spec.NodeName + ": " + cause
		}
	}
	return causes
}

func (v view) summary() string {
	var sentences []string
	for _, node := range v.nodes {
		s := node.Status
		if s.InactivePartition == "" {
			sentences = append(sentences, fmt.Sprintf("%s had %s already.", node.Spec.NodeName, s.TargetVersion))
			continue
		}
		sentences = append(sentences, fmt.Sprintf("%s runs %s from slot %s; it fetched %d MiB and reused %d MiB.",
			node.Spec.NodeName, s.CurrentVersion, s.InactivePartition, s.BytesFetched>>20, s.BytesReused>>20))
	}
	return strings.Join(sentences, " ")
}
