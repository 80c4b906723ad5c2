package soak

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEveryTestThatTheManualNamesExists(t *testing.T) {
	page, err := os.ReadFile("../../docs/failures.md")
	if err != nil {
		t.Fatal(err)
	}
	named := regexp.MustCompile("`([a-z0-9/]+)\\.(Test\\w+)`").FindAllStringSubmatch(string(page), -1)
	if all := regexp.MustCompile(`\bTest[A-Z]`).FindAll(page, -1); len(named) == 0 || len(named) != len(all) {
		t.Errorf("the page names %d tests, and %d of them as `folder.TestName`", len(all), len(named))
	}
	for _, name := range named {
		files, _ := filepath.Glob(filepath.Join("../..", name[1], "*_test.go"))
		var source strings.Builder
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			source.Write(text)
		}
		if !strings.Contains(source.String(), "\nfunc "+name[2]+"(t *testing.T)") {
			t.Errorf("there is no %s", name[0])
		}
	}
}
