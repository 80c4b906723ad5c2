package catalogue

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
)

const manifestFormat = "rollcall-task-manifest/1"

// maxManifestSize is the size of the largest manifest.
const maxManifestSize = 1 << 20

// ErrWidens means that a choice or a manifest allows what its catalogue does not.
var ErrWidens = errors.New("the manifest does not narrow the catalogue")

// A Manifest is all that one task may do. It is safe for concurrent use, and its fields are only to be read.
type Manifest struct {
	Format    string     `json:"format"`
	Catalogue entry.Hash `json:"catalogue"`
	// Task is the task's type.
	Task string `json:"task"`
	// Regulations, Tools and Rules are in the catalogue's order. The task type's own rules come last.
	Regulations []string     `json:"regulations"`
	Tools       []*Allowance `json:"tools"`
	Rules       []*Rule      `json:"rules"`
	// Prompt holds what the prompt mentions, of the kinds that Rules read and no others.
	Prompt map[string][]string `json:"prompt"`

	encoded []byte
}

// An Allowance is a tool as one task gets it, with its grant confined by the task's rules.
type Allowance struct {
	Tool  `json:",inline"`
	Calls int `json:"calls"`
}

// Bytes returns the manifest as canonical JSON (RFC 8785).
func (m *Manifest) Bytes() []byte { return slices.Clone(m.encoded) }

// Tool returns what the task gets of a tool, or nil if it may not call it.
func (m *Manifest) Tool(name string) *Allowance {
	return find(m.Tools, func(a *Allowance) bool { return a.Name == name })
}

// Rule returns the rule with that id, or nil.
func (m *Manifest) Rule(id string) *Rule {
	return find(m.Rules, func(r *Rule) bool { return r.ID == id })
}

// narrow is the only maker of manifests. It takes nothing from the choice but names and counts.
func (c *Catalogue) narrow(choice Choice, mentioned func(kind string) ([]string, error)) (*Manifest, error) {
	task, err := c.checkChoice(choice)
	if err != nil {
		return nil, err
	}
	m := &Manifest{Format: manifestFormat, Catalogue: c.digest, Task: task.Name, Prompt: map[string][]string{}}
	var rules []*Rule
	for _, r := range c.Regulations {
		if slices.Contains(task.Regulations, r.Name) || slices.Contains(choice.Regulations, r.Name) {
			m.Regulations, rules = append(m.Regulations, r.Name), append(rules, r.Rules...)
		}
	}
	rules = append(rules, task.Rules...)
	chosen := func(tool string) bool {
		forbids := func(r *Rule) bool { return r.Forbid && slices.Contains(r.Tools, tool) }
		return choice.Calls[tool] > 0 && !slices.ContainsFunc(rules, forbids)
	}
	for _, rule := range rules {
		// A rule that forbids stays though its tools are gone, so that a verdict can name it.
		if rule.Forbid || slices.ContainsFunc(rule.Tools, chosen) {
			m.Rules = append(m.Rules, rule)
		}
	}
	for _, tool := range c.Tools {
		if !chosen(tool.Name) {
			continue
		}
		a := &Allowance{*tool, choice.Calls[tool.Name]}
		m.Tools = append(m.Tools, a)
		for _, rule := range m.rulesOn(tool.Name) {
			if rule.confine != nil {
				a.Grant = rule.confine.apply(a.Grant)
			}
			if p := rule.programs[tool.Name]; p != nil {
				for _, kind := range p.mentions {
					m.Prompt[kind] = nil
				}
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(m.Prompt)) {
		if m.Prompt[kind], err = mentioned(kind); err != nil {
			return nil, err
		}
	}
	return m, m.encode()
}

func (m *Manifest) rulesOn(tool string) (rules []*Rule) {
	for _, rule := range m.Rules {
		if slices.Contains(rule.Tools, tool) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// checkChoice quotes no unknown name, since a model may have copied it from the prompt.
func (c *Catalogue) checkChoice(choice Choice) (*Task, error) {
	task := c.task(choice.Task)
	if task == nil {
		return nil, fmt.Errorf("%w: its task type is not in the catalogue", ErrWidens)
	}
	if slices.ContainsFunc(choice.Regulations, func(name string) bool { return c.regulation(name) == nil }) {
		return nil, fmt.Errorf("%w: one of its regulations is not in the catalogue", ErrWidens)
	}
	for _, tool := range slices.Sorted(maps.Keys(choice.Calls)) {
		most, listed := task.Calls[tool]
		if !listed {
			return nil, fmt.Errorf("%w: one of its tools is not among those of %s", ErrWidens, task.Name)
		} else if calls := choice.Calls[tool]; calls < 0 || calls > most {
			return nil, fmt.Errorf("%w: %s may call %s from 0 to %d times", ErrWidens, task.Name, tool, most)
		}
	}
	return task, nil
}

func (m *Manifest) encode() error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	value := jsontext.Value(data)
	if err := value.Canonicalize(); err != nil {
		return err
	}
	if m.encoded = value; len(value) > maxManifestSize {
		return fmt.Errorf("the manifest of %s is over the limit of %d bytes; give the task type fewer tools or rules", m.Task, maxManifestSize)
	}
	return nil
}

// ParseManifest reads a manifest and checks that it only narrows the catalogue: it makes the manifest again from
// the choices in it, and requires the same bytes. What that leaves to the prompt, [Catalogue.CheckPrompt] checks.
func (c *Catalogue) ParseManifest(data []byte) (*Manifest, error) {
	if len(data) > maxManifestSize {
		return nil, fmt.Errorf("%w: the manifest is over the limit of %d bytes", entry.ErrMalformed, maxManifestSize)
	}
	var header struct {
		Format string `json:"format"`
	}
	if err := json.Unmarshal(data, &header); err != nil || header.Format == "" {
		return nil, fmt.Errorf("%w: the manifest is not a JSON object with a format", entry.ErrMalformed)
	} else if header.Format != manifestFormat {
		return nil, fmt.Errorf("%w: the manifest's format %.40q", entry.ErrUnsupported, header.Format)
	}
	var claimed Manifest
	if err := json.Unmarshal(data, &claimed); err != nil || slices.Contains(claimed.Tools, nil) {
		return nil, fmt.Errorf("%w: the manifest's fields are not those of %s", entry.ErrMalformed, manifestFormat)
	}
	if claimed.Catalogue != c.digest {
		return nil, fmt.Errorf("%w: it was made from the catalogue %s, and this is %s", ErrWidens, claimed.Catalogue.Short(), c.digest.Short())
	}
	choice := Choice{Task: claimed.Task, Regulations: claimed.Regulations, Calls: map[string]int{}}
	for _, a := range claimed.Tools {
		choice.Calls[a.Name] = a.Calls
	}
	m, err := c.narrow(choice, func(kind string) ([]string, error) {
		if !fewEnough(claimed.Prompt[kind]) {
			return nil, fmt.Errorf("%w: it has too many %s", ErrWidens, kind)
		}
		return sortedSet(claimed.Prompt[kind]), nil
	})
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(m.encoded, data) {
		return nil, fmt.Errorf("%w: its regulations, rules, arguments or grants are not the catalogue's for %s, or its JSON is not canonical", ErrWidens, m.Task)
	}
	return m, nil
}

// CheckPrompt checks what no planner has a say in: that the manifest has each regulation that the prompt triggers,
// and exactly the values that the prompt mentions.
func (c *Catalogue) CheckPrompt(m *Manifest, prompt string) error {
	if err := checkPromptText(prompt); err != nil {
		return err
	}
	for _, name := range c.triggered(prompt) {
		if !slices.Contains(m.Regulations, name) {
			return fmt.Errorf("%w: it lacks %s, which the prompt triggers", ErrWidens, name)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(m.Prompt)) {
		if values, err := c.mentioned(kind, prompt); err != nil || !slices.Equal(values, m.Prompt[kind]) {
			return fmt.Errorf("%w: its %s are not those in the prompt", ErrWidens, kind)
		}
	}
	return nil
}
