// Package yamlfile reads YAML configuration strictly. Unknown and repeated keys are refused, and every error
// names the file and line.
//
// A reader walks the document without checking errors, then asks [Value.Err] for the first one.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-log/rollcall/internal/userfile"
)

// MaxSize is the largest file that Load reads.
const MaxSize = 1 << 20

// A Value is one place in a document. It may be absent.
type Value struct {
	doc  *document
	node *yaml.Node // nil if absent
	name string
	line int // of the value or, if it is absent, of its parent
}

type document struct {
	path string
	err  error
}

// Load reads a file whose top level has "version: 1" and any of the given keys.
func Load(path string, keys ...string) (Value, error) {
	text, err := userfile.ReadText(path, MaxSize)
	if err != nil {
		return Value{}, err
	}
	return Parse(path, text, keys...)
}

// LoadFragment is like [Load], for lines cut from a larger file, which need no version.
func LoadFragment(path string, keys ...string) (Value, error) {
	text, err := userfile.ReadText(path, MaxSize)
	if err != nil {
		return Value{}, err
	}
	return parse(path, text, keys)
}

// Parse is like [Load], for text already read from path.
func Parse(path string, text []byte, keys ...string) (Value, error) {
	top, err := parse(path, text, keys)
	if err != nil {
		return top, err
	}
	top.Need("version")
	return top, top.Err()
}

// pasted names what text copied from a page or a chat brings along.
func pasted(text []byte) string {
	for i, line := range bytes.Split(text, []byte("\n")) {
		content := bytes.TrimLeft(line, " \t")
		if bytes.HasPrefix(content, []byte("```")) {
			return fmt.Sprintf("line %d is a Markdown fence; remove it", i+1)
		} else if bytes.HasPrefix(content, []byte("\u00a0")) || bytes.Contains(line, []byte(":\u00a0")) {
			return fmt.Sprintf("line %d has a no-break space; replace it with an ordinary one", i+1)
		}
	}
	return `indent with spaces, and quote text that holds ": " or "#"`
}

func parse(path string, text []byte, keys []string) (Value, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root yaml.Node
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return Value{}, fmt.Errorf("%s is empty; its keys are %s", path, strings.Join(keys, ", "))
	} else if err != nil {
		return Value{}, fmt.Errorf("%s is not valid YAML (%s): %s", path, pasted(text), strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if !restIsEmpty(decoder) {
		return Value{}, fmt.Errorf("%s holds more than one YAML document; remove the \"---\" between them", path)
	}
	top := Value{doc: &document{path: path}, line: 1}.child("", root.Content[0])
	// The version comes first: a newer file's keys are not the reader's mistake.
	if version := top.Get("version"); version.Present() && version.Text() != "1" {
		version.Fail("is %q, and this release reads version 1; upgrade Rollcall or correct the number", version.Text())
	}
	top.Keys(append([]string{"version"}, keys...)...)
	return top, top.Err()
}

func restIsEmpty(decoder *yaml.Decoder) bool {
	for {
		var next yaml.Node
		if err := decoder.Decode(&next); err != nil || !isNull(next.Content[0]) {
			return errors.Is(err, io.EOF)
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func (v Value) child(name string, n *yaml.Node) Value {
	c := Value{doc: v.doc, name: name, line: v.line}
	if n == nil {
		return c
	}
	c.line = n.Line
	switch {
	case n.Kind == yaml.AliasNode:
		// Aliases let a small file expand without bound.
		c.Fail("is a YAML alias, which is not supported; write the value out")
	case n.Kind == yaml.ScalarNode && (n.Anchor != "" || (n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str")):
		// YAML takes the first word for markup, and a rule would silently lose it.
		c.Fail(`starts with "!" or "&", which YAML reads as a tag or as the anchor of an alias; put it in quotes`)
	case !isNull(n):
		c.node = n
	}
	return c
}

// Err returns the first error anywhere in the document.
func (v Value) Err() error { return v.doc.err }

// Fail records an error at this value. The message continues a sentence that starts with the value's name.
func (v Value) Fail(format string, args ...any) {
	if v.doc.err != nil {
		return
	}
	subject := "the file"
	if v.name != "" {
		subject = fmt.Sprintf("%q", v.name)
	}
	v.doc.err = fmt.Errorf("%s: line %d: %s %w", v.doc.path, v.line, subject, fmt.Errorf(format, args...))
}

// Check records err, if there is one, at this value.
func (v Value) Check(err error) {
	if err != nil {
		v.Fail("cannot be used: %w", err)
	}
}

// Present reports whether the value was written and is not null.
func (v Value) Present() bool { return v.node != nil }

// IsMap reports whether the value is a set of keys and values.
func (v Value) IsMap() bool { return v.node != nil && v.node.Kind == yaml.MappingNode }

// Keys checks that the value, if present, is a map with none but the given keys.
func (v Value) Keys(allowed ...string) Value {
	if !v.IsMap() {
		if v.Present() {
			v.Fail("must be \"key: value\" lines with the keys %s", strings.Join(allowed, ", "))
		}
		return v
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		name := pair[0].Value
		key := v.child(name, pair[0])
		if !slices.Contains(allowed, name) {
			key.Fail("is an unknown key; the keys here are %s", strings.Join(allowed, ", "))
		} else if first, ok := seen[name]; ok {
			key.Fail("is already set on line %d; merge the two, or keep one", first)
		}
		seen[name] = key.line
	}
	return v
}

// Names returns the keys of a map whose keys are the writer's to choose.
func (v Value) Names() []string {
	if !v.IsMap() {
		if v.Present() {
			v.Fail(`must be "name: value" lines`)
		}
		return nil
	}
	var names []string
	for pair := range slices.Chunk(v.node.Content, 2) {
		names = append(names, pair[0].Value)
	}
	v.Keys(names...) // refuses a repeat
	return names
}

// Get returns the value under a key, which may be absent.
func (v Value) Get(key string) Value {
	if v.IsMap() {
		for pair := range slices.Chunk(v.node.Content, 2) {
			if pair[0].Value == key {
				return v.child(key, pair[1])
			}
		}
	}
	return v.child(key, nil)
}

// Has reports whether a key was written, even with nothing after it.
func (v Value) Has(key string) bool {
	if v.IsMap() {
		for pair := range slices.Chunk(v.node.Content, 2) {
			if pair[0].Value == key {
				return true
			}
		}
	}
	return false
}

// Need returns the value under a key, and fails if it is absent or empty.
func (v Value) Need(key string) Value {
	c := v.Get(key)
	if !c.Present() || (c.node.Value == "" && len(c.node.Content) == 0) {
		c.Fail("is missing or empty; give it a value")
	}
	return c
}

// List returns the items of a list. A lone value counts as a list of one.
func (v Value) List() []Value {
	if !v.Present() {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return []Value{v}
	}
	items := make([]Value, len(v.node.Content))
	for i, n := range v.node.Content {
		if items[i] = v.child(v.name, n); !items[i].Present() {
			items[i].Fail("has an empty item; fill it in or remove it")
		}
	}
	return items
}
