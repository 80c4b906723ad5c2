package apitest

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

const module = "github.com/rollcall-log/rollcall/"

// A lister writes one line for each thing that a caller can rely on, so that a compatible change only adds lines.
type lister struct {
	lines []string
	seen  map[*types.TypeName]bool
}

func list(packages ...*types.Package) []string {
	l := &lister{seen: map[*types.TypeName]bool{}}
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				l.object(object)
			}
		}
	}
	return l.lines
}

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func qualifier(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

func nameOf(object types.Object) string {
	if object.Pkg() == nil {
		return object.Name()
	}
	return qualifier(object.Pkg()) + "." + object.Name()
}

func (l *lister) object(object types.Object) {
	switch o := object.(type) {
	case *types.Const:
		l.add("%s const %s = %s", nameOf(o), l.text(o.Type()), o.Val().ExactString())
	case *types.Var:
		l.add("%s var %s", nameOf(o), l.text(o.Type()))
	case *types.Func:
		l.add("%s %s", nameOf(o), l.text(o.Type()))
	case *types.TypeName:
		if o.IsAlias() {
			l.add("%s = %s", nameOf(o), l.text(o.Type()))
		} else {
			l.named(o.Type().(*types.Named))
		}
	}
}

// text spells a type without aliases or the names of parameters. It lists the module's types that it meets, since a
// caller can use those even if they are internal.
func (l *lister) text(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		l.named(t.Origin())
		return nameOf(t.Obj()) + bracketed(joined(t.TypeArgs().Len(), func(i int) string { return l.text(t.TypeArgs().At(i)) }))
	case *types.Pointer:
		return "*" + l.text(t.Elem())
	case *types.Slice:
		return "[]" + l.text(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.text(t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", l.text(t.Key()), l.text(t.Elem()))
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + l.text(t.Elem())
	case *types.Tuple:
		return joined(t.Len(), func(i int) string { return l.text(t.At(i).Type()) })
	case *types.Signature:
		parameters := l.text(t.Params())
		if t.Variadic() {
			parameters += "..."
		}
		return strings.TrimSuffix(fmt.Sprintf("func%s(%s) (%s)", l.constraints(t.TypeParams()), parameters, l.text(t.Results())), " ()")
	case *types.TypeParam:
		return fmt.Sprint("T", t.Index())
	case *types.Basic:
		return types.Typ[t.Kind()].Name()
	default:
		return types.TypeString(t, qualifier)
	}
}

func (l *lister) constraints(parameters *types.TypeParamList) string {
	return bracketed(joined(parameters.Len(), func(i int) string { return l.text(parameters.At(i).Constraint()) }))
}

func joined(n int, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ", ")
}

func bracketed(text string) string {
	if text == "" {
		return ""
	}
	return "[" + text + "]"
}

func (l *lister) named(t *types.Named) {
	if pkg := t.Obj().Pkg(); l.seen[t.Obj()] || pkg == nil || !strings.HasPrefix(pkg.Path(), module) {
		return
	}
	l.seen[t.Obj()] = true
	name := nameOf(t.Obj())
	head := name + " type" + l.constraints(t.TypeParams())
	switch u := t.Underlying().(type) {
	case *types.Struct:
		l.add("%s struct", head)
		l.fields(name, u)
		if types.Comparable(t) {
			l.add("%s is comparable", name)
		}
	case *types.Interface:
		l.add("%s interface", head)
		var methods []string
		sealed := false
		for method := range u.Methods() {
			methods, sealed = append(methods, method.Name()), sealed || !method.Exported()
		}
		// A new method breaks whoever implements the interface. Generated clients gain one with each new call.
		if slices.Sort(methods); !sealed && !strings.HasPrefix(name, "proto/") {
			l.add("%s needs only {%s}", name, strings.Join(methods, ", "))
		}
	default:
		l.add("%s %s", head, l.text(u))
	}
	for kind, receiver := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				l.add("%s.%s %s method %s", name, method.Obj().Name(), kind, l.text(method.Type()))
			}
		}
	}
}

func (l *lister) fields(owner string, s *types.Struct) {
	for i := range s.NumFields() {
		field := s.Field(i)
		if !field.Exported() {
			promoted := field.Type()
			if pointer, ok := promoted.(*types.Pointer); ok {
				promoted = pointer.Elem()
			}
			if inner, ok := promoted.Underlying().(*types.Struct); ok && field.Embedded() {
				l.fields(owner, inner)
			}
			continue
		}
		name := owner + "." + field.Name()
		l.add("%s field %s", name, l.text(field.Type()))
		if field.Embedded() {
			l.add("%s is embedded", name)
		}
		if tag, ok := reflect.StructTag(s.Tag(i)).Lookup("json"); ok && tag != "-" {
			l.add("%s in JSON %s", name, tag)
		}
	}
}
