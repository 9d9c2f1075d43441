package seed

import (
	"net/http"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Address is where a node serves its images.
const Address = "127.0.0.1:10290"

var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs)/([^/]+)$`)

// ServeHTTP serves the pull part of the OCI distribution API. A repository's name starts with the host of the image's
// own registry. An underscore may replace the colon before its port, which CRI-O can't send.
func (l Layout) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		http.Error(w, "this registry is read-only", http.StatusMethodNotAllowed)
		return
	}
	if r.URL.Path == "/v2/" {
		return
	}
	blob, ok := l.lookUp(r.URL.Path)
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", string(blob.MediaType))
	w.Header().Set("Docker-Content-Digest", blob.Digest.String())
	http.ServeFile(w, r, l.blobPath(blob.Digest))
}

func (l Layout) lookUp(path string) (v1.Descriptor, bool) {
	match := route.FindStringSubmatch(path)
	if match == nil {
		return v1.Descriptor{}, false
	}
	repository, kind, name := match[1], match[2], match[3]
	digest, notDigest := v1.NewHash(name)
	if kind == "blobs" {
		return v1.Descriptor{MediaType: "application/octet-stream", Digest: digest}, notDigest == nil
	}
	index, err := l.index()
	if err != nil {
		return v1.Descriptor{}, false
	}
	for _, image := range index.Manifests {
		if image.Digest == digest {
			return image, true
		}
	}
	host, rest, _ := strings.Cut(repository, "/")
	return findImage(index.Manifests, strings.ReplaceAll(host, "_", ":")+"/"+rest+":"+name)
}
