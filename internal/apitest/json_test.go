package apitest

import (
	"cmp"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit/baseline"
)

// printedJSON reads the source of the commands, since running them would miss each field that is only sometimes there.
// A line starts with the first word of its file's name: "policy" stands for policy_init.go and policy_adopt.go.
func printedJSON(t *testing.T, compiled types.Importer) (lines []string) {
	t.Helper()
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range goList(t, "-f", "{{range .GoFiles}}{{$.Dir}}/{{.}}\n{{end}}", "./internal/cli") {
		file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	if _, err := (&types.Config{Importer: compiled}).Check("cli", positions, files, info); err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		name, _, _ := strings.Cut(strings.TrimSuffix(filepath.Base(positions.File(file.Pos()).Name()), ".go"), "_")
		lines = append(lines, objectsIn(file, info, name+" ")...)
	}
	return lines
}

// objectsIn lists what is given to a method "object", and each constant key that a map of the type "fields" gets.
func objectsIn(file *ast.File, info *types.Info, prefix string) (lines []string) {
	field := func(object, key, value ast.Expr) {
		if name := info.Types[key].Value; name != nil && info.TypeOf(object).String() == "cli.fields" {
			lines = append(lines, shape(prefix+"."+constant.StringVal(name), info.TypeOf(value), nil)...)
		}
	}
	for node := range ast.Preorder(file) {
		switch n := node.(type) {
		case *ast.CallExpr:
			if method, ok := n.Fun.(*ast.SelectorExpr); ok && method.Sel.Name == "object" {
				lines = append(lines, members(prefix, info.TypeOf(n.Args[0]), nil)...)
			}
		case *ast.CompositeLit:
			for _, element := range n.Elts {
				if pair, ok := element.(*ast.KeyValueExpr); ok {
					field(n, pair.Key, pair.Value)
				}
			}
		case *ast.AssignStmt:
			for i, target := range n.Lhs {
				if index, ok := target.(*ast.IndexExpr); ok && len(n.Lhs) == len(n.Rhs) {
					field(index.X, index.Index, n.Rhs[i])
				} else if ok {
					field(index.X, index.Index, index)
				}
			}
		}
	}
	return lines
}

// servedJSON lists the bodies that have no format of their own in the public packages.
func servedJSON(t *testing.T, compiled types.Importer) (lines []string) {
	t.Helper()
	for body, name := range map[string]string{
		"status.json": "internal/watch.Snapshot", "webhook": "internal/alert.Alert", "report.json": "internal/report.Document",
		"task-start": "internal/taskapi.Start", "task-started": "internal/taskapi.Started",
	} {
		path, name, _ := strings.Cut(name, ".")
		pkg, err := compiled.Import(module + path)
		if err != nil || pkg.Scope().Lookup(name) == nil {
			t.Fatalf("name the type of %s here, which was %s.%s: %v", body, path, name, err)
		}
		lines = append(lines, members(body+" ", pkg.Scope().Lookup(name).Type(), nil)...)
	}
	return lines
}

// shape lists a value and all within it. The types around it end a recursion.
func shape(path string, t types.Type, around []types.Type) []string {
	is := func(kind string, within ...string) []string { return append(within, path+" "+kind) }
	switch methods := types.NewMethodSet(types.NewPointer(t)); {
	case methods.Lookup(nil, "MarshalText") != nil:
		return is("string")
	case methods.Lookup(nil, "MarshalJSON") != nil, methods.Lookup(nil, "MarshalJSONTo") != nil:
		return is("any")
	}
	var element types.Type
	switch u := t.Underlying().(type) {
	case *types.Pointer:
		return shape(path, u.Elem(), around)
	case *types.Struct:
		return is("object", members(path, t, around)...)
	case *types.Map:
		return is("object", shape(path+".*", u.Elem(), around)...)
	case *types.Slice:
		element = u.Elem()
	case *types.Array:
		element = u.Elem()
	case *types.Basic:
		return is(cmp.Or(map[types.BasicInfo]string{types.IsBoolean: "boolean", types.IsString: "string"}[u.Info()&^types.IsUntyped], "number"))
	default:
		return is("any")
	}
	if types.Identical(element, types.Typ[types.Byte]) {
		return is("string")
	}
	return shape(path+"[]", element, around)
}

func members(path string, t types.Type, around []types.Type) (lines []string) {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	s, ok := t.Underlying().(*types.Struct)
	if !ok || slices.Contains(around, t) {
		return nil
	}
	around = append(slices.Clip(around), t)
	for i := range s.NumFields() {
		field := s.Field(i)
		switch name, options, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ","); {
		case name == "-":
		case name == "" && (field.Embedded() || options == "inline"):
			lines = append(lines, members(path, field.Type(), around)...)
		case field.Exported():
			lines = append(lines, shape(path+"."+cmp.Or(name, field.Name()), field.Type(), around)...)
		}
	}
	return lines
}

func TestWhichChangesBreakJSON(t *testing.T) {
	const source = `package cli
type fields map[string]any
type output struct{}
func (output) object(any) {}
type Base struct{ Size int ` + "`json:\"size\"`" + ` }
type id [2]byte
func (id) MarshalText() ([]byte, error)
type result struct{ *Base; IDs []id; Next *result; hidden int }
func run(out output) {
	f := fields{"ok": true}
	f["file"] = "a"
	_ = map[string]any{"other": 1}
	out.object(result{})
}`
	list := func(source string) []string {
		positions, info := token.NewFileSet(), &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		file, err := parser.ParseFile(positions, "", source, 0)
		if err == nil {
			_, err = new(types.Config).Check("cli", positions, []*ast.File{file}, info)
		}
		if err != nil {
			t.Fatal(err)
		}
		return objectsIn(file, info, "")
	}
	for _, c := range []struct {
		from, to string
		breaks   bool
	}{
		{`"size"`, `"count"`, true}, {`"size"`, `"-"`, true}, {"Size int", "Size string", true}, {"*Base;", "Base Base;", true},
		{"[]id", "id", true}, {`"ok"`, `"good"`, true}, {`f["file"] = "a"`, `f["file"] = 1`, true}, {"out.object(result{})", "", true},
		{"Size int", "Count uint64", false}, {"[]id", "[]string", false}, {"hidden int", "More int", false}, {`"other"`, `"x"`, false},
	} {
		if broken := baseline.Broken(list(source), list(strings.Replace(source, c.from, c.to, 1))); (len(broken) > 0) != c.breaks {
			t.Errorf("%s for %s: broken %q, want a break: %v", c.to, c.from, broken, c.breaks)
		}
	}
}
