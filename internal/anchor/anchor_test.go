package anchor

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/rekortest"
	"github.com/rollcall-log/rollcall/policy"
)

type world struct {
	*testing.T
	log    *testkit.Log
	policy *policy.Policy
	server *rekortest.Rekor
	rekor  *Rekor
	dir    string
	// shown replaces the log's checkpoint, and unread its answer.
	shown  []byte
	unread error
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, log: testkit.NewLog(3), server: rekortest.Start(t), dir: t.TempDir()}
	w.policy = w.log.Trust()
	w.rekor = testkit.Must(NewRekor(w.server.URL, testkit.Must(ParseKeys(w.server.PublicKey)), testkit.NewKey("anchor.example").Private))
	return w
}

func (w *world) grow(to int) {
	for len(w.log.Leaves) < to {
		w.log.Append(fmt.Append(nil, len(w.log.Leaves)))
	}
}

func (w *world) record(size int) *Anchor {
	w.grow(size)
	return testkit.Must(w.rekor.Record(w.Context(), w.log.Checkpoint()))
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %q", err, phrase)
	}
}

func TestEveryPartOfARecordIsChecked(t *testing.T) {
	w := newWorld(t)
	earlier := w.record(1)
	w.record(2)
	other, genuine := w.record(3), w.record(4)
	checkpoint, later := w.log.Checkpoint(), w.record(5)
	// This is the same entry, proven under a later checkpoint of Rekor's.
	again := testkit.Must(w.rekor.Record(t.Context(), checkpoint))
	for _, a := range []*Anchor{genuine, again} {
		if c, err := testkit.Must(Parse(testkit.Must(a.Marshal()))).Verify(w.policy, w.rekor.keys); err != nil || c.Size != 4 || a.Rekor.Index != 3 {
			t.Fatalf("got %+v, %v", c, err)
		}
	}
	stranger := newWorld(t).record(4)
	for name, c := range map[string]struct {
		damage func(*Record)
		want   string
	}{
		"a later checkpoint":       {func(r *Record) { r.Checkpoint = later.Rekor.Checkpoint }, "does not lead to the root"},
		"an earlier checkpoint":    {func(r *Record) { r.Checkpoint = earlier.Rekor.Checkpoint }, "does not lead to the root"},
		"the path in a later tree": {func(r *Record) { r.Path = again.Rekor.Path }, "does not lead to the root"},
		"a changed path":           {func(r *Record) { r.Path[1][0] ^= 1 }, "does not lead to the root"},
		"no path":                  {func(r *Record) { r.Path = nil }, "does not lead to the root"},
		"another place":            {func(r *Record) { r.TreeIndex-- }, "does not lead to the root"},
		"a changed entry":          {func(r *Record) { r.Entry = append(slices.Clone(r.Entry), ' ') }, "does not lead to the root"},
		"a changed size":           {func(r *Record) { r.Checkpoint = strings.Replace(r.Checkpoint, "\n4\n", "\n5\n", 1) }, "did not sign Rekor's checkpoint"},
		"another key's checkpoint": {func(r *Record) { r.Checkpoint = stranger.Rekor.Checkpoint }, "did not sign Rekor's checkpoint"},
		"another time":             {func(r *Record) { r.Time-- }, "this index and time"},
		"another index":            {func(r *Record) { r.Index++ }, "this index and time"},
		"another's signature":      {func(r *Record) { r.Signature = other.Rekor.Signature }, "this index and time"},
		"another's whole record":   {func(r *Record) { *r = other.Rekor }, "other than this checkpoint"},
		"another Rekor's record":   {func(r *Record) { *r = stranger.Rekor }, "not among the Rekor keys"},
		"a negative place":         {func(r *Record) { r.TreeIndex = -1 }, `"tree_index"`},
	} {
		t.Run(name, func(t *testing.T) {
			a := *genuine
			a.Rekor.Path = slices.Clone(a.Rekor.Path)
			c.damage(&a.Rekor)
			_, err := a.Verify(w.policy, w.rekor.keys)
			if wantError(t, err, c.want); !errors.Is(err, ErrNotRecorded) {
				t.Errorf("%v does not blame the record", err)
			}
		})
	}
}

func TestRekorsWordDoesNotReplaceTheWitnesses(t *testing.T) {
	w := newWorld(t)
	a := testkit.Must(w.rekor.Record(t.Context(), w.log.Key.SignCheckpoint(w.log.Head())))
	if _, err := a.Verify(w.policy, w.rekor.keys); !errors.Is(err, policy.ErrQuorum) {
		t.Errorf("got %v", err)
	}
}

func TestParse(t *testing.T) {
	w := newWorld(t)
	text := string(testkit.Must(w.record(1).Marshal()))
	largest := text + strings.Repeat(" ", MaxSize-len(text))
	testkit.Must(Parse([]byte(largest)))
	resaved := testkit.Must(Parse([]byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))))
	if _, err := resaved.Verify(w.policy, w.rekor.keys); err != nil {
		t.Error(err)
	}
	if _, err := Parse([]byte(strings.Replace(text, "anchor/1", "anchor/2", 1))); !errors.Is(err, entry.ErrUnsupported) {
		t.Errorf("a newer format: %v", err)
	}
	for _, c := range [][2]string{
		{"", "is a JSON object"},
		{text[:len(text)/2], "is a JSON object"},
		{text + text, "is a JSON object"},
		{"{}", "not an anchor"},
		{`{"format": "rollcall-anchor/1"}`, `needs a "checkpoint"`},
		{strings.Replace(text, `"index"`, `"place"`, 1), "/rekor/place"},
		{strings.Replace(text, fmt.Sprint(rekortest.Time), "0", 1), "Unix seconds"},
		{largest + " ", "limit"},
	} {
		_, err := Parse([]byte(c[0]))
		wantError(t, err, c[1])
	}
}

func TestParseKeys(t *testing.T) {
	one, two := string(rekortest.Start(t).PublicKey), string(rekortest.Start(t).PublicKey)
	if keys, err := ParseKeys([]byte("The old key:\n" + one + "  " + strings.ReplaceAll(two, "\n", "\n  "))); err != nil || len(keys) != 2 {
		t.Errorf("got %d keys, %v", len(keys), err)
	}
	for text, want := range map[string]string{
		"":              "no Rekor key",
		one + two[:100]: "cut short",
		strings.ReplaceAll(one, "PUBLIC", "PRIVATE"): "private key",
		one + strings.Replace(two, "MF", "AA", 1):    "key 2 cannot be used",
	} {
		_, err := ParseKeys([]byte(text))
		wantError(t, err, want)
	}
}

// saved returns an anchor that a real rekor-server made, for a log of the test kit's.
func saved() (*Anchor, Keys) {
	return testkit.Must(Load("testdata/" + FileName(1))), testkit.Must(LoadKeys("testdata/rekor.pem"))
}

func TestASavedAnchorStillVerifies(t *testing.T) {
	a, keys := saved()
	if _, err := a.Verify(testkit.NewLog(3).Trust(), keys); err != nil {
		t.Fatal(err)
	}
}

func TestLimitsWithinAnAnchor(t *testing.T) {
	for over := range 2 {
		for says, fill := range map[string]func(*Record){
			"limit of 63 hashes":   func(r *Record) { r.Path = make([]entry.Hash, 63+over) },
			"limit of 16384 bytes": func(r *Record) { r.Checkpoint = strings.Repeat("a", 16<<10+over) },
		} {
			a, _ := saved()
			fill(&a.Rekor)
			if _, err := Parse(testkit.Must(a.Marshal())); over == 1 {
				wantError(t, err, says)
			} else if err != nil {
				t.Error(err)
			}
		}
	}
}

// wantSameClaim compares all that an anchor shows. The rest has several forms that verify.
func wantSameClaim(t *testing.T, got, want *Anchor) {
	t.Helper()
	g, w := got.Rekor, want.Rekor
	if got.Checkpoint != want.Checkpoint || g.Index != w.Index || g.Time != w.Time || g.TreeIndex != w.TreeIndex || !slices.Equal(g.Entry, w.Entry) {
		t.Fatalf("a forgery verifies: %+v", got)
	}
}

func FuzzAnchor(f *testing.F) {
	genuine, keys := saved()
	text := string(testkit.Must(genuine.Marshal()))
	f.Add([]byte(text))
	f.Add([]byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")))
	f.Add([]byte(`{"format":"rollcall-anchor/1","checkpoint":"a","rekor":{"time":1,"entry":"AA==","signature":"AA==","checkpoint":"a"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		a, err := Parse(data)
		if err != nil {
			return
		}
		written := testkit.Must(a.Marshal())
		if again := testkit.Must(testkit.Must(Parse(written)).Marshal()); !slices.Equal(again, written) {
			t.Fatalf("%s comes back as %s", written, again)
		}
		if a.recorded(keys) == nil {
			wantSameClaim(t, a, genuine)
		}
	})
}

// FuzzKeys shows that no key of an accepted file is dropped, and none invented.
func FuzzKeys(f *testing.F) {
	one := string(testkit.Must(os.ReadFile("testdata/rekor.pem")))
	two := string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: testkit.Must(x509.MarshalPKIXPublicKey(anchorKey.Private.Public()))}))
	f.Add(one)
	f.Add("The old key:\r\n" + one + " " + strings.ReplaceAll(two, "\n", "\n "))
	f.Add(one + two[:50])
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := ParseKeys([]byte(text))
		if err != nil {
			return
		}
		if len(keys) == 0 || len(keys) > strings.Count(text, "BEGIN PUBLIC KEY") {
			t.Fatalf("got %d keys", len(keys))
		}
		for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
			if keys[sha256.Sum256(block.Bytes)] == nil {
				t.Fatalf("the block %x was dropped", block.Bytes)
			}
		}
	})
}
