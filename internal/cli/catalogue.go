package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/sandbox"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

func catalogueCommand(out *output) *cobra.Command {
	var prompt, promptFile string
	var written []string
	c := &cobra.Command{
		Use:   "catalogue FILE [--prompt TEXT | --prompt-file FILE] [--call 'TOOL JSON']...",
		Short: "Check a catalogue of agents' tasks, and show the manifest for a prompt",
		Long: `Checks a catalogue and prints its digest. With a prompt it shows the manifest that the rules planner derives.
With --call it judges calls against that manifest, in order, as if each allowed one succeeded. It runs no tool.`,
		Args: arguments(1),
	}
	c.Flags().StringVar(&prompt, "prompt", "", "the user's prompt, as `text`")
	c.Flags().StringVar(&promptFile, "prompt-file", "", "a `file` that holds the prompt")
	c.Flags().StringArrayVar(&written, "call", nil, "a `call` to judge: the tool, a space and its arguments as JSON; may be repeated")
	c.RunE = func(c *cobra.Command, args []string) error {
		given := c.Flags().Changed
		hasPrompt := given("prompt") || given("prompt-file")
		switch {
		case given("prompt") && given("prompt-file"):
			return errors.New("give --prompt or --prompt-file, not both")
		case given("call") && !hasPrompt:
			return errors.New("--call is judged against a prompt's manifest; give --prompt too")
		case given("prompt-file"):
			text, err := userfile.ReadText(promptFile, catalogue.MaxPromptSize)
			if err != nil {
				return err
			}
			prompt = string(text)
		}
		calls, err := parseCalls(written)
		if err != nil {
			return err
		}
		cat, err := loadCatalogue(args[0])
		if err != nil {
			return err
		}
		result := printCatalogue(out, cat)
		status := exitOK
		if hasPrompt {
			m, err := cat.Plan(c.Context(), catalogue.RulesPlanner, prompt)
			if errors.Is(err, catalogue.ErrNoTask) {
				return failure(fmt.Errorf(`%w; add to a task type's "when", or name a "default_task"`, err))
			} else if err != nil {
				return err
			}
			printTaskManifest(out, m)
			result["manifest"] = jsontext.Value(m.Bytes())
			result["calls"], status = tryCalls(out, m, calls)
		}
		out.object(result)
		return &exit{status: status}
	}
	return c
}

// loadCatalogue also refuses the grants that a guard would refuse on any machine.
func loadCatalogue(path string) (*catalogue.Catalogue, error) {
	cat, err := catalogue.Load(path)
	if err != nil {
		return nil, err
	}
	for _, tool := range cat.Tools {
		g := tool.Grant
		if err := (sandbox.Grant{Syscalls: g.Syscalls, Read: g.Read, Write: g.Write, Execute: g.Execute, Ports: g.Connect}).Validate(); err != nil {
			return nil, fmt.Errorf("%s: the grant of %s: %w", path, tool.Name, err)
		}
	}
	return cat, nil
}

func parseCalls(written []string) (calls []catalogue.Call, err error) {
	for _, text := range written {
		text = strings.TrimSpace(text)
		end := strings.IndexAny(text+" ", " \t\r\n{")
		if end == 0 || strings.ContainsAny(text[:end], "(=:") {
			return nil, errors.New(`write --call as the tool, a space and its arguments, as in 'read_file {"path": "/srv/a"}'`)
		}
		calls = append(calls, catalogue.Call{Tool: text[:end], Arguments: []byte(text[end:])})
	}
	return calls, nil
}

func printCatalogue(out *output, cat *catalogue.Catalogue) fields {
	var tasks, regulations, tools []string
	for _, t := range cat.Tasks {
		tasks = append(tasks, t.Name)
	}
	for _, r := range cat.Regulations {
		regulations = append(regulations, r.Name)
	}
	for _, t := range cat.Tools {
		tools = append(tools, t.Name)
	}
	out.line("Catalogue    %s", cat.Name)
	out.line("Digest       %v", cat.Digest())
	if cat.Notice != "" {
		out.paragraph("Notice       ", "%s", cat.Notice)
	}
	out.paragraph("Task types   ", "%s", namesOrNone(tasks))
	out.paragraph("Regulations  ", "%s", namesOrNone(regulations))
	out.paragraph("Tools        ", "%s", namesOrNone(tools))
	warnings := cat.Warnings()
	for _, warning := range warnings {
		out.paragraph("Warning: ", "%s", warning)
	}
	return fields{
		"name": cat.Name, "digest": cat.Digest(), "notice": cat.Notice, "tasks": tasks, "regulations": regulations, "tools": tools, "warnings": warnings,
	}
}

func namesOrNone(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}

func printTaskManifest(out *output, m *catalogue.Manifest) {
	out.line("\nThe prompt's manifest")
	out.line("Task type    %s", m.Task)
	out.paragraph("Regulations  ", "%s", namesOrNone(m.Regulations))
	for _, kind := range slices.Sorted(maps.Keys(m.Prompt)) {
		out.paragraph("Mentions     ", "%s: %s", kind, namesOrNone(m.Prompt[kind]))
	}
	if len(m.Tools) == 0 {
		out.line("Tools        none")
	}
	for _, a := range m.Tools {
		out.paragraph("Tool         ", "%s, at most %d: %s", a.Name, a.Calls, grantWords(a.Grant))
	}
	for _, rule := range m.Rules {
		words := fmt.Sprintf("%s, on %s.", rule.ID, namesOrNone(rule.Tools))
		if rule.Cites != "" {
			words += " " + rule.Cites + "."
		}
		out.paragraph("Rule         ", "%s %s", words, rule.Text)
	}
}

func grantWords(g catalogue.Grant) string {
	var words []string
	add := func(label string, items []string) {
		if len(items) > 0 {
			words = append(words, label+" "+strings.Join(items, ", "))
		}
	}
	add("system calls", g.Syscalls)
	add("reads", g.Read)
	add("writes", g.Write)
	add("executes", g.Execute)
	var ports []string
	for _, port := range g.Connect {
		ports = append(ports, fmt.Sprint(port))
	}
	add("TCP ports", ports)
	return strings.Join(append(words, fmt.Sprintf("%v, %d MiB", time.Duration(g.TimeMS)*time.Millisecond, g.MemoryMiB)), "; ")
}

func tryCalls(out *output, m *catalogue.Manifest, calls []catalogue.Call) (results []fields, status int) {
	if len(calls) > 0 {
		out.line("")
	}
	for i, v := range m.JudgeDry(catalogue.State{}, calls) {
		results = append(results, fields{"tool": calls[i].Tool, "allowed": v.Allowed(), "code": v.Code, "rule": v.Rule})
		if v.Allowed() {
			out.line("Allowed      %s", calls[i].Tool)
		} else {
			out.paragraph("Denied       ", "%s, %s: %s", calls[i].Tool, v.Code, v.Explain(m))
			status = exitFailed
		}
	}
	return results, status
}
