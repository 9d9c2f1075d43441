package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
)

func init() { register("", newInstall) }

func newInstall() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install --disk DISK --image FILE_OR_URL",
		Short: "Write a release and a config to a device or disk image",
		Long: "Write a release and a config to a device or disk image. All that is on the disk\n" +
			"is lost, except the board's firmware. The config and the release are checked first.\n\n" +
			"On a node, such as one that has booted from a USB stick, --image may be left out. The node\n" +
			"then installs the release that it runs, and by default the config on its boot partition.",
		Example: "  ctl install --disk /dev/mmcblk0 --image monok8s-v1.36.3-qemu-aarch64.img.zst --config monok8s.yaml",
		Args:    cobra.NoArgs,
	}
	var opts disk.InstallOptions
	flags := cmd.Flags()
	flags.StringVar(&opts.Disk, "disk", "", "block device, or image file to make or overwrite")
	flags.StringVar(&opts.Image, "image", "", "release file or URL")
	flags.StringVar(&opts.Checksum, "checksum", "", "sha256:... of the release file; a URL needs it")
	configPath := flags.String("config", "", "YAML or env file, or a folder with monok8s.yaml or cluster.env")
	restore := addRestoreFlags(cmd)
	size := flags.String("size", "", "size of an image file, such as 16G (a new one gets 8G)")
	yes := flags.BoolP("yes", "y", false, "don't ask before overwriting the disk")
	var boot bootcmdStep
	flags.BoolVar(&boot.set, "set-bootcmd", false, "also set bootcmd in U-Boot's environment, on a board that needs it")
	flags.StringVar(&boot.place, "uboot-env", "",
		"`name` of the environment to set it in, such as nor or emmc (default: the one in use)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if opts.Disk == "" || opts.Image == "" {
			if err := installFromNode(&opts, flags.Changed("config") || flags.Changed("restore")); err != nil {
				return err
			}
		}
		if boot.place != "" && !boot.set {
			return usagef("--uboot-env needs --set-bootcmd")
		}
		if err := image.ValidateChecksum(opts.Checksum); err != nil {
			return usagef("--checksum: %w", err)
		}
		if opts.Size, err = parseDiskSize(*size); err != nil {
			return err
		}
		if flags.Changed("config") {
			if opts.Config, err = configToInstall(cmd, *configPath); err != nil {
				return err
			}
		}
		stored, err := restore.addTo(cmd, &opts)
		if stored != nil {
			defer stored.Close()
		}
		if err != nil {
			return err
		}
		bar := newProgressBar(cmd.ErrOrStderr(), "Checking the release")
		defer bar.done()
		opts.Progress = bar.update
		opts.CheckBoard = func(b board.Board) error { return boot.plan(cmd.OutOrStdout(), b, opts.Disk) }
		if !*yes {
			opts.Confirm = func(m manifest.Manifest, size int64) error {
				bar.done()
				return confirmInstall(cmd, fmt.Sprintf("Destroy all that is on %s (%s) and install %s for %s?",
					opts.Disk, describeTarget(opts.Disk, size), m.Version, m.Board))
			}
		}
		if err := disk.Install(cmd.Context(), opts); errors.Is(err, image.ErrUnverifiable) {
			return usagef("a release from a URL needs --checksum")
		} else if err != nil {
			return explainTLS(err)
		}
		bar.done()
		fmt.Fprintf(cmd.ErrOrStderr(), "Installed to %s.\n", opts.Disk)
		if opts.Running != nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "Power off, remove %s, and power on.\n", opts.Running.Disk.Path)
		}
		return boot.finish(cmd.OutOrStdout())
	}
	return cmd
}

// explainTLS adds advice to a certificate error. A recovery system often has no clock and no CAs.
func explainTLS(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		return err
	}
	remedy := "if this system lacks the server's CA, set SSL_CERT_FILE to a file that has it"
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		remedy = "if this system's clock is wrong, set it with date -s"
	}
	return fmt.Errorf("%w; %s, or use an http:// URL: --checksum verifies the release either way", err, remedy)
}

var diskSizePattern = regexp.MustCompile(`^([1-9][0-9]*)([MGT])(I?B?)$`)

// parseDiskSize reads every unit as a power of two, as qemu-img and truncate do. An empty text is 0.
func parseDiskSize(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	if parts := diskSizePattern.FindStringSubmatch(strings.ToUpper(text)); parts != nil {
		shift := 20 + 10*strings.Index("MGT", parts[2])
		if n, err := strconv.ParseInt(parts[1], 10, 64); err == nil && n <= math.MaxInt64>>shift {
			return n << shift, nil
		}
	}
	return 0, usagef("--size %q is not a size; try 4096M or 16G", text)
}

// configToInstall checks the config at path, and returns it under names that a node reads.
func configToInstall(cmd *cobra.Command, path string) ([]disk.File, error) {
	given, err := readConfig(path)
	if err != nil {
		return nil, err
	}
	_, warnings, err := config.Check(given...)
	if err != nil {
		return nil, err
	}
	warn(cmd, warnings)
	var files []disk.File
	for _, f := range given {
		files = append(files, disk.File(f.ForBoot()))
	}
	return files, nil
}

func confirmInstall(cmd *cobra.Command, question string) error {
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	// Ctrl-C ends the context, but not a read.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // No answer is a no.
		answers <- line
	}()
	var line string
	select {
	case line = <-answers:
	case <-cmd.Context().Done():
	}
	if !strings.HasSuffix(line, "\n") {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	if answer := strings.ToLower(strings.TrimSpace(line)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed; answer y, or pass --yes")
	}
	return nil
}

func readConfig(path string) ([]config.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return config.ReadFolder(path)
	}
	return config.ReadFiles(path)
}
