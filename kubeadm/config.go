package kubeadm

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"text/template"

	"monok8s.io/monok8s/kubeadm/patch"

	"monok8s.io/monok8s/internal/paths"
)

// The files are templates because kubeadm's own types would link most of Kubernetes.
var (
	//go:embed *.tmpl
	templateFiles embed.FS
	templates     = template.Must(template.New("").Funcs(template.FuncMap{
		"json":       toJSON,
		"repository": repositoryOf,
		"tag":        tagOf,
	}).ParseFS(templateFiles, "*.tmpl"))
)

const initTemplate, joinTemplate, upgradeTemplate = "config.yaml.tmpl", "join.yaml.tmpl", "upgrade.yaml.tmpl"

// arg is one of kubeadm's extraArgs.
type arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// toJSON keeps any value from the config one value in YAML.
func toJSON(value any) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}

// repositoryOf returns what kubeadm calls so: a reference less its last name.
func repositoryOf(ref string) string { return path.Dir(ref) }

func tagOf(ref string) string { return ref[strings.LastIndex(ref, ":")+1:] }

// On slow hardware, kubeadm's probes take a good part of the CPU, and restart
// servers that are only busy.
const (
	slowLiveness  = `"livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60, "failureThreshold": 10}`
	slowReadiness = `"readinessProbe": {"periodSeconds": 15, "timeoutSeconds": 30}`
	// The API server gives up if its start takes too long, so its clients get less of the CPU.
	smallShare = `"resources": {"requests": {"cpu": "25m"}}`
	// With more, a mostly idle Go program spends its time waking its own threads.
	oneThread = `"env": [{"name": "GOMAXPROCS", "value": "1"}]`
)

type podPatch struct{ target, body string }

func (c Cluster) patches() []podPatch {
	if !c.Spec.SlowHardware {
		return nil
	}
	pod := func(container string, fields ...string) string {
		return fmt.Sprintf(`{"spec": {"containers": [{"name": %q, %s}]}}`, container, strings.Join(fields, ", "))
	}
	return []podPatch{
		{"etcd", pod("etcd", slowLiveness, slowReadiness, oneThread)},
		{"kube-apiserver", pod("kube-apiserver", slowLiveness, slowReadiness)},
		{"kube-scheduler", pod("kube-scheduler", slowLiveness, slowReadiness, smallShare, oneThread)},
		{"kube-controller-manager", pod("kube-controller-manager", slowLiveness, smallShare, oneThread)},
		{"corednsdeployment", `{"spec": {"replicas": 1, "template": ` + pod("coredns", slowLiveness, slowReadiness) + `}}`},
	}
}

// runDir is in memory only, since kubeadm's input holds the token.
func (c Cluster) runDir() string { return paths.Run + "/kubeadm" + c.Slot }

func (c Cluster) patchDir() string { return c.path(c.runDir() + "/patches") }

func (c Cluster) render(name string) ([]byte, error) {
	var out bytes.Buffer
	err := templates.ExecuteTemplate(&out, name, struct {
		Cluster
		PatchDir, ResolvConf, Discovery, CACert string
		PodSubnets, ServiceSubnets              string
		Schedulable                             bool
		EtcdArgs                                []arg
	}{c, c.patchDir(), ResolvConf, c.discoveryFile(), caCert,
		bothFamilies(c.Spec.PodSubnet, c.Spec.PodSubnetIPv6), bothFamilies(c.Spec.ServiceSubnet, c.Spec.ServiceSubnetIPv6),
		*c.Spec.AllowSchedulingOnControlPlane, c.etcdArgs})
	forKubeadm, kubeadmErr := patch.Parse(c.Spec.KubeadmPatch, "")
	forKubelet, kubeletErr := patch.Parse(c.Spec.KubeletPatch, patch.Kubelet)
	if err := errors.Join(err, kubeadmErr, kubeletErr); err != nil {
		return nil, err
	}
	return patch.Apply(out.Bytes(), append(forKubeadm, forKubelet...))
}

// bothFamilies spells a pair as Kubernetes does. The second may be empty.
func bothFamilies(ipv4, ipv6 string) string { return strings.TrimSuffix(ipv4+","+ipv6, ",") }
