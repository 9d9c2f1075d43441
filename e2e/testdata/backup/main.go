// Command backup backs up one folder as a node does, without the pause, so that its time and memory can be measured.
// Its arguments are the destination, a recipient, the cache and the folder.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/repository"
)

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, place, recipient, cache, dir string) error {
	login := os.Getenv("AWS_ACCESS_KEY_ID") + ":" + os.Getenv("AWS_SECRET_ACCESS_KEY")
	store, err := destination.Open(destination.Settings{Place: place, Login: login})
	if err != nil {
		return err
	}
	w, err := repository.Begin(ctx, repository.Options{
		Store: store, Series: "bench", Recipients: []string{recipient}, Cache: cache,
		Retention: repository.Retention{Latest: 7},
	})
	if err != nil {
		return err
	}
	defer w.Close()
	source := repository.Source{Kind: repository.Folder, Name: dir, Path: dir}
	scan := func() error { return w.Scan(ctx, source, dir) }
	if err := scan(); err != nil {
		return err
	}
	if err := w.Hold(scan); err != nil {
		return err
	}
	summary := repository.Summary{Node: "bench", Created: time.Now()}
	if _, err := w.Commit(ctx, summary, new(v1alpha1.MonoKSConfig), []repository.Source{source}); err != nil {
		return err
	}
	return w.Prune(ctx)
}
