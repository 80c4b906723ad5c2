// Package baseline holds a program against a file of what has been promised, one promise to a line.
package baseline

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var renew = flag.Bool("renew", false, "rewrite the baseline from the present code")

// Check fails the test if the file has a line that is no longer offered. With -renew it rewrites the file instead.
func Check(t *testing.T, file string, offered []string) {
	t.Helper()
	if *renew {
		lines := slices.Compact(slices.Sorted(slices.Values(offered)))
		if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if broken := Broken(strings.Split(strings.TrimSuffix(string(text), "\n"), "\n"), offered); len(broken) > 0 {
		t.Errorf("%s promises what is now gone or changed:\n\n%s\n\nRestore it. Only if no release has had it, run \"make baseline\".",
			file, strings.Join(broken, "\n"))
	}
}

// Broken returns the promises that are not offered.
func Broken(promised, offered []string) []string {
	return slices.DeleteFunc(slices.Clone(promised), func(line string) bool { return slices.Contains(offered, line) })
}
