package review

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
)

// Tools lists the agents' tools in a declared configuration, by name. Whatever is not said to be measured is asserted.
func Tools(config []byte) (tools []entry.Component) {
	var declared struct {
		Agent struct {
			Tools map[string]struct {
				Binding string `json:"binding"`
			} `json:"tools"`
		} `json:"agent"`
	}
	if json.Unmarshal(config, &declared) != nil {
		return nil // It is a digest, or no guard would start with it.
	}
	for _, name := range slices.Sorted(maps.Keys(declared.Agent.Tools)) {
		tool := entry.Component{Name: name, Binding: entry.Asserted}
		if declared.Agent.Tools[name].Binding == entry.Measured.String() {
			tool.Binding = entry.Measured
		}
		tools = append(tools, tool)
	}
	return tools
}
