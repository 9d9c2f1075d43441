package destination

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/text"
)

// requestTimeout lets one object cross a link of 32 kbit/s.
const requestTimeout = 45 * time.Minute

type bucket struct {
	client              *minio.Client
	place, name, prefix string
}

// openBucket never quotes the place in an error, because that may hold a password by mistake.
func openBucket(s Settings) (Store, error) {
	place, err := url.Parse(s.Place)
	switch {
	case err != nil || place.Hostname() == "" || !slices.Contains([]string{"http", "https", "s3"}, place.Scheme):
		return nil, errors.New("is not like https://HOST/BUCKET/PREFIX, s3://BUCKET/PREFIX or /mnt/disk/backups")
	case place.User != nil || place.RawQuery != "" || place.Fragment != "":
		return nil, errors.New("may hold no login or query; give the login and the region by themselves")
	}
	host, location := place.Host, place.Path
	if place.Scheme == "s3" {
		host, location = "s3.amazonaws.com", place.Host+place.Path
	}
	b := bucket{place: strings.TrimRight(s.Place, "/")}
	b.name, b.prefix, _ = strings.Cut(strings.Trim(path.Clean("/"+location), "/")+"/", "/")
	if err := s3utils.CheckValidBucketName(b.name); err != nil {
		return nil, fmt.Errorf("names no bucket, as https://HOST/BUCKET/PREFIX does: %w", err)
	}
	key, secret, _ := strings.Cut(s.Login, ":")
	b.client, err = minio.New(host, &minio.Options{
		// The login is only ever the one given. The library could also ask a cloud's metadata service for one.
		Creds: credentials.NewStaticV4(key, secret, ""), Region: s.Region, Secure: place.Scheme != "http",
		Transport: outbound.Transport, MaxRetries: 4,
	})
	return b, err
}

func (b bucket) String() string { return b.place }

func (b bucket) Put(ctx context.Context, name string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := b.client.PutObject(ctx, b.name, b.prefix+name, bytes.NewReader(data), int64(len(data)),
		minio.PutObjectOptions{DisableMultipart: true})
	return b.explain(err)
}

func (b bucket) Get(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	if err != nil {
		return nil, b.explain(err)
	}
	defer body.Close()
	data, err := readAll(body)
	return data, b.explain(err)
}

func (b bucket) List(ctx context.Context, folder string) (objects []Object, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	below := minio.ListObjectsOptions{Prefix: b.prefix + folder + "/", Recursive: true}
	for object := range b.client.ListObjectsIter(ctx, b.name, below) {
		if object.Err != nil {
			return nil, b.explain(object.Err)
		}
		objects = append(objects, Object{strings.TrimPrefix(object.Key, b.prefix), object.Size})
	}
	return objects, b.explain(ctx.Err()) // The library ends a listing early, and silently, when its context ends.
}

func (b bucket) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := b.explain(b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}))
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (b bucket) explain(err error) error {
	answer := minio.ToErrorResponse(err)
	says := text.Printable(text.Truncate(answer.Code+": "+answer.Message, 200))
	switch {
	case err == nil, errors.Is(err, ErrTooLarge):
		return err
	case answer.Code == "NoSuchKey":
		return fs.ErrNotExist
	case answer.Code == "NoSuchBucket":
		return fmt.Errorf("the destination %s has no bucket %s", b, b.name)
	case answer.StatusCode == http.StatusInsufficientStorage || strings.Contains(answer.Code+answer.Message, "uota"):
		return fmt.Errorf("the destination %s is full (%s)", b, says)
	case answer.Code == "RequestTimeTooSkewed":
		return fmt.Errorf("the destination %s refuses this machine's clock (%s)", b, says)
	case answer.StatusCode == http.StatusForbidden || answer.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("the destination %s refuses the login (%s)", b, says)
	case answer.StatusCode != 0:
		return fmt.Errorf("the destination %s answers with an error (%s)", b, says)
	}
	return fmt.Errorf("the destination %s doesn't answer: %w", b, err)
}
