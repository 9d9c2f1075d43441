package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/backup/schedule"
)

const backupSection = "spec.backup."

// DestinationOf returns where a config sends its backups.
func DestinationOf(spec v1alpha1.BackupSpec) destination.Settings {
	return destination.Settings{Place: spec.Destination, Login: spec.Login, Region: spec.Region}
}

func checkDestination(text string) error {
	if settings := (destination.Settings{Place: text}); !settings.IsFolder() {
		_, err := destination.Open(settings)
		return err
	}
	return checkMountPoint(text)
}

// checkBucketLogin never quotes the text.
func checkBucketLogin(text string) error {
	if key, secret, _ := strings.Cut(text, ":"); key == "" || secret == "" || strings.ContainsFunc(text, unicode.IsSpace) {
		return errors.New("is not ACCESS_KEY:SECRET_KEY, with a colon and no space")
	}
	return nil
}

func checkRecipient(text string) error {
	_, err := repository.ParseRecipients(text)
	return err
}

func checkSchedule(text string) error {
	_, err := schedule.Parse(text)
	return err
}

func (l *loader) checkBackup() {
	spec, at := l.config.Spec, l.origins[pathDestination]
	backup := spec.Backup
	if !l.known(pathDestination, pathBackupLogin, pathRecipients, pathBackupPaths, pathDisks) {
		return
	}
	if backup.Destination == "" {
		for _, f := range l.fields {
			if at, set := l.origins[f.path]; set && strings.HasPrefix(f.path, backupSection) &&
				at.file != inForcePlace && !reflect.ValueOf(backup).IsZero() {
				l.warnings.add(at, fmt.Errorf("no backup leaves the node without %s", pathDestination))
				return
			}
		}
		return
	}
	if len(backup.Recipients) == 0 {
		l.problems.add(at, fmt.Errorf("a backup holds every secret, so it needs %s; "+
			"`age-keygen -o key.txt` makes one", pathRecipients))
	} else if _, err := repository.ParseRecipients(backup.Recipients...); err != nil {
		l.problems.add(l.origins[pathRecipients], errors.New("mixes post-quantum keys with others, which age refuses"))
	}
	holdsDestination := func(disk v1alpha1.DiskSpec) bool {
		return strings.HasPrefix(backup.Destination+"/", disk.MountPoint+"/")
	}
	switch isFolder := DestinationOf(backup).IsFolder(); {
	case !isFolder && backup.Login == "":
		l.problems.add(at, fmt.Errorf("a bucket needs %s", pathBackupLogin))
	case isFolder && !slices.ContainsFunc(spec.Disks, holdsDestination):
		l.problems.add(at, fmt.Errorf("%s would be lost with the disk that it protects; "+
			"choose a folder in the mountPoint of one of spec.disks", quote(backup.Destination)))
	}
	for i, folder := range backup.Paths {
		l.checkKept(pathBackupPaths, folder)
		others := append(slices.Clone(backup.Paths[:i]), backup.Destination)
		if j := slices.IndexFunc(others, func(other string) bool { return nested(folder, other) }); j >= 0 {
			l.problems.add(l.origins[pathBackupPaths], fmt.Errorf("%s overlaps %s", quote(folder), quote(others[j])))
		}
	}
}
