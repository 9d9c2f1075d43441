// Package upgrade is the slot updater. It writes a release to the inactive slot, puts that slot on trial, and then
// commits it or records why the node fell back. It imports nothing of Kubernetes, so PID 1 can use it. Package
// agent drives it from the node's OSUpgradeProgress objects.
//
// An upgrade takes these steps:
//
//  1. Stage (stage.go) writes the inactive slot while workloads run.
//  2. The node waits for its turn, which package agent handles.
//  3. Begin (trial.go) starts the upgrade. For a later Kubernetes, MoveControlPlane (handover.go) comes next.
//  4. arm (trial.go) puts the slot on trial, and the node reboots.
//  5. Verify (trial.go) runs in the new slot, and ends in commit or in Fail.
//  6. Recover (recover.go) runs in whichever slot boots next, and records the outcome.
package upgrade
