// Package tiers tests the Makefile and .ci/run: the order of the phases, and that every test in the module is run
// by CI, by make soak or by make bench.
package tiers
