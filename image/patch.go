package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/url"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/outbound"
)

// PatchSuffix returns what the name of a patch from base adds to the name of its release.
func PatchSuffix(base manifest.Manifest) string { return ".from-" + base.ID() + ".patch" }

// PatchURL returns where a patch from base lies beside a release, or "" if source is not a URL. It keeps the URL's login
// and query.
func PatchURL(source string, base manifest.Manifest) string {
	u, err := url.Parse(source)
	if err != nil || u.Host == "" {
		return ""
	}
	if u.Path == "" {
		u.Path = "/"
	}
	u.RawPath = u.EscapedPath() + PatchSuffix(base)
	u.Path += PatchSuffix(base)
	return u.String()
}

// patch is a patch file that a flash reads. Nothing in it is trusted: the head that it gives is admitted like any
// other, and each chunk is checked against that head.
type patch struct {
	src  *source
	plan *plan
	// deltaOffset is where the delta starts in the file.
	deltaOffset int64
	files       localCopies
	base        *patchBase
	// head is the release's. It is nil unless open has succeeded.
	head *head
	tree *verityTree
}

// open reads the plan, finds its base, and works out the release's head.
func (p *patch) open(ctx context.Context, o FlashOptions, release *source) (err error) {
	options := sourceOptions{partial: true, stall: o.StallTimeout}
	if outbound.Origin(o.Patch) == outbound.Origin(o.Source) {
		options.login = o.Login
	}
	src, err := openSource(o.Patch, options)
	if err != nil {
		return err
	}
	p.src = src
	if err := p.readPlan(ctx); err != nil {
		return err
	}
	if p.base, err = findBase(ctx, o, p.plan, &p.files); err != nil {
		return err
	}
	if err := p.checkRelease(ctx, release); err != nil {
		return err
	}
	var h *head
	if o.Resume.Chunks > 0 || release.web == nil {
		h, _, err = readHead(ctx, release) // A retry is spared the scan of the base.
	} else {
		h, err = p.rebuildHead(ctx)
	}
	if err != nil {
		return err
	}
	if h == nil || release.size >= 0 && release.size != h.fileSize() {
		return errOtherRelease
	}
	if p.tree = newVerityTree(h.index); !p.plan.fits(h.index, p.tree) {
		return errPlanInvalid
	}
	p.head = h
	return nil
}

func (p *patch) readPlan(ctx context.Context) error {
	const startSize = magicSize + 8
	r := p.src.reader(ctx, 0, startSize)
	start, err := io.ReadAll(io.LimitReader(r, startSize))
	if err != nil {
		return err
	}
	if len(start) == startSize {
		r.until += int64(le.Uint32(start[startSize-4:])) + 4 + sha256.Size
	}
	sealed, err := patchEnvelope.open(io.MultiReader(bytes.NewReader(start), r))
	if err != nil {
		return err
	}
	p.deltaOffset = int64(len(sealed.whole))
	p.plan, err = decodePlan(sealed.body)
	return err
}

var errOtherRelease = errors.New("it leads to another release")

// checkRelease compares the end of the release file's head with the plan's. Without that, a patch that outlived its
// release file would install the wrong release.
func (p *patch) checkRelease(ctx context.Context, release *source) error {
	end := int64(len(p.plan.head))
	sum, err := io.ReadAll(io.LimitReader(release.reader(ctx, end-sha256.Size, end), sha256.Size))
	if err == nil && !bytes.Equal(sum, p.plan.headSum()) {
		return errOtherRelease
	}
	return err
}

// rebuildHead fills in the hashes that the plan leaves out. They are most of a head, and don't compress.
func (p *patch) rebuildHead(ctx context.Context) (*head, error) {
	x, hash, err := p.plan.index()
	if err != nil || len(x.chunks) != len(p.plan.origins) {
		return nil, errPlanInvalid
	}
	err = pipeline{
		count: len(x.chunks), depth: p.depth(x),
		work: func(ctx context.Context, next *piece) error {
			c, from := x.chunks[next.number], p.plan.origins[next.number]
			if from.Kind != fromBase {
				return nil
			}
			data, err := p.base.readChunk(ctx, &next.data, c.offset+from.Shift, c.size)
			*(*checksum)(hash(next.number)) = sha256.Sum256(data)
			return err
		},
		finish: func(*piece) error { return nil },
	}.run(ctx)
	if err != nil {
		return nil, err
	}
	h, err := p.plan.decodeHead()
	if err != nil {
		return nil, fmt.Errorf("it is for another base, or its base is damaged (%w)", err)
	}
	return h, nil
}

// depth is half of a flash's usual depth, which leaves memory for the delta and the verity tree.
func (p *patch) depth(x index) int {
	return depthFor(2*max(x.largestChunk(), longestCut), p.files.pace)
}

func (p *patch) fetched() int64 {
	if p.src == nil {
		return 0
	}
	return p.src.fetched.Load()
}

// close also frees the patch's memory for the rest of the flash. It may be called again.
func (p *patch) close() {
	if p.src != nil {
		p.src.close()
	}
	p.base.close()
	p.files.close()
	*p = patch{src: p.src}
}
