package spool

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func signed() (batch, declaration *entry.Entry) {
	l, p := testkit.NewLog(1), testkit.NewProvider("provider.example", "chat.example")
	declaration = l.Add(p.Declaration(l), p.Key)
	instance := p.Enrol(l, declaration)
	return testkit.Sign(instance.Batch(l, 11, 10), instance.Key), declaration
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFolderKeepsABatchOnce(t *testing.T) {
	batch, declaration := signed()
	f := Folder(filepath.Join(t.TempDir(), "not", "made"))
	check(t, f.Put(batch.Leaf))
	check(t, f.Put(batch.Leaf))
	if f.Put(declaration.Leaf) == nil || f.Put(nil) == nil {
		t.Error("it took what is no batch")
	}
	for _, name := range []string{".cut-short.batch", "notes.txt"} {
		check(t, os.WriteFile(filepath.Join(string(f), name), nil, 0o600))
	}
	paths, others, err := f.List()
	if err != nil || len(paths) != 1 || others != 1 {
		t.Fatalf("got %q, %d others, %v", paths, others, err)
	}
	if got := testkit.Must(os.ReadFile(paths[0])); string(got) != "rollcall-spool/1\n"+string(batch.Leaf) {
		t.Errorf("the file holds %q", got)
	}
	if got := testkit.Must(Read(paths[0], testkit.Origin)); got.ID != batch.ID {
		t.Errorf("got %+v", got)
	}
	check(t, f.Remove(batch.Leaf))
	check(t, f.Remove(batch.Leaf))
	if paths, _, _ := f.List(); len(paths) > 0 {
		t.Errorf("%q stayed", paths)
	}
}

func TestReadNamesTheFileAndTheCause(t *testing.T) {
	batch, declaration := signed()
	path, sound := filepath.Join(t.TempDir(), "x.batch"), header+string(batch.Leaf)
	refuses := func(origin, says string) {
		t.Helper()
		if _, err := Read(path, origin); err == nil || !strings.Contains(err.Error(), says) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	for content, says := range map[string]string{
		"":                                      "does not start as",
		strings.ReplaceAll(sound, "\n", "\r\n"): "as binary",
		sound[:len(sound)-1]:                    "damaged",
		sound + "\n":                            "damaged",
		header + string(declaration.Leaf):       "not a batch",
		header + strings.Repeat("x", entry.MaxSize+1): "limit",
	} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		refuses(testkit.Origin, says)
	}
	for i := range sound {
		flipped := []byte(sound)
		flipped[i] ^= 1
		check(t, os.WriteFile(path, flipped, 0o600))
		refuses(testkit.Origin, "")
	}
	check(t, os.WriteFile(path, []byte(sound), 0o600))
	refuses("other.example/log", "not for the log other.example/log")
	check(t, os.Remove(path))
	check(t, os.Mkdir(path, 0o700))
	refuses(testkit.Origin, "not a plain file")
}

func FuzzFile(f *testing.F) {
	batch, declaration := signed()
	f.Add([]byte(header + string(batch.Leaf)))
	f.Add([]byte(header + string(declaration.Leaf)))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := parse("x.batch", data, testkit.Origin)
		if err != nil {
			return
		}
		if _, isBatch := e.Body.(*entry.Batch); !isBatch || header+string(e.Leaf) != string(data) {
			t.Errorf("it gave %+v", e.Body)
		}
	})
}
