package guard

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/modelserver"
	"github.com/rollcall-log/rollcall/guard/internal/modelserver/servertest"
	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// A modelFolder holds the folder "m" and its manifest "m.json".
type modelFolder struct {
	dir      string
	manifest *manifest.Manifest
	config   Config
}

func newModelFolder(t *testing.T, tee string, moreFiles int) *modelFolder {
	f := &modelFolder{dir: t.TempDir(), config: Config{TEE: tee, named: namedFiles{contents: map[string][]byte{}}}}
	files := fstest.MapFS{"m/weights": {Data: []byte("evaluated")}, "m/tokenizer": {}}
	for i := range moreFiles {
		files[fmt.Sprint("m/", i)] = &fstest.MapFile{}
	}
	if err := os.CopyFS(f.dir, files); err != nil {
		t.Fatal(err)
	}
	f.manifest = testkit.Must(manifest.Make(t.Context(), filepath.Join(f.dir, "m"), manifest.Options{}))
	f.write(t, "m.json", string(testkit.Must(f.manifest.Marshal())))
	return f
}

func (f *modelFolder) write(t *testing.T, name, content string) {
	if err := os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (f *modelFolder) load(keys string) (*model, error) {
	doc := testkit.Must(yamlfile.Parse(filepath.Join(f.dir, "guard.yaml"), fmt.Appendf(nil, "version: 1\nmodel: {%s}\n", keys), "model"))
	m := f.config.loadModel(doc.Get("model"), "aliases")
	return m, doc.Err()
}

const measuredKeys = "files: m, manifest: m.json, server: " + servertest.Launcher

func TestModelIsDeclaredWithoutItsFiles(t *testing.T) {
	f := newModelFolder(t, "tdx", 0)
	digest, listing := f.manifest.Digest(), fmt.Sprintf(`"listing":"%v"`, f.manifest.ListingDigest())
	for _, c := range []struct {
		keys      string
		component entry.Component
		declared  string
	}{
		{"aliases: b", entry.Component{Binding: entry.Asserted}, ""},
		{"manifest: m.json", entry.Component{Binding: entry.Asserted, Digest: digest}, listing},
		{"manifest: m.json, files: absent", entry.Component{Binding: entry.Asserted, Digest: digest}, listing + `,"hashed":true`},
		{"manifest: m.json, files: absent, server: vllm", entry.Component{Binding: entry.Measured, Digest: digest}, listing + `,"hashed":true,"server":"vllm"`},
	} {
		m := testkit.Must(f.load("name: a, " + c.keys))
		c.component.Name = "a"
		if declared := string(testkit.Must(json.Marshal(m.declared))); m.component != c.component || declared != "{"+c.declared+"}" {
			t.Errorf("%s: got %v and %s", c.keys, m.component, declared)
		}
		if (newModelSet(m).transport(m) != nil) != (m.component.Binding == entry.Measured) {
			t.Errorf("%s: only a measured model has a transport", c.keys)
		}
	}
}

func TestAMeasuredModelMayHave512Files(t *testing.T) {
	if _, err := newModelFolder(t, "simulated", 510).load("name: a, files: m, manifest: m.json, server: s"); err != nil {
		t.Error(err)
	}
}

func TestBadModelBlocks(t *testing.T) {
	f := newModelFolder(t, "simulated", modelserver.MaxFiles-1)
	for keys, says := range map[string]string{
		"server: s, manifest: m.json":            `"files" is missing`,
		"server: s, files: m":                    `"manifest" is missing`,
		"files: m":                               `"rollcall manifest"`,
		"manifest: ":                             `"manifest" is missing`,
		"files: m, manifest: m.json, server: ":   `"server" is missing`,
		"files: m, manifest: m.json, server: S":  "bare name",
		"manifest: absent":                       "no such file",
		"manifest: m/weights":                    "not a usable model manifest",
		"weights: m":                             "unknown key",
		"files: m, manifest: m.json, server: s ": "lists 513 files",
	} {
		if _, err := f.load("name: a, " + keys); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%s: want %q, got %v", keys, says, err)
		}
	}
}

func TestHostChoosesNoProgram(t *testing.T) {
	f := newModelFolder(t, "simulated", 0)
	keys := "name: a, files: /models/a, manifest: m.json, server: "
	if m := testkit.Must(f.load(keys + "./own")); m.launcher != filepath.Join(f.dir, "own") || m.declared.Server != "own" || m.confined {
		t.Errorf("a simulated guard with a file: %+v", m)
	}
	for _, c := range []struct {
		tee     string
		bundled bool
	}{{"nitro", false}, {"tdx", true}, {"simulated", true}} {
		f.config.TEE, f.config.named.bundled = c.tee, c.bundled
		for _, server := range []string{"./own", "/bin/own", "../own", "own -c"} {
			if _, err := f.load(keys + server); !strings.Contains(fmt.Sprint(err), "bare name") {
				t.Errorf("%v, %s: %v", c, server, err)
			}
		}
		if !testkit.Must(f.load(keys + "own")).confined {
			t.Errorf("%v: the server is not confined", c)
		}
	}
	if _, err := f.load("name: a, " + measuredKeys); !strings.Contains(fmt.Sprint(err), "absolute path") {
		t.Errorf("relative files in a bundle: %v", err)
	}
}

func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("measured models need Linux")
	}
}

func TestSwappedModelDoesNotStart(t *testing.T) {
	needLinux(t)
	for _, keys := range []string{"files: m, manifest: m.json", measuredKeys} {
		f := newModelFolder(t, "simulated", 0)
		f.write(t, "m/weights", "a cheaper")
		err := newModelSet(testkit.Must(f.load("name: a, "+keys))).start(t.Context(), "", slog.New(slog.DiscardHandler))
		for _, says := range []string{`the model "a"`, `"weights" has changed`, "restore the declared files"} {
			if !errors.Is(err, ErrModelMismatch) || !strings.Contains(err.Error(), says) {
				t.Errorf("%s: want %q, got %v", keys, says, err)
			}
		}
	}
}

func TestModelSet(t *testing.T) {
	needLinux(t)
	tee := "simulated"
	if os.Getuid() == 0 {
		tee = "tdx"
	}
	f, helpers, logger := newModelFolder(t, tee, 0), servertest.Install(t), slog.New(slog.DiscardHandler)
	load := func(keys string) *model { return testkit.Must(f.load(keys)) }
	a, again, b := load("name: a, "+measuredKeys), load("name: a, "+measuredKeys), load("name: b, "+measuredKeys)
	set := newModelSet(a, load("name: c"), load("name: d, files: m, manifest: m.json"), again, b)
	defer set.stop()
	toA, toB := set.transport(a), set.transport(b)
	if err := set.start(t.Context(), helpers, logger); err != nil {
		t.Fatal(err)
	}
	f.write(t, "m/weights", "a cheaper")
	if got := servertest.Ask(toA, "/name") + servertest.Ask(toB, "/name") + servertest.Ask(toA, "/read?file=weights"); got != "abevaluated" {
		t.Errorf("got %q", got)
	}
	if servertest.Ask(toA, "/pid") != servertest.Ask(set.transport(again), "/pid") {
		t.Error("equal blocks have a server each")
	}
	if tee == "tdx" && servertest.Ask(toA, "/user") == servertest.Ask(toB, "/user") {
		t.Error("two servers share a user")
	}
	servertest.Ask(toB, "/print")
	servertest.Ask(toB, "/exit")
	if err := (<-set.failed()).Error(); !strings.Contains(err, `"b" ended (exit status 7)`) || strings.Contains(err, "a prompt") {
		t.Error(err)
	}

	f.write(t, "m/weights", "evaluated")
	set = newModelSet(a, load("name: e, files: m, manifest: m.json, server: absent"))
	if err := set.start(t.Context(), helpers, logger); !strings.Contains(fmt.Sprint(err), `"e" did not start`) {
		t.Errorf("an absent launcher: %v", err)
	}
	if got := servertest.Ask(set.transport(a), "/name"); !strings.Contains(got, "not running") || len(set.failed()) > 0 {
		t.Errorf("after a failed start the first server says %q, with %d failures", got, len(set.failed()))
	}
}
