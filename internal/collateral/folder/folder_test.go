package folder

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
)

var expiry = time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReadGivesOnlyCollateral(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	check(t, Write(dir, map[string][]byte{"b.der": []byte("old"), "a.PEM": []byte("a")}, expiry.Add(-time.Hour)))
	renewed := map[string][]byte{"b.der": []byte("b"), "notes.txt": []byte("no"), ".c.der": []byte("no"), "empty.crl": {}}
	check(t, Write(dir, renewed, expiry))
	check(t, os.Symlink("notes.txt", filepath.Join(dir, "link.pem")))
	check(t, os.Mkdir(filepath.Join(dir, "folder.json"), 0o755))
	if files, until, err := Read(dir); err != nil || fmt.Sprintf("%s", files) != "[a b]" || !until.Equal(expiry) {
		t.Errorf("got %q, %v, %v", files, until, err)
	}
	if others, err := Others(dir, renewed); err != nil || !slices.Equal(others, []string{"a.PEM"}) {
		t.Errorf("got %q, %v", others, err)
	}
	check(t, os.Remove(filepath.Join(dir, expiryFile)))
	if files, until, err := Read(dir); err != nil || len(files) != 2 || !until.IsZero() {
		t.Errorf("without an expiry, got %q, %v, %v", files, until, err)
	}
}

func TestReadRefuses(t *testing.T) {
	for phrase, file := range map[string][2]string{
		"private key":          {"tls.pem", "-----BEGIN EC PRIVATE KEY-----"},
		"over the limit":       {"huge.der", strings.Repeat("x", unwrap.MaxFileSize+1)},
		"does not hold a time": {expiryFile, "soon"},
	} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o644))
		if _, _, err := Read(dir); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}

func TestWriteLeavesAFullFolderReadable(t *testing.T) {
	dir := t.TempDir()
	for i := range maxFiles {
		check(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".der")), []byte("x"), 0o644))
	}
	check(t, Write(dir, map[string][]byte{"0.der": []byte("y")}, expiry))
	if err := Write(dir, map[string][]byte{"more.der": []byte("x")}, expiry.Add(time.Hour)); err == nil {
		t.Error("a file too many was written")
	}
	if files, until, err := Read(dir); err != nil || len(files) != maxFiles || !until.Equal(expiry) {
		t.Errorf("got %d files, %v, %v", len(files), until, err)
	}
	check(t, os.WriteFile(filepath.Join(dir, "more.der"), []byte("x"), 0o644))
	if _, _, err := Read(dir); err == nil {
		t.Error("a file too many was read")
	}
}
