package graph

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/verify"
)

// readManifest checks that the manifest narrows the declared catalogue and, as far as can be seen, fits the prompt.
func (g *Graph) readManifest(task *entry.TaskFile) (*catalogue.Manifest, error) {
	if sha256.Sum256(task.Catalogue) != g.Agents.Catalogue {
		return nil, failed(verify.Manifest, "the file's catalogue is not the one that the declaration names, %s", g.Agents.Catalogue.Short())
	}
	// It is the declared one, and an approved guard ran it. So it is most likely this release that falls short.
	c, err := catalogue.Parse("the task's catalogue", task.Catalogue)
	if err != nil {
		return nil, fmt.Errorf("%w: no verdict can be replayed: %w", entry.ErrUnsupported, err)
	}
	body, ok := task.Nodes[0].Content[entry.PartManifest]
	if !ok {
		return nil, failed(verify.Manifest, "the file lacks its text; only prompts, arguments and results can be withheld")
	}
	m, err := c.ParseManifest(body)
	if err != nil {
		return nil, &verify.Error{Subject: verify.Manifest, Err: err}
	}
	g.Manifest = Manifest{Catalogue: c.Name, Notice: c.Notice, Type: m.Task, Regulations: m.Regulations, Calls: map[string]int{}}
	for _, tool := range m.Tools {
		g.Manifest.Calls[tool.Name] = tool.Calls
	}
	return m, g.replayPlanner(task.Nodes[0], c, m)
}

func (g *Graph) replayPlanner(node entry.TaskNode, c *catalogue.Catalogue, m *catalogue.Manifest) error {
	prompt, disclosed := node.Content[entry.PartPrompt]
	if !disclosed {
		g.notReplayed("The file lacks the prompt. The manifest narrows the catalogue, but that it fits the prompt was not replayed.")
		return nil
	}
	if layout := node.Receipt.Opening(entry.PartPrompt).Meta; string(layout) != entry.TaskPromptLayout {
		return fmt.Errorf("%w: the prompt's layout %.40q", entry.ErrUnsupported, layout)
	}
	if err := c.CheckPrompt(m, string(prompt)); err != nil {
		return &verify.Error{Subject: verify.Manifest, Err: err}
	}
	if g.Agents.Planner.Name != entry.RulesPlanner {
		g.notReplayed("The planner's choice of task type and calls was not replayed, since a model made it. " +
			"The manifest narrows the catalogue, and has every regulation that the prompt triggers.")
		return nil
	}
	again, err := c.Plan(context.Background(), catalogue.RulesPlanner, string(prompt))
	if err != nil || !bytes.Equal(again.Bytes(), m.Bytes()) {
		return failed(verify.Manifest, "it is not the one that the catalogue's rules give for the prompt")
	}
	return nil
}
