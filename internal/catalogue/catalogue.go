// Package catalogue says what an agent's task may do. docs/catalogue.md describes the formats.
//
// A [Catalogue] lists tools, regulations and task types. A [Planner] reads the user's prompt and makes a [Choice],
// which narrows the catalogue to a [Manifest]. A [Verdict] is a pure function of the manifest, the task's [State]
// and a [Call], so whoever holds a task's records can replay what the guard decided.
//
// Nothing here uses the network or a clock, and no error or verdict quotes a prompt or an argument.
package catalogue

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// MaxSize is the size of the largest catalogue.
const MaxSize = 256 << 10

// A Catalogue is safe for concurrent use. Its fields are in the file's order, and are only to be read.
type Catalogue struct {
	Name string
	// Notice is for whoever reads the catalogue, such as that it is an example.
	Notice      string
	Tools       []*Tool
	Regulations []*Regulation
	Tasks       []*Task

	text     []byte
	digest   entry.Hash
	mentions map[string]finder
	fallback *Task
}

// A Tool is something that an agent may call, with the most that any task gives it.
type Tool struct {
	Name string `json:"name"`
	// Arguments are all that a call may have.
	Arguments Fields `json:"arguments"`
	Grant     Grant  `json:"grant"`
}

// A Regulation is a set of rules. It applies to the task types that name it, and to any prompt that triggers it.
type Regulation struct {
	Name, Title string
	Rules       []*Rule

	when triggers
}

// A Task is a type of task.
type Task struct {
	Name, Description string
	// Calls is the most calls of each tool that the task may use.
	Calls       map[string]int
	Regulations []string
	Rules       []*Rule

	// These guide [RulesPlanner] alone.
	when     triggers
	toolWhen map[string]triggers
}

// A Rule restricts the calls of some tools. No rule permits anything, so adding one can only narrow a manifest.
type Rule struct {
	ID string `json:"id"`
	// Regulation is empty for a task type's own rule.
	Regulation string   `json:"regulation,omitempty"`
	Cites      string   `json:"cites,omitempty"`
	Text       string   `json:"text,omitempty"`
	Tools      []string `json:"tools"`

	// Forbid denies every call.
	Forbid bool `json:"forbid,omitzero"`
	// After lists tools that must each have succeeded.
	After []string `json:"after,omitempty"`
	// NotAfter lists tools of which no call may have been allowed.
	NotAfter []string `json:"not_after,omitempty"`
	// AtMost, unless zero, limits the calls of all Tools together.
	AtMost int `json:"at_most,omitzero"`
	// Require is a CEL expression that must be true.
	Require string `json:"require,omitempty"`
	// Confines names the parts of the tools' grants that the rule narrows. A manifest's grants show the result.
	Confines []string `json:"confines,omitempty"`

	confine  *confinement
	programs map[string]*program // Require, by tool
}

// triggers are expressions to look for in a prompt.
type triggers []*regexp.Regexp

func (t triggers) match(readings []string) bool {
	return slices.ContainsFunc(t, func(r *regexp.Regexp) bool { return slices.ContainsFunc(readings, r.MatchString) })
}

// Load reads a catalogue's file.
func Load(path string) (*Catalogue, error) {
	data, err := userfile.Read(path, MaxSize)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads a catalogue and compiles its rules. Errors call it by the given name.
func Parse(name string, data []byte) (*Catalogue, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", name, MaxSize)
	}
	text, err := userfile.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// Reading Bytes again must give the same digest, even if two editors each added a mark.
	if text = bytes.TrimLeft(text, "\ufeff"); len(text) > MaxSize {
		return nil, fmt.Errorf("%s is over the limit of %d bytes as UTF-8", name, MaxSize)
	}
	top, err := yamlfile.Parse(name, text, "name", "notice", "mentions", "tools", "regulations", "tasks", "default_task")
	if err != nil {
		return nil, withQuotingHint(err, text)
	}
	c := &Catalogue{text: slices.Clone(text), digest: sha256.Sum256(text)}
	if err := c.read(top); err != nil {
		return nil, err
	}
	return c, nil
}

// Bytes returns the catalogue as a task file holds it: the file's text as UTF-8, with LF and no byte-order mark.
func (c *Catalogue) Bytes() []byte { return slices.Clone(c.text) }

// Digest is the SHA-256 of [Catalogue.Bytes], by which a declaration names the catalogue.
func (c *Catalogue) Digest() entry.Hash { return c.digest }

// Tool returns the tool of that name, or nil.
func (c *Catalogue) Tool(name string) *Tool {
	return find(c.Tools, func(t *Tool) bool { return t.Name == name })
}

func (c *Catalogue) regulation(name string) *Regulation {
	return find(c.Regulations, func(r *Regulation) bool { return r.Name == name })
}

func (c *Catalogue) task(name string) *Task {
	return find(c.Tasks, func(t *Task) bool { return t.Name == name })
}

func find[T any](list []*T, is func(*T) bool) *T {
	if i := slices.IndexFunc(list, is); i >= 0 {
		return list[i]
	}
	return nil
}
