package apitest

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit/baseline"
)

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list", "-buildvcs=false"}, args...)...)
	cmd.Dir, cmd.Stderr = "../..", os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

func TestBaseline(t *testing.T) {
	var public []string
	for _, line := range goList(t, "-f", `{{if ne .Name "main"}}{{.ImportPath}} {{.Dir}}{{end}}`, "./...") {
		path, dir, _ := strings.Cut(line, " ")
		// Reading the folder makes a change in it invalidate this test's cached result.
		if _, err := os.ReadDir(dir); err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(path+"/", "/internal/") {
			public = append(public, path)
		}
	}
	exports := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./internal/cli"}, public...)...) {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var packages []*types.Package
	for _, path := range public {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	baseline.Check(t, "../../api/go.txt", list(packages...))
	baseline.Check(t, "../../api/json.txt", append(printedJSON(t, compiled), servedJSON(t, compiled)...))
}

func listSource(t *testing.T, source string) []string {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", "package p; "+source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check(module+"p", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return list(pkg)
}

func TestWhichChangesBreak(t *testing.T) {
	for _, c := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F() {}", "func G() {}", true},
		{"func F() {}", "func F() {}; func G() {}", false},
		{"func F(a int) {}", "func F(b int) {}", false},
		{"func F(int) {}", "func F(int64) {}", true},
		{"func F(...int) {}", "func F([]int) {}", true},
		{"func F() {}", "func F() error { return nil }", true},
		{"func F[A any](A) {}", "func F[B any](B) {}", false},
		{"func F[A any](A) {}", "func F[A comparable](A) {}", true},
		{"const C = 1", "const C = 2", true},
		{"var V chan int", "var V <-chan int", true},
		{"type T [32]byte", "type T [48]byte", true},
		{"type T = int", "type T int", true},
		{"type T struct{ A int }", "type T struct{ B, A, c int }", false},
		{"type T struct{ A int }", "type T struct{ A uint }", true},
		{"type T struct{ A int }", "type T struct{ A int; b []int }", true},
		{"type T struct{ A int `json:\"a\"` }", "type T struct{ A int `json:\"b\"` }", true},
		{"type T struct{ u }; type u struct{ A int }", "type T struct{ u }; type u struct{}", true},
		{"type T struct{ U }; type U struct{ A int }", "type T struct{ U U }; type U struct{ A int }", true},
		{"type T int; func (T) M() {}", "type T int; func (*T) M() {}", true},
		{"type T int; func (*T) M() {}", "type T int; func (T) M() {}; func (T) N() {}", false},
		{"type I interface{ M() }", "type I interface{ M(); N() }", true},
		{"type I interface{ M() }", "type I interface{ M(); m() }", true},
		{"type I interface{ M(); m() }", "type I interface{ M(); N(); m() }", false},
		{"type I interface{ M(); m() }", "type I interface{ m() }", true},
		{"var V *t; type t struct{ A int }", "var V *t; type t struct{}", true},
		{"type t struct{ A int }", "", false},
	} {
		if broken := baseline.Broken(listSource(t, c.before), listSource(t, c.after)); (len(broken) > 0) != c.breaks {
			t.Errorf("from %q to %q: broken %q, want a break: %v", c.before, c.after, broken, c.breaks)
		}
	}
}
