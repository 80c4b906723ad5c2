package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
)

// Secrets are what can be withheld from a task file.
type Secrets struct{ Prompts, Arguments, Results bool }

// ParseSecrets reads words such as "arguments".
func ParseSecrets(words []string) (s Secrets, err error) {
	for _, word := range words {
		switch strings.TrimSuffix(word, "s") {
		case "prompt":
			s.Prompts = true
		case "argument":
			s.Arguments = true
		case "result":
			s.Results = true
		case "all":
			s = Secrets{true, true, true}
		default:
			return s, fmt.Errorf("%.40q cannot be withheld; name prompts, arguments, results or all", word)
		}
	}
	return s, nil
}

// Withhold returns a copy of the task without the secrets, and without the salts that would confirm a guess at them.
// Requests, responses and a model's exchanges quote all three, so they go with any.
func Withhold(task *entry.TaskFile, s Secrets) *entry.TaskFile {
	if s == (Secrets{}) {
		return task
	}
	out := *task
	out.Nodes = make([]entry.TaskNode, len(task.Nodes))
	for i, node := range task.Nodes {
		receipt, content := *node.Receipt, map[string][]byte{}
		receipt.Parts = slices.Clone(receipt.Parts)
		for j, part := range receipt.Parts {
			if !s.spares(receipt.Record.Kind, part.Name) {
				receipt.Parts[j].Opening = nil
			} else if body, ok := node.Content[part.Name]; ok {
				content[part.Name] = body
			}
		}
		out.Nodes[i] = entry.TaskNode{Receipt: &receipt, Content: content}
	}
	return &out
}

// spares lists what is kept, so that a part of a later release is withheld.
func (s Secrets) spares(kind entry.Kind, part string) bool {
	switch part {
	case entry.PartDetails, entry.PartManifest:
		return true
	case entry.PartPrompt:
		return kind == entry.Manifest && !s.Prompts
	case entry.PartArguments:
		return !s.Arguments
	case entry.PartResult:
		return !s.Results
	}
	return false
}

// Covers reports whether a task file has every node, opening and body that another has.
func Covers(task, other *entry.TaskFile) bool {
	held := map[entry.Hash]entry.TaskNode{}
	for _, node := range task.Nodes {
		held[node.Receipt.Record.Commitment] = node
	}
	return !slices.ContainsFunc(other.Nodes, func(node entry.TaskNode) bool {
		own, ok := held[node.Receipt.Record.Commitment]
		return !ok || slices.ContainsFunc(node.Receipt.Parts, func(p entry.Part) bool {
			_, had := node.Content[p.Name]
			_, has := own.Content[p.Name]
			return (had && !has) || (p.Opening != nil && own.Receipt.Opening(p.Name) == nil)
		})
	})
}
