package provision

import (
	"fmt"
	"io"
	"os"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/kubeadm/backup"
)

// AddBackup makes an install restore a backup. The node gets the backup's config, unless opts has one.
func AddBackup(opts *disk.InstallOptions, file *os.File) error {
	b, err := backup.Read(file.Name(), io.Discard)
	if err != nil {
		return err
	}
	if opts.Config == nil {
		text, err := yaml.Marshal(b.Config)
		if err != nil {
			return err
		}
		opts.Config = []disk.File{{Name: "monok8s.yaml", Data: text}}
	}
	var files []config.File
	for _, f := range opts.Config {
		files = append(files, config.File(f))
	}
	given, err := config.Load(files...)
	if err == nil {
		err = b.Identity.Admit(given.Spec, b.Config.Spec.KubeadmPatch)
	}
	if err != nil {
		return fmt.Errorf("the config doesn't match the backup's cluster:\n%w", err)
	}
	size, err := file.Seek(0, io.SeekEnd)
	opts.Backup = io.NewSectionReader(file, 0, size)
	opts.CheckRelease = func(m manifest.Manifest) error {
		if m.Kubernetes == nil || m.Formats.Backup < b.Format {
			return fmt.Errorf("%s can't restore a backup; "+
				"use a release with Kubernetes, built as late as the backed-up node's", m.Version)
		}
		return b.Fits(*m.Kubernetes)
	}
	return err
}
