package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// holds requires that the limit itself passes, and that one more is refused with an error that says this.
func holds(t *testing.T, name string, limit int, says string, try func(n int) error) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		if err := try(limit); err != nil {
			t.Errorf("%d is refused: %.300v", limit, err)
		}
		if err := try(limit + 1); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%d gives %.300v, want an error with %q", limit+1, err, says)
		}
	})
}

// inStoredFiles moves the test into a copy of the golden files, which are valid inputs of every kind.
func inStoredFiles(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../golden/testdata/1.0.0")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
}

func read(path string) string { return string(testkit.Must(os.ReadFile(path))) }

func save(path, text string) string {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		panic(err)
	}
	return path
}

func padded(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }

func letters(n int) string { return strings.Repeat("a", n) }

// numbered joins n items with commas. Each has its number in place of the format's verb.
func numbered(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func second[T any](_ T, err error) error { return err }

func TestTheTableNamesTestsThatExist(t *testing.T) {
	named := regexp.MustCompile("`([a-z/]+)\\.(Test\\w+)`").FindAllStringSubmatch(read("../../docs/limits.md"), -1)
	if len(named) == 0 {
		t.Fatal("the table names no test")
	}
	for _, test := range named {
		found := false
		for _, file := range testkit.Must(filepath.Glob(filepath.Join("../..", test[1], "*_test.go"))) {
			found = found || strings.Contains(read(file), "\nfunc "+test[2]+"(")
		}
		if !found {
			t.Errorf("there is no %s", test[0])
		}
	}
}
