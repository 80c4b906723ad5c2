package catalogue

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
)

func TestManifestBytes(t *testing.T) {
	text := oneTool("{to: optional list of strings}", `args.to[0] in prompt.addresses && 1 < 2`)
	c := must(Parse("c.yaml", text))
	want := `{"catalogue":"` + c.Digest().String() + `","format":"rollcall-task-manifest/1","prompt":{"addresses":["a@example.org"]},"regulations":[],` +
		`"rules":[{"id":"r","require":"args.to[0] in prompt.addresses && 1 < 2","tools":["t"]}],"task":"only",` +
		`"tools":[{"arguments":{"to":{"list":true,"optional":true,"type":"string"}},"calls":9,"grant":{"memory_mib":512,"time_ms":30000},"name":"t"}]}`
	// No rule reads the path or the URL, so the manifest does not give them away.
	if got := plan(c, "Send /srv/a and https://example.org/ to a@example.org").Bytes(); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWidenedManifests(t *testing.T) {
	c := example()
	honest := string(plan(c, summaryPrompt).Bytes())
	for _, test := range []struct {
		from, to string
		want     error
	}{
		{`"calls":5`, `"calls":4`, nil},
		{`"calls":5`, `"calls":6`, ErrWidens},
		{`"calls":5`, `"calls":-1`, ErrWidens},
		{`"name":"fetch"`, `"name":"find_customer"`, ErrWidens},
		{`"task":"summarise"`, `"task":"other"`, ErrWidens},
		{`"regulations":["gdpr"]`, `"regulations":[]`, ErrWidens},
		{`"at_most":2,`, ``, ErrWidens},
		{`size(args.to) >= 1`, `true || false`, ErrWidens},
		{`"connect":[443]`, `"connect":[25,443]`, ErrWidens},
		{`"read":["/srv/office/shared"]`, `"read":["/srv/office"]`, ErrWidens},
		{`"url":{"type":"string"}`, `"url":{"type":"any"}`, ErrWidens},
		{`"prompt":{`, `"prompt":{"a":[],`, ErrWidens},
		{`"task":`, ` "task":`, ErrWidens},
		{`"task":`, `"extra":1,"task":`, ErrWidens},
		{c.Digest().String(), strings.Repeat("0", 64), ErrWidens},
		{`"task":`, `"task":"converse","task":`, entry.ErrMalformed},
		{`"tools":[{`, `"tools":[null,{`, entry.ErrMalformed},
		{`manifest/1`, `manifest/2`, entry.ErrUnsupported},
	} {
		if !strings.Contains(honest, test.from) {
			t.Fatalf("the manifest lacks %s", test.from)
		}
		if _, err := c.ParseManifest([]byte(strings.Replace(honest, test.from, test.to, 1))); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", test.to, err, test.want)
		}
	}
}

func TestCheckPrompt(t *testing.T) {
	c := example()
	m := plan(c, summaryPrompt)
	for prompt, want := range map[string]error{
		summaryPrompt:                        nil,
		summaryPrompt + " It is on health.":  ErrWidens,
		summaryPrompt + " And b@example.org": ErrWidens,
		"Summarise and mail something":       ErrWidens,
	} {
		if err := c.CheckPrompt(m, prompt); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", prompt, err, want)
		}
	}
}

// Whatever a planner chooses, its manifest parses, and allows no call that the task type's widest one denies.
func TestChoicesOnlyNarrow(t *testing.T) {
	c, random := example(), rand.New(rand.NewPCG(6, 6))
	allowed := 0
	for _, test := range exampleCalls() {
		task := c.task(plan(c, test.prompt).Task)
		planWith := func(choice Choice) *Manifest {
			return must(c.Plan(t.Context(), func(context.Context, *Catalogue, string) (Choice, error) { return choice, nil }, test.prompt))
		}
		widest := planWith(Choice{Task: task.Name, Calls: task.Calls})
		for range 10 {
			choice := Choice{Task: task.Name, Calls: map[string]int{}}
			for _, tool := range c.Tools {
				if most := task.Calls[tool.Name]; most > 0 {
					choice.Calls[tool.Name] = random.IntN(most + 1)
				}
			}
			for _, r := range c.Regulations {
				if random.IntN(3) == 0 {
					choice.Regulations = append(choice.Regulations, r.Name)
				}
			}
			m, err := c.ParseManifest(planWith(choice).Bytes())
			if err != nil || c.CheckPrompt(m, test.prompt) != nil {
				t.Fatalf("%+v was refused: %v", choice, err)
			}
			if m.Judge(test.state, test.call).Allowed() {
				if allowed++; !widest.Judge(test.state, test.call).Allowed() {
					t.Errorf("%+v allows %s", choice, test.name)
				}
			}
		}
	}
	if allowed < 50 {
		t.Errorf("only %d calls were allowed", allowed)
	}
}

func FuzzManifest(f *testing.F) {
	c := example()
	for _, prompt := range []string{summaryPrompt, customerPrompt, screeningPrompt, healthPrompt, "Hello"} {
		f.Add(plan(c, prompt).Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := c.ParseManifest(data)
		if err != nil {
			return
		}
		for _, a := range m.Tools {
			if a.Calls < 1 || a.Calls > c.task(m.Task).Calls[a.Name] {
				t.Fatalf("%s has %d calls", a.Name, a.Calls)
			}
		}
		if !bytes.Equal(m.Bytes(), data) {
			t.Fatal("a second encoding was accepted")
		}
	})
}
