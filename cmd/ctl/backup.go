package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/internal/provision"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/internal/textfile"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/status"
)

func init() { register("backup", newBackupList, newBackupVerify) }

const destinationHelp = "\n\nDESTINATION is as in spec.backup.destination, and by default this node's. For a bucket that\n" +
	"you name, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and if need be AWS_REGION."

// ownBackups returns this node's destination and the series that it writes there. It fails on any other machine.
var ownBackups = func() (destination.Settings, string, error) {
	return destination.Settings{}, "", errors.New("this machine is not a monok8s node")
}

func destinationAt(place string) destination.Settings {
	return destination.Settings{
		Place: place, Region: os.Getenv("AWS_REGION"),
		Login: os.Getenv("AWS_ACCESS_KEY_ID") + ":" + os.Getenv("AWS_SECRET_ACCESS_KEY"),
	}
}

// destinationIn returns the one that a command line names, or else this node's with its series.
func destinationIn(args []string) (_ destination.Settings, series string, err error) {
	if len(args) > 0 {
		return destinationAt(args[0]), "", nil
	}
	own, series, err := ownBackups()
	if err != nil {
		return own, "", fmt.Errorf("%w; name a destination", err)
	}
	return own, series, nil
}

// backupFlags choose a backup, and open it.
type backupFlags struct{ keyFile, which string }

func addBackupFlags(cmd *cobra.Command) *backupFlags {
	f := new(backupFlags)
	cmd.Flags().StringVar(&f.keyFile, "key", "", "the `file` from age-keygen whose public key the backup is encrypted to")
	cmd.Flags().StringVar(&f.which, "backup", "",
		"the `name` of a backup, a series or a node, as ctl backup list shows it (default: the latest)")
	return f
}

func (f *backupFlags) readKey() (string, error) {
	if f.keyFile == "" {
		return "", usagef("the backups at a destination are encrypted; give --key")
	}
	key, err := textfile.ReadFile(f.keyFile)
	if err == nil {
		key, err = textfile.Decode(key)
	}
	if err == nil {
		_, err = repository.ParseKey(string(key))
	}
	if err != nil {
		return "", fmt.Errorf("--key: %w", err)
	}
	return string(key), nil
}

func (f *backupFlags) open(ctx context.Context, args []string) (*repository.Backup, repository.Summary, error) {
	key, err := f.readKey()
	if err != nil {
		return nil, repository.Summary{}, err
	}
	from, series, err := destinationIn(args)
	if err != nil {
		return nil, repository.Summary{}, err
	}
	return provision.OpenBackup(ctx, from, cmp.Or(f.which, series), key)
}

func newBackupList() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list [DESTINATION]", Short: "List the backups at a destination", Args: cobra.MaximumNArgs(1),
		Long: "List the backups at a destination. That needs no key." + destinationHelp,
	}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, _, err := destinationIn(args)
		if err != nil {
			return err
		}
		_, all, err := provision.ListBackups(cmd.Context(), from)
		if err != nil {
			return err
		}
		return printBackups(cmd, out, all)
	}
	return cmd
}

func printBackups(cmd *cobra.Command, out *output, all []repository.Summary) error {
	rows := [][]string{{"BACKUP", "CREATED", "ETCD", "FILES", "SIZE", "SENT", "STATE"}}
	for i, s := range all {
		all[i].Packs = nil
		state, etcd := "whole", "no"
		if s.Lacks > 0 {
			state = fmt.Sprintf("lacks %d of its volumes and folders", s.Lacks)
		}
		if s.Cluster != "" {
			etcd = "yes"
		}
		row := []string{
			string(s.ID), s.Created.Format(time.RFC3339), etcd,
			fmt.Sprint(s.Files), text.Bytes(s.Bytes).String(), text.Bytes(s.Sent).String(), state,
		}
		if s.Damage != "" {
			row = []string{string(s.ID), "", "", "", "", "", "its summary " + s.Damage}
		}
		rows = append(rows, row)
	}
	return out.print(cmd, append([]repository.Summary{}, all...), func(w io.Writer) { status.WriteTable(w, rows) })
}

func newBackupVerify() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify [DESTINATION] --key FILE", Short: "Read all of a backup, and check every byte",
		Args: cobra.MaximumNArgs(1),
		Long: "Read all of a backup, and check every byte. It also takes a file of ctl etcd snapshot,\n" +
			"which needs no key." + destinationHelp,
	}
	out, reading := addOutputFlag(cmd), addBackupFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := verifyBackup(cmd.Context(), reading, args)
		if err != nil {
			return err
		}
		rows := [][]string{{"KIND", "NAME", "FILES", "SIZE", "STATE"}}
		for _, s := range result.Sources {
			rows = append(rows, []string{
				string(s.Kind), s.Name, fmt.Sprint(s.Files), text.Bytes(s.Bytes).String(), cmp.Or(s.Error, "good"),
			})
			if s.Error != "" {
				err = fmt.Errorf("%s can't be restored whole", text.Printable(result.Backup))
			}
		}
		return errors.Join(err, out.print(cmd, result, func(w io.Writer) {
			fmt.Fprintln(w, text.Printable(result.Backup))
			status.WriteTable(w, rows)
		}))
	}
	return cmd
}

type verifiedBackup struct {
	Backup  string              `json:"backup"`
	Sources []repository.Source `json:"sources"`
}

func verifyBackup(ctx context.Context, reading *backupFlags, args []string) (verifiedBackup, error) {
	if info, err := os.Stat(strings.Join(args, "")); err == nil && info.Mode().IsRegular() {
		_, err := backup.Read(args[0], io.Discard)
		source := repository.Source{Kind: repository.Cluster, Name: string(repository.Cluster), Files: 1, Bytes: info.Size()}
		return verifiedBackup{args[0], []repository.Source{source}}, err
	}
	opened, summary, err := reading.open(ctx, args)
	if err != nil {
		return verifiedBackup{}, err
	}
	result := verifiedBackup{Backup: string(summary.ID)}
	for _, source := range opened.Sources {
		err := opened.Verify(ctx, source, summary)
		if err == nil && source.Kind == repository.Cluster {
			_, err = provision.ReadCluster(ctx, opened, source, io.Discard)
		}
		if _, isDamage := errors.AsType[repository.DamageError](err); isDamage {
			source.Error = err.Error()
		} else if err != nil {
			return result, fmt.Errorf("reading %s: %w", source, err)
		}
		source.Tree = nil
		result.Sources = append(result.Sources, source)
	}
	return result, nil
}
