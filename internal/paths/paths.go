// Package paths names a node's fixed places.
package paths

import (
	"path"
	"slices"
	"strings"
)

// In a slot, read-only.
const (
	Kernel        = "/boot/kernel"
	Initramfs     = "/boot/initramfs"
	DeviceTree    = "/boot/board.dtb"
	KernelArgs    = "/boot/args.env"
	BootScript    = "/boot/script"
	BootFiles     = "/boot/loader.zip"
	Ctl           = "/usr/bin/ctl"
	Kube          = "/usr/bin/kube" // kubelet, kubeadm and kubectl link to it
	CNIPlugins    = "/usr/libexec/cni"
	SlotImages    = "/usr/share/monok8s/images"
	SlotManifests = "/usr/share/monok8s/manifests"
	Drivers       = "/usr/share/monok8s/drivers.json"
	Fan           = "/usr/share/monok8s/fan.json"
	SBOM          = "/usr/share/monok8s/sbom.cdx.json"
	DataMount     = "/data"
	InactiveSlot  = "/dev/mksaltpart"
)

// In the initramfs.
const (
	EarlyFiles   = "/modules" // all that init frees before it enters the slot, except itself
	EarlyDrivers = EarlyFiles + "/drivers.json"
	EarlyFan     = EarlyFiles + "/fan.json"
)

// DriverProblems has a line for each driver that has failed to load in this boot, or lacks firmware.
const DriverProblems = Run + "/driver-problems"

// In memory, for one boot.
const (
	Run             = "/run/monok8s"
	BootStateEnv    = Run + "/boot-state.env"
	BootRecord      = Run + "/boot.json"
	StatusSocket    = Run + "/status.sock"
	Children        = Run + "/children"
	ShuttingDown    = Run + "/shutting-down"
	StopTime        = Run + "/stop-time"     // how long the agent may take at a shutdown
	ConsoleShell    = Run + "/console-shell" // exists while the config allows the shell
	KubeletRan      = Run + "/kubelet-ran"   // from then on, pods may be running
	ConfigPaths     = Run + "/config-paths"  // those of the agent's flags, a line each
	AgentHung       = Run + "/agent-hung"    // says why init killed the last agent
	ConfigLock      = Run + "/config.lock"
	ConfigTry       = Run + "/config-try.json"
	PolicySocket    = Run + "/policy.sock"
	Room            = Run + "/room" // has a writable view of each of Roomy
	BackupLock      = Run + "/backup.lock"
	PausedProcesses = Run + "/paused-processes"
	SlotLock        = Run + "/slots.lock"
	StickMount      = Run + "/stick"
)

// On the data partition.
const (
	State        = "/var/lib/monok8s"
	Journals     = State + "/journal"
	Baseline     = State + "/baseline.json" // what worked before the last trial
	Adoption     = State + "/adoption.json" // exists until the node's adoption is complete
	StickTrials  = State + "/stick-trials.json"
	StickCopy    = State + "/stick/release.img.zst" // alone in its folder, while it is being staged
	Addons       = State + "/addons.json"           // the cluster's settings, as last seen
	Volumes      = State + "/volumes"
	Images       = State + "/images"
	BackupCache  = State + "/backup-cache"
	BackupRecord = State + "/backup.json"        // how the last backup to spec.backup.destination went
	RestoreOrder = State + "/restore-order.json" // exists until the volumes of a restore are back
	Users        = State + "/users.json"         // the cluster's, as last seen
	Clock        = State + "/clock.json"
	SpareRoom    = State + "/spare-room"
	Backups      = State + "/backups"
	ControlPlane = State + "/control-plane" // copies of its files
	Logs         = "/var/log/monok8s"
	PreviousLogs = Logs + "/previous"
	FailedLogs   = Logs + "/failed"                      // of the last trial that failed
	AuditLog     = "/var/log/kubernetes/audit/audit.log" // the API server's
	Config       = "/opt/monok8s/config"
	Kubernetes   = "/etc/kubernetes"
	CNIConfig    = "/etc/cni/net.d"
	CNIState     = "/var/lib/cni"
	// LastPodAddress is followed by a dot and the number of an IP family.
	LastPodAddress = State + "/last-pod-address"
	// ReleaseHead is followed by a dot and a slot.
	ReleaseHead = State + "/release-head"
	UserPlugins = "/opt/cni/bin"
)

// Persistent are the folders of a slot that the data partition's folders of
// the same name are mounted on.
var Persistent = []string{
	"/var",
	Kubernetes,
	CNIConfig,
	UserPlugins,
	"/opt/local-path-provisioner",
	"/opt/monok8s",
	"/usr/libexec/kubernetes",
}

// Roomy are the read-only folders of a slot in which the agent can add mount points.
var Roomy = []string{"/mnt", "/opt", "/srv"}

// SearchPath is the PATH of every process on a node.
const SearchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// IsKept reports whether a folder outlasts a boot, because it is under /var or under one of the config's mount points.
func IsKept(folder string, mountPoints []string) bool {
	isUnder := func(top string) bool { return strings.HasPrefix(folder+"/", top+"/") }
	inMemory := isUnder("/var/run") || isUnder("/var/lock")
	return path.Clean(folder) == folder && (isUnder("/var") && !inMemory || slices.ContainsFunc(mountPoints, isUnder))
}
