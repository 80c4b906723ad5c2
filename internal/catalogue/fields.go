package catalogue

import (
	"maps"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// Fields are a tool's arguments, or the members of one that is an object.
type Fields map[string]Field

// A Field is the shape of one value.
type Field struct {
	// Type is string, integer, number, boolean, object or any. Rules cannot look into a value of type any.
	Type     string `json:"type"`
	List     bool   `json:"list,omitzero"`
	Optional bool   `json:"optional,omitzero"`
	// Fields are those of an object.
	Fields Fields `json:"fields,omitempty"`
}

const (
	typeString  = "string"
	typeInteger = "integer"
	typeNumber  = "number"
	typeBoolean = "boolean"
	typeObject  = "object"
	typeAny     = "any"

	maxFieldDepth = 8
)

var fieldTypes = []string{typeString, typeInteger, typeNumber, typeBoolean, typeObject, typeAny}

func readFields(v yamlfile.Value, depth int) Fields {
	if depth > maxFieldDepth {
		v.Fail("is nested more than %d deep; give it the type any", maxFieldDepth)
		return nil
	}
	fields := Fields{}
	for _, name := range readNames(v) {
		fields[name] = readField(v.Need(name), depth)
	}
	return fields
}

// readField reads "optional list of strings", or a map with such words under "type".
func readField(v yamlfile.Value, depth int) (f Field) {
	written := v
	if v.IsMap() {
		written = v.Keys("type", "fields").Need("type")
	}
	f.Type, f.Optional = strings.CutPrefix(strings.ToLower(oneLine(written)), "optional ")
	if f.Type, f.List = strings.CutPrefix(f.Type, "list of "); f.List {
		f.Type = strings.TrimSuffix(f.Type, "s")
	}
	switch {
	case !slices.Contains(fieldTypes, f.Type):
		written.Fail(`is %q; use one of %s, after "optional" or "list of" if need be`, written.Text(), strings.Join(fieldTypes, ", "))
	case (f.Type == typeObject) != v.Has("fields"):
		v.Fail(`must have "fields" if it is an object, and only then; use the type any for an object that no rule reads`)
	case f.Type == typeObject:
		f.Fields = readFields(v.Need("fields"), depth+1)
	}
	return f
}

func (fields Fields) names() []string { return slices.Sorted(maps.Keys(fields)) }

// conform checks an object against the fields and readies it for CEL. Null counts as absent, as models write it.
// The code does not depend on the order of a map.
func (fields Fields) conform(object map[string]any) Code {
	for name := range object {
		if _, known := fields[name]; !known {
			return UnexpectedArgument
		}
	}
	for _, name := range fields.names() {
		f, value := fields[name], object[name]
		if value == nil {
			if delete(object, name); !f.Optional {
				return MissingArgument
			}
			continue
		}
		var code Code
		if object[name], code = f.conform(value); code != Allowed {
			return code
		}
	}
	return Allowed
}

func (f Field) conform(value any) (_ any, code Code) {
	if f.List {
		items, ok := value.([]any)
		if !ok {
			return nil, WrongType
		}
		f.List = false
		for i := range items {
			if items[i], code = f.conform(items[i]); code != Allowed {
				return nil, code
			}
		}
		return items, Allowed
	}
	var is string
	switch v := value.(type) {
	case string:
		is = typeString
	case bool:
		is = typeBoolean
	case float64:
		is = typeNumber
	case int64:
		if f.Type == typeNumber {
			return float64(v), Allowed
		}
		is = typeInteger
	case map[string]any:
		if f.Type == typeObject {
			return v, f.Fields.conform(v)
		}
	}
	if f.Type != is && f.Type != typeAny {
		return nil, WrongType
	}
	return value, Allowed
}
