package manifest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// The digests are those of a manifest that model-signing 1.1.0 made.
const (
	first  = "bc9a717db6064a32cbe9eae6fc40651dd6d36ef1757183f590eff2b1765d7ebc"
	second = "32dcb1f8e1ae52d5963e56a6ba06ab58b424c15ed2a6b70d2feca1d089370028"
	whole  = "92745110b1ab4368471cbe31664e10174e954b113a3df333db860317b2c6dec4"
	sample = `{"_type": "https://in-toto.io/Statement/v1", "subject": [{"name": "m", "digest": {"sha256": "` + whole + `"}}],
"predicateType": "https://model_signing/signature/v1.0", "predicate": {"later": 1,
"serialization": {"method": "files", "hash_type": "sha256", "allow_symlinks": false},
"resources": [{"name": "a", "algorithm": "sha256", "digest": "` + first + `"}, {"name": "b", "algorithm": "sha256", "digest": "` + second + `"}]}}`
)

func bundled(statement string) string {
	return `{"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "dsseEnvelope": {"payload": "` +
		base64.StdEncoding.EncodeToString([]byte(statement)) + `", "payloadType": "application/vnd.in-toto+json", "signatures": []}}`
}

// folder holds files whose contents are their names.
func folder(t *testing.T, names ...string) string {
	root, files := t.TempDir(), fstest.MapFS{}
	for _, name := range names {
		files[name] = &fstest.MapFile{Data: []byte(name)}
	}
	must(t, os.CopyFS(root, files))
	return root
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("want %q, got %v", want, err)
	}
}

func TestParse(t *testing.T) {
	listing := sha256.Sum256([]byte(first + "  a\n" + second + "  b\n"))
	for text, signed := range map[string]bool{sample: false, bundled(sample): true, "\ufeff" + bundled(sample) + "\r\n": true,
		strings.Replace(sample, first, strings.ToUpper(first), 1): false} {
		if m := testkit.Must(Parse([]byte(text))); m.Digest().String() != whole || m.ListingDigest() != listing || m.Signed != signed {
			t.Errorf("%s gives %+v", text, m)
		}
	}
	if m := testkit.Must(Parse([]byte(strings.Replace(sample, `"b"`, `"c"`, 1)))); m.ListingDigest() == listing {
		t.Error("the listing's digest does not cover names")
	}
	for _, pair := range [][2]string{{`"a/b"`, `"a.b"`}, {`"a.b"`, `"a/b"`}} {
		_, err := Parse([]byte(strings.NewReplacer(`"a"`, pair[0], `"b"`, pair[1]).Replace(sample)))
		must(t, err)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, c := range [][3]string{
		{first, second, "subject's digest"},
		{first, first[2:], `"a" has no SHA-256 digest`},
		{`"algorithm": "sha256"`, `"algorithm": "blake3"`, "no SHA-256 digest"},
		{`"files"`, `"shards"`, "only whole files"},
		{`"hash_type": "sha256"`, `"hash_type": "blake2b"`, "only whole files"},
		{"signature/v1.0", "Digests/v0.1", "its predicate is of type"},
		{"Statement/v1", "Statement/v2", "neither"},
		{`"subject": [`, `"subject": [{}, `, "2 subjects"},
		{`"resources"`, `"Resources"`, "no files"},
		{`"later": 1`, `"resources": []`, "duplicate"},
		{`"a"`, `"c"`, "not in order"},
		{`"a"`, `"b"`, "twice"},
		{`"a"`, `"../a"`, "inside the model's folder"},
		{`"a"`, `"/a"`, "inside the model's folder"},
		{`"a"`, `"."`, "inside the model's folder"},
		{`"a"`, `"a\nb"`, "control characters"},
		{"{", strings.Repeat(" ", MaxSize) + "{", "over the limit"},
	} {
		text := strings.Replace(sample, c[0], c[1], 1)
		for _, form := range []string{text, bundled(text)} {
			_, err := Parse([]byte(form))
			says(t, err, c[2])
		}
	}
	_, err := Parse([]byte(strings.Replace(bundled(sample), "in-toto+json", "other", 1)))
	says(t, err, "its payload is of type")
	for _, text := range []string{"", sample[:99], "// A comment\n" + sample} {
		_, err = Parse([]byte(text))
		says(t, err, "not plain JSON")
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(bundled(sample)))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Parse(data)
		if err != nil {
			return
		}
		for _, file := range m.Files {
			if !filepath.IsLocal(file.Name) {
				t.Errorf("%q leaves the model's folder", file.Name)
			}
		}
		if again := testkit.Must(Parse(testkit.Must(m.Marshal()))); again.ListingDigest() != m.ListingDigest() {
			t.Error("written again, it lists other files")
		}
	})
}

func TestMake(t *testing.T) {
	root := folder(t, "a.b", "a/b", "B", "é", "notes/x", "notes2", "model.sig", ".git/HEAD", "a/.gitignore")
	m := testkit.Must(Make(t.Context(), root, Options{Ignore: []string{"notes"}}))
	if want := []string{"B", "a/.gitignore", "a/b", "a.b", "notes2", "é"}; !slices.Equal(m.names(), want) {
		t.Errorf("it lists %q", m.names())
	}
	if again := testkit.Must(Parse(testkit.Must(m.Marshal()))); !reflect.DeepEqual(m, again) {
		t.Errorf("%+v is read back as %+v", m, again)
	}
	copies := map[string]*bytes.Buffer{}
	must(t, m.Check(t.Context(), root, func(name string, _ int64) (io.Writer, error) {
		copies[name] = new(bytes.Buffer)
		return copies[name], nil
	}))
	for _, f := range m.Files {
		if f.Digest != sha256.Sum256([]byte(f.Name)) || copies[f.Name].String() != f.Name {
			t.Errorf("%s has the digest %v and the copy %q", f.Name, f.Digest, copies[f.Name])
		}
	}
	_, err := Make(t.Context(), folder(t, ".git/HEAD"), Options{})
	says(t, err, "no files")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := m.Check(ended, root, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled: %v", err)
	}
}

func TestCheckNamesWhatDiffers(t *testing.T) {
	m := testkit.Must(Make(t.Context(), folder(t, "same", "sub/changed", "missing"), Options{}))
	root := folder(t, "same", "sub/changed", "1", "2", "3", "4", "5", "6", "sub/7")
	must(t, os.WriteFile(filepath.Join(root, "sub/changed"), []byte("sub/changeD"), 0o600))
	// What a manifest lists is checked even if it also ignores it.
	m.Ignore = []string{"sub/changed", ".", ""}
	err := m.Check(t.Context(), root, nil)
	want := &Mismatch{root, []string{"sub/changed"}, []string{"missing"}, []string{"1", "2", "3", "4", "5", "6", "sub/7"}}
	if !reflect.DeepEqual(err, want) || !errors.Is(err, ErrMismatch) {
		t.Errorf("got %#v", err)
	}
	says(t, err, `"sub/changed" has changed, "missing" is missing, "1" is not`)
	says(t, err, `"5" is not in the manifest (and 2 more)`)
}

func TestSingleFile(t *testing.T) {
	root := folder(t, "a", "b")
	a, b := filepath.Join(root, "a"), filepath.Join(root, "b")
	m := testkit.Must(Parse(testkit.Must(testkit.Must(Make(t.Context(), a, Options{})).Marshal())))
	must(t, m.Check(t.Context(), a, nil))
	says(t, m.Check(t.Context(), b, nil), fmt.Sprintf("%q has changed", b))
	says(t, m.Check(t.Context(), root, nil), "is a folder")
	says(t, testkit.Must(Make(t.Context(), root, Options{})).Check(t.Context(), a, nil), "is a single file")
}

func TestLinks(t *testing.T) {
	blobs, root := folder(t, "a"), t.TempDir()
	must(t, os.Symlink(filepath.Join(blobs, "a"), filepath.Join(root, "a")))
	plain := testkit.Must(Make(t.Context(), blobs, Options{}))
	says(t, plain.Check(t.Context(), root, nil), "--allow-symlinks")
	m := testkit.Must(Make(t.Context(), root, Options{AllowSymlinks: true}))
	if m.ListingDigest() != plain.ListingDigest() {
		t.Error("a link does not stand for its file")
	}
	link := filepath.Join(root, "link")
	must(t, os.Symlink(blobs, link))
	must(t, plain.Check(t.Context(), link, nil))
	says(t, m.Check(t.Context(), root, nil), "neither a regular file")
	says(t, m.Check(t.Context(), os.DevNull, nil), "neither a regular file")
}
