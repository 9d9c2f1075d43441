package config

import _ "embed"

// Starter is a monok8s.yaml that sets nothing, with every field in a comment.
//
//go:embed starter.yaml
var Starter string
