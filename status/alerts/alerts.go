// Package alerts holds the Prometheus alert rules for a node's metrics.
package alerts

import _ "embed"

// Rules is a Prometheus rule file.
//
//go:embed rules.yaml
var Rules []byte
