package board

// Loader names the boot loader that chooses a slot.
type Loader string

// The loaders. A board that names none has U-Boot.
const (
	LoaderUBoot Loader = ""
	LoaderGRUB  Loader = "grub"
)

// AnyInterface, as UBoot.Interface, stands for the disk on which U-Boot found the boot script.
const AnyInterface = "any"

// BootFiles are the files that the board's firmware needs on the boot partition. A release carries them, and only an
// install writes them.
type BootFiles struct {
	// Packages are the Debian packages that have the files.
	Packages []string   `yaml:"packages"`
	Files    []BootFile `yaml:"files"`
}

// BootFile is one file of the boot partition. It has one of From, DeviceTree and Text.
type BootFile struct {
	// Name is the file's path on the boot partition, with no slash in front.
	Name string `yaml:"name"`
	// From is the file's path in the packages.
	From string `yaml:"from"`
	// DeviceTree names one of the kernel's .dtb files.
	DeviceTree string `yaml:"deviceTree"`
	Text       string `yaml:"text"`
}

// HasFirmwareOnDisk reports whether the start of the disk holds firmware, which a raw disk image would overwrite.
func (b Board) HasFirmwareOnDisk() bool { return b.UBoot.Bootcmd != "" }

// The boards whose releases carry a boot loader.
const (
	RaspberryPi4 = "raspberry-pi-4"
	UEFIAmd64    = "uefi-amd64"
	UEFIArm64    = "uefi-arm64"
)
