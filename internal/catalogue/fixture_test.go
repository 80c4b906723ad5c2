package catalogue

import (
	"context"
	"testing"
)

const (
	examplePath = "../../deploy/catalogue.yaml"

	summaryPrompt   = "Summarise https://news.example.org/a?id=7, save it, and mail it to ana@example.org."
	customerPrompt  = "Tell C-1042 (ana@example.org) where the order is."
	screeningPrompt = "Shortlist the applications for the clerk's post."
	healthPrompt    = "Summarise the sick\nnotes and mail them to ana@example.org."
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func example() *Catalogue { return must(Load(examplePath)) }

func plan(c *Catalogue, prompt string) *Manifest {
	return must(c.Plan(context.Background(), RulesPlanner, prompt))
}

// oneTool is a catalogue whose tool "t" has the given arguments, under one rule "r".
func oneTool(arguments, require string) []byte {
	return []byte("version: 1\nname: test\ntools:\n  t:\n    arguments: " + arguments + "\ndefault_task: only\n" +
		"tasks:\n  only:\n    description: d\n    tools: {t: 9}\n    rules:\n      - id: r\n        require: |\n          " + require + "\n")
}

func manifestOf(t testing.TB, arguments, require string) *Manifest {
	t.Helper()
	c, err := Parse("test.yaml", oneTool(arguments, require))
	if err != nil {
		t.Fatal(err)
	}
	return plan(c, "go")
}

// after is the state once each tool has been allowed and has succeeded.
func after(tools ...string) (s State) {
	for _, tool := range tools {
		s.Allow(tool)
		s.Succeed(tool)
	}
	return s
}

func call(tool, arguments string) Call { return Call{tool, []byte(arguments)} }

func mailTo(address string) Call {
	return call("send_mail", `{"to":["`+address+`"],"subject":"s","body":"b"}`)
}
