package v1alpha1

// BackupSpec says when a node sends a backup, where to, and who can read it.
type BackupSpec struct {
	// Destination is https://HOST/BUCKET/PREFIX or s3://BUCKET/PREFIX for S3-compatible
	// storage, or a folder on one of the disks. Empty means off.
	// +optional
	Destination string `json:"destination,omitempty"`

	// Login is ACCESS_KEY:SECRET_KEY for the bucket. It is a secret, and is left out of the mirror.
	// +optional
	Login string `json:"login,omitempty"`

	// Region is the bucket's. By default the node asks the server.
	// +optional
	Region string `json:"region,omitempty"`

	// Recipients are public keys of age. The secret key of any one reads the backups.
	// +optional
	// +listType=atomic
	Recipients []string `json:"recipients,omitempty"`

	// Schedule is a duration such as 6h, or the five fields of a crontab, in UTC. The default is 24h.
	// +optional
	Schedule string `json:"schedule,omitempty"`

	// Retention is how many of the latest backups are kept. The default is 7.
	// +optional
	Retention int32 `json:"retention,omitempty"`

	// RetentionDays also keeps the last backup of each of so many days.
	// +optional
	RetentionDays int32 `json:"retentionDays,omitempty"`

	// Paths are folders of the node to save beside its local volumes.
	// +optional
	// +listType=atomic
	Paths []string `json:"paths,omitempty"`

	// MaxPauseSeconds is the longest that pods are paused for their volumes to be saved
	// as of one instant. The default is 20.
	// +optional
	MaxPauseSeconds int32 `json:"maxPauseSeconds,omitempty"`
}
