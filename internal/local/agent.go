package local

import (
	"maps"
	"path/filepath"

	"github.com/rollcall-log/rollcall/internal/catalogue"
)

// An Agent is how a deployment runs tasks.
type Agent struct {
	// Catalogue is the path of its file.
	Catalogue string
	// Tools has blocks of the guard's configuration, by tool. The catalogue's other tools get a stand-in.
	Tools map[string]map[string]any
	// More has any other keys of the "agent" block.
	More map[string]any
}

func (s *System) agentBlock(a *Agent) (map[string]any, error) {
	c, err := catalogue.Load(a.Catalogue)
	if err != nil {
		return nil, err
	}
	tools := map[string]map[string]any{}
	for _, tool := range c.Tools {
		tools[tool.Name] = map[string]any{"url": s.ToolsURL, "description": "A stand-in, which does nothing."}
	}
	maps.Copy(tools, a.Tools)
	path, err := filepath.Abs(a.Catalogue)
	block := map[string]any{"catalogue": path, "tools": tools}
	maps.Copy(block, a.More)
	return block, err
}
