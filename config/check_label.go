package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"monok8s.io/monok8s/api/v1alpha1"
)

const roleDomain = "node-role.kubernetes.io"

// kubeletLabels are those in Kubernetes' own domains that a kubelet may set,
// besides all under node.kubernetes.io and kubelet.kubernetes.io. With any other
// it refuses to start.
var kubeletLabels = []string{
	"kubernetes.io/hostname", "kubernetes.io/arch", "kubernetes.io/os",
	"topology.kubernetes.io/region", "topology.kubernetes.io/zone",
	"beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type",
	"failure-domain.beta.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone",
}

// KubeletMaySet reports whether the API server lets a kubelet put a label on its Node.
func KubeletMaySet(key string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	return !hasDomain || !within(domain, "kubernetes.io", "k8s.io") ||
		within(domain, "node.kubernetes.io", "kubelet.kubernetes.io") || slices.Contains(kubeletLabels, key)
}

func within(domain string, parents ...string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) })
}

const nameRule = `up to 63 letters and digits, with "-", "_" or "." between them`

func checkKey(key string) error {
	if len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("the key %s must be %s, after an optional prefix like example.com/", quote(key), nameRule)
	}
	return nil
}

func checkLabel(key, value string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	domain, name, _ := strings.Cut(key, "/")
	switch {
	case key == v1alpha1.LabelControlAgent:
		return fmt.Errorf("the node sets %q itself; use enableControlAgent", key)
	case domain == roleDomain && (name == "control-plane" || name == "master"):
		return fmt.Errorf("%q follows from clusterRole; remove it", key)
	case domain != roleDomain && !KubeletMaySet(key):
		near, _ := nearest(key, kubeletLabels)
		if distance(key, near) > 2 {
			near = "example.com/" + name
		}
		return fmt.Errorf("the kubelet won't take %s, whose domain is reserved for Kubernetes; try %s",
			quote(key), quote(near))
	case len(validation.IsValidLabelValue(value)) > 0:
		return fmt.Errorf("the value %s of %s must be %s; nodeAnnotations takes free text",
			quote(value), quote(key), nameRule)
	}
	return nil
}

// ownAnnotation matches the Node annotations that the controller and the agents use.
var ownAnnotation = regexp.MustCompile(`^monok8s\.io/(role-labels|taints|upgrading|(turn|addons|remove-member)(-.*)?)$`)

func checkAnnotation(key, value string) error {
	if ownAnnotation.MatchString(key) {
		return fmt.Errorf("monok8s sets %q itself; remove it", key)
	}
	// Unlike a label's, an annotation's prefix may have capitals.
	if checkKey(strings.ToLower(key)) != nil {
		return checkKey(key)
	}
	if err := checkText(value); err != nil {
		return fmt.Errorf("the value of %s %w", quote(key), err)
	}
	return nil
}
