package catalog

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/version"
)

var r0, r1, r2 = version.MustParse("v1.36.3"), version.MustParse("v1.36.3-r1"), version.MustParse("v1.36.3-r2")

// published returns a catalog with three revisions, of which the first is stable.
func published(t *testing.T) File {
	f := File{Path: fileHolding(t, "# The shop.\nimages:\n")}
	for _, v := range []version.Version{r0, r1, r2} {
		require.NoError(t, f.Add(release(v.String(), v.String()+".img.zst"), v == r0))
	}
	return f
}

func (f File) read(t *testing.T) Catalog { return parsed(t, contentOf(t, f.Path)) }

// takers returns which of 10,000 clusters a channel offers a version.
func (f File) takers(t *testing.T, channel string, v version.Version) map[int]bool {
	c, takers := f.read(t), map[int]bool{}
	for i := range 10_000 {
		if got, _ := c.Resolve(channel, uuid.NewSHA1(uuid.Nil, fmt.Append(nil, i)).String()); got == v {
			takers[i] = true
		}
	}
	return takers
}

func TestAPercentTakesThatShareOfClustersAndRaisingItOnlyAdds(t *testing.T) {
	f := published(t)
	require.NoError(t, f.Promote(Stable, Offer{r1, 10}))
	tenth := f.takers(t, Stable, r1)
	t.Log(len(tenth), "of 10,000")
	assert.InDelta(t, 1000, len(tenth), 100)
	assert.Len(t, f.takers(t, Stable, r0), 10_000-len(tenth))
	assert.Equal(t, "v1.36.3-r0", f.read(t).Stable, "older nodes wait for the offer to all")

	require.NoError(t, f.Promote(Stable, Offer{r1, 50}))
	half := f.takers(t, Stable, r1)
	assert.InDelta(t, 5000, len(half), 200)
	for cluster := range tenth {
		require.True(t, half[cluster])
	}

	require.NoError(t, f.Promote(Stable, Offer{r1, 100}))
	assert.Len(t, f.takers(t, Stable, r1), 10_000)
	assert.Equal(t, "v1.36.3-r1", f.read(t).Stable)
	require.NoError(t, f.Promote(Stable, Offer{r1, 10}))
	assert.Equal(t, tenth, f.takers(t, Stable, r1))
}

func TestTheShareOfAClusterNeverChanges(t *testing.T) {
	assert.Equal(t, 48, Share("5f0c1e9a-7c1d-4a53-9d0e-2b6f1c8e4a77"))
}

func TestABlockTakesEachChannelBackToItsEarlierOffer(t *testing.T) {
	f := published(t)
	require.NoError(t, f.Promote("beta", Offer{r1, 100}))
	require.NoError(t, f.Promote("beta", Offer{r2, 100}))
	require.NoError(t, f.Promote(Stable, Offer{r2, 100}))
	require.NoError(t, f.Block(r2))
	assert.Len(t, f.takers(t, "beta", r1), 10_000)
	assert.Equal(t, "v1.36.3-r0", f.read(t).Stable)
	assert.Equal(t, contentOf(t, "testdata/channels.yaml"), contentOf(t, f.Path))

	assert.ErrorContains(t, f.Promote("beta", Offer{r2, 100}), "v1.36.3-r2 is blocked")
	assert.ErrorContains(t, f.Block(version.MustParse("v1.37.0")), "v1.37.0 is not in the catalog")
	require.NoError(t, f.Block(r1))
	_, err := f.read(t).Resolve("beta", "a")
	assert.EqualError(t, err, "the channel beta offers this cluster no version yet")
	_, err = f.read(t).Resolve("betta", "a")
	assert.EqualError(t, err, "the catalog has no channel betta; it has beta, stable")
}

func TestASignatureCoversTheWholeCatalog(t *testing.T) {
	key, err := image.GenerateKey()
	require.NoError(t, err)
	other, err := image.GenerateKey()
	require.NoError(t, err)
	f, trusted := published(t), []image.PublicKey{key.Public()}
	assert.ErrorContains(t, f.read(t).CheckSignature(trusted), "the catalog is not signed")

	f.Key, f.ValidFor = key, time.Hour
	require.NoError(t, f.Promote("beta", Offer{r1, 10}))
	text, first := contentOf(t, f.Path), f.read(t)
	assert.NoError(t, first.CheckSignature(trusted))
	assert.NoError(t, parsed(t, strings.ReplaceAll(text, "\n", "\r\n")).CheckSignature(trusted))
	assert.WithinDuration(t, time.Now().Add(time.Hour), first.Expires, time.Minute)
	assert.ErrorContains(t, first.CheckSignature([]image.PublicKey{other.Public()}), "which is not trusted")
	for old, forged := range map[string]string{"percent: 10": "percent: 99", "r1.img": "r2.img",
		"serial: 1": "serial: 2"} {
		err := parsed(t, strings.Replace(text, old, forged, 1)).CheckSignature(trusted)
		assert.ErrorContains(t, err, "the catalog was changed after it was signed", old)
	}

	require.NoError(t, f.Sign())
	assert.Greater(t, f.read(t).Serial, first.Serial)
	assert.Equal(t, 1, strings.Count(contentOf(t, f.Path), "signature"))
}

func TestDamagedLinesOfCtlAreRefusedAndLaterFieldsAreNot(t *testing.T) {
	for lines, want := range map[string]string{
		"format: 2": "takes a later release", "channels: 7": "damaged", "future: true": "",
		"channels: {Beta: []}": "not a channel's name", "channels: {beta: [{version: v1.36.3, percent: 101}]}": "from 0 to 100",
	} {
		if _, err := Parse("catalog.yaml", []byte("images: []\n"+linePrefix+lines+"\n")); want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

func FuzzLinesOfCtlAreRefusedOrKept(f *testing.F) {
	f.Add("format: 1\nchannels:\n  beta:\n    - {version: v1.36.3, percent: 10}\nserial: 7")
	f.Add("channels: {stable: [], \"no\": [{version: 1.36.3-r0, percent: 100}]}\nexpires: 2027-01-01T00:00:00Z\nsignature: AAAA")
	f.Fuzz(func(t *testing.T, lines string) {
		images := "images:\n" + entry("v1.36.3", "")
		c, err := Parse("c", []byte(images+linePrefix+strings.ReplaceAll(lines, "\n", "\n"+linePrefix)+"\n"))
		if err != nil {
			return
		}
		again := parsed(t, string(c.appendTo([]byte(images), nil)))
		require.Equal(t, c.Serial, again.Serial)
		require.True(t, maps.EqualFunc(c.Channels, again.Channels, slices.Equal))
		for name := range c.Channels {
			if v, err := c.Resolve(name, "a cluster"); err == nil {
				require.True(t, c.Offers(v))
			}
		}
	})
}

func TestACatalogIsSentAgainOnlyWhenItHasChanged(t *testing.T) {
	for _, etag := range []bool{true, false} {
		f, sent := published(t), 0
		require.NoError(t, os.Chtimes(f.Path, time.Time{}, time.Now().Add(-time.Hour)))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := httptest.NewRecorder()
			if etag {
				answer.Header().Set("ETag", fmt.Sprintf(`"%d"`, len(contentOf(t, f.Path))))
			}
			if http.ServeFile(answer, r, f.Path); answer.Code == http.StatusOK {
				sent++
			}
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w)
		}))
		defer server.Close()
		remote := Remote{URL: server.URL + "/catalog.yaml"}
		for i, want := range []string{"v1.36.3-r0", "v1.36.3-r0", "v1.36.3-r1"} {
			if i == 2 {
				require.NoError(t, f.Promote(Stable, Offer{r1, 100}))
			}
			c, err := remote.Fetch(t.Context(), outbound.Login{})
			require.NoError(t, err)
			assert.Equal(t, want, c.Stable)
		}
		assert.Equal(t, 2, sent)
	}
}
