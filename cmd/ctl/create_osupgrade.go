package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
)

func init() { register("create", newCreateOSUpgrade) }

const osUpgradeText = `# Edit the catalog's URL, then: kubectl apply -f THIS_FILE
# Follow it with: kubectl get osu,osup --namespace kube-system
apiVersion: monok8s.io/v1alpha1
kind: OSUpgrade
metadata:
  name: %q
  namespace: kube-system
spec:
  # A channel such as stable, latest (the catalog's highest), or a version such as v1.36.3-r1.
  desiredVersion: stable

  # Read the catalog again this often, and go on to each new version.
  # follow: 1h

  # One of url, inline and configMapRef.
  catalog:
    url: https://updates.example.com/catalog.yaml

  # Or remove the catalog, name the exact version above, and give one release:
  # imageURL: https://updates.example.com/monok8s-v1.36.3-r1-qemu-aarch64.img.zst
  # checksum: sha256:THE_DIGITS_THAT_SHA256SUM_PRINTS

  # How fast a node writes to its disk: fast, balanced or safe.
  flashProfile: balanced

  # How long the new release has to prove healthy before the node goes back.
  healthTimeout: 10m

  # How many workers may be down at once, and how long each node's drain may take.
  maxUnavailable: 1
  drainTimeout: 10m

  # Start turns only at these times. Downloads don't wait.
  # window: {days: [Sat, Sun], start: "22:00", end: "04:00", timeZone: Europe/Berlin}

  # Which of the nodes labelled monok8s.io/control-agent=true. {} is all of them.
  nodeSelector:%s
`

func newCreateOSUpgrade() *cobra.Command {
	var node string
	cmd := &cobra.Command{
		Use:     "osupgrade",
		Short:   "Print a commented OSUpgrade to start from",
		Example: "  ctl create osupgrade --node gateway-1 > upgrade.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			name, selector := "upgrade", " {}"
			if cmd.Flags().Changed("node") {
				if len(validation.IsDNS1123Subdomain(node))+len(validation.IsValidLabelValue(node)) > 0 {
					return usagef("--node: %q is not a node's name; use up to 63 lower-case letters, digits, dashes and dots", node)
				}
				name, selector = "upgrade-"+node, fmt.Sprintf("\n    matchLabels:\n      kubernetes.io/hostname: %q", node)
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), osUpgradeText, name, selector)
			return err
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "upgrade only the node of this `name`")
	return cmd
}
