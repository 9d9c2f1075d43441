// Package formats holds the format versions that a release's manifest declares for its Kubernetes side. The image
// builder writes them, and the updater compares them. docs/reference/formats.md describes each format.
package formats

const (
	// HandOver is the version of the command with which the running release has a staged release upgrade the
	// control plane.
	HandOver = 1
	// Backup is the version of a backup file whose Secrets are encrypted. A release that declares it also knows that
	// encryption and named users, and restores volumes. PlainBackup is the version of any other backup file.
	Backup, PlainBackup = 2, 1
	// Cluster is the version of what a member of a multi-node cluster keeps in its journal.
	Cluster = 1
	// Addons is the version of the settings of the built-in services.
	Addons = 1
	// Elections is the version of how a lone control plane does without leader election.
	Elections = 1
)
