//go:build linux

package policy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/containernetworking/cni/pkg/skel"
	cnitypes "github.com/containernetworking/cni/pkg/types"
	cniv1 "github.com/containernetworking/cni/pkg/types/100"
	cniversion "github.com/containernetworking/cni/pkg/version"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
)

// PluginName is the name under which ctl is a CNI plugin. The plugin holds a new pod back until its rules are loaded.
const PluginName = "monok8s-policy"

const cniVersion = "1.0.0"

// NewPod is what the plugin tells the agent.
type NewPod struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	UID       types.UID    `json:"uid"`
	Addresses []netip.Addr `json:"addresses"`
}

// isStatic goes by the UID, which for a static pod is a plain hash.
func (p NewPod) isStatic() bool { return !strings.Contains(string(p.UID), "-") }

// check refuses an address that can't be in a rule, because nft would then refuse the rules of every pod.
func (p NewPod) check() error {
	if len(p.Addresses) == 0 {
		return errors.New("the pod has no address")
	}
	for _, address := range p.Addresses {
		if !address.IsValid() || address.Zone() != "" {
			return fmt.Errorf("the pod's address %q is not a plain IP address", address)
		}
	}
	return nil
}

// RunPlugin answers one call of the container runtime, and exits if that fails.
func RunPlugin() {
	nothing := func(*skel.CmdArgs) error { return nil }
	skel.PluginMainFuncs(skel.CNIFuncs{Add: addPod, Del: nothing, Check: nothing}, cniversion.PluginSupports(cniVersion),
		"monok8s' CNI plugin for NetworkPolicy")
}

// podArgs has the names that the runtime uses.
type podArgs struct {
	cnitypes.CommonArgs
	K8S_POD_NAMESPACE, K8S_POD_NAME, K8S_POD_UID cnitypes.UnmarshallableString //nolint:staticcheck // See above.
}

func addPod(call *skel.CmdArgs) error {
	pod, result, err := parseCall(call)
	if err != nil {
		return err
	}
	if err := askAgent(pod); err != nil {
		return fmt.Errorf("the pod's NetworkPolicies are not in place: %w", err)
	}
	return cnitypes.PrintResult(result, cniVersion)
}

// parseCall returns the pod of an ADD, and the result of the plugins before this one.
func parseCall(call *skel.CmdArgs) (pod NewPod, result *cniv1.Result, err error) {
	var config cnitypes.PluginConf
	var args podArgs
	if err := cmp.Or(json.Unmarshal(call.StdinData, &config), cnitypes.LoadArgs(call.Args, &args)); err != nil {
		return pod, nil, err
	}
	err = cniversion.ParsePrevResult(&config)
	result, found := config.PrevResult.(*cniv1.Result)
	if err != nil || !found || slices.Contains(result.IPs, nil) {
		return pod, nil, errors.Join(errors.New("the plugin must follow one that gives the pod its addresses"), err)
	}
	pod = NewPod{Namespace: string(args.K8S_POD_NAMESPACE), Name: string(args.K8S_POD_NAME), UID: types.UID(args.K8S_POD_UID)}
	for _, ip := range result.IPs {
		address, _ := netip.AddrFromSlice(ip.Address.IP) // check refuses the zero value.
		pod.Addresses = append(pod.Addresses, address.Unmap())
	}
	return pod, result, pod.check()
}

// askAgent waits for an agent that is just starting.
func askAgent(pod NewPod) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*catchUpTime)
	defer cancel()
	body, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", paths.PolicySocket)
	}}}
	return retry.Every(100*time.Millisecond).Do(ctx, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://agent/", bytes.NewReader(body))
		if err != nil {
			return retry.Permanent(err)
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if reason, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK { // The status is the answer.
			return retry.Permanent(errors.New(strings.TrimSpace(string(reason))))
		}
		return nil
	})
}
