package guard

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/agent"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// maxTaskBytes leaves room in a task's file for the largest receipts.
const maxTaskBytes = 32 << 20

// agentConfig is the "agent" block. docs/agents.md lists its keys.
type agentConfig struct {
	declared  declaredAgent
	catalogue *catalogue.Catalogue
	// planner is zero if the catalogue's rules plan.
	planner server
	// programs and remotes say where each tool is, by its name.
	programs map[string]agent.Program
	remotes  map[string]server
}

// declaredAgent is what the declared configuration says of agents besides [entry.Agents].
type declaredAgent struct {
	agent.Limits `json:",inline"`
	Planner      safeguard.Remote        `json:"planner,omitzero"`
	PlannerModel declaredModel           `json:"planner_model,omitzero"`
	Tools        map[string]declaredTool `json:"tools"`
}

type declaredTool struct {
	Binding     entry.Binding `json:"binding"`
	Description string        `json:"description,omitempty"`
	// Command or Stdio has a measured tool's program, less its folder, and then its arguments.
	Command []string `json:"command,omitempty"`
	Stdio   []string `json:"stdio,omitempty"`
	Env     []string `json:"env,omitempty"`
	// As is the name that an MCP server knows the tool by.
	As string `json:"as,omitempty"`
}

func (c *Config) loadAgent(v yamlfile.Value) {
	v.Keys("catalogue", "planner", "tools", "time_limit", "max_nodes", "max_tasks", "max_task_bytes", "max_local_calls", "retention")
	a := &agentConfig{programs: map[string]agent.Program{}, remotes: map[string]server{}}
	a.declared.Tools, a.declared.Limits = map[string]declaredTool{}, agent.Limits{
		TimeLimitSeconds: int(v.Get("time_limit").WholeDuration(time.Second, 15*time.Minute, time.Second, day).Seconds()),
		MaxNodes:         int(v.Get("max_nodes").Uint(256, 3, entry.MaxNodes)),
		MaxTasks:         int(v.Get("max_tasks").Uint(256, 1, math.MaxUint16)),
		MaxTaskBytes:     int(v.Get("max_task_bytes").Uint(4<<20, 0, maxTaskBytes)),
		MaxLocalCalls:    int(v.Get("max_local_calls").Uint(16, 1, math.MaxUint16)),
		RetentionSeconds: int(v.Get("retention").WholeDuration(time.Second, 10*time.Minute, time.Second, day).Seconds()),
	}
	file := v.Need("catalogue")
	data := c.read(file, catalogue.MaxSize)
	if v.Err() != nil {
		return
	}
	var err error
	if a.catalogue, err = catalogue.Parse(file.Text(), data); err != nil {
		file.Check(err)
		return
	}
	c.agent, c.declaration.Agents = a, &entry.Agents{Catalogue: a.catalogue.Digest(), Planner: c.loadPlanner(a, v)}

	tools := v.Need("tools")
	for _, name := range tools.Names() {
		if tool := a.catalogue.Tool(name); tool == nil {
			tools.Get(name).Fail("is not in the catalogue; remove it, or spell it as the catalogue does")
		} else {
			a.declared.Tools[name] = c.loadTool(a, tools.Need(name), tool)
		}
	}
	for _, tool := range a.catalogue.Tools {
		if !tools.Has(tool.Name) {
			tools.Fail(`lacks the catalogue's tool %q; give it a "command", "stdio" or "url", or take it out of the catalogue`, tool.Name)
		}
	}
}

func (c *Config) loadPlanner(a *agentConfig, parent yamlfile.Value) entry.Component {
	v := parent.Get("planner")
	if !v.IsMap() {
		if parent.Has("planner") && !strings.EqualFold(v.Text(), entry.RulesPlanner) {
			v.Fail(`must be %q, or a block with the "model" that plans and its "url"`, entry.RulesPlanner)
		}
		return entry.Component{Name: entry.RulesPlanner, Binding: entry.Measured}
	}
	a.planner, a.declared.Planner = c.loadServer(v.Keys(safeguard.ServerKeys...), false)
	m := a.planner.model
	if a.declared.PlannerModel = m.declared; m.component.Name == entry.RulesPlanner {
		v.Get("model").Fail("has the name that stands for the catalogue's own rules; give it another")
	}
	return m.component
}

func (c *Config) loadTool(a *agentConfig, v yamlfile.Value, tool *catalogue.Tool) declaredTool {
	v.Keys("description", "command", "stdio", "env", "url", "via", "key_file", "as")
	d := declaredTool{Binding: entry.Measured, Description: strings.TrimSpace(v.Get("description").Text())}
	kinds := slices.DeleteFunc([]string{"command", "stdio", "url"}, func(key string) bool { return !v.Has(key) })
	if len(kinds) != 1 {
		v.Fail(`must have exactly one of "command" (a program), "stdio" (a local MCP server) and "url" (a remote one)`)
		return d
	}
	if kinds[0] == "command" {
		refuseKeys(v, "has no use, since a command is no MCP server; remove it", "as")
	} else if d.As = tool.Name; v.Has("as") {
		d.As = name(v.Need("as"))
	}
	if kinds[0] == "url" {
		refuseKeys(v, "has no use, since the guard does not start a remote server; remove it", "env")
		d.Binding, a.remotes[tool.Name] = entry.Asserted, server{
			url: safeguard.LoadURL(v.Need("url"), true, "via"), via: address(v.Get("via"), socket.CheckDial), key: c.keyFile(v, "key_file")}
		return d
	}
	refuseKeys(v, "has no use, since the guard starts the program itself; remove it", "via", "key_file")
	p := c.loadProgram(v.Need(kinds[0]))
	for _, variable := range slices.Sorted(slices.Values(v.Get("env").Names())) {
		if variable == "" || strings.Contains(variable, "=") {
			v.Get("env").Fail("must map each variable's name to its value, as in {TZ: UTC}")
		}
		p.Env = append(p.Env, variable+"="+v.Get("env").Get(variable).Text())
	}
	if line := append([]string{filepath.Base(p.Path)}, p.Args...); kinds[0] == "command" {
		d.Command = line
	} else {
		d.Stdio = line
	}
	p.MCPName, d.Env = d.As, p.Env
	a.programs[tool.Name] = p
	p.Path = filepath.Join("/", p.Path) // The helper folder is not known yet.
	v.Check(p.Command(tool.Grant, c.proxy.MaxResponseBytes).Validate())
	return d
}

// loadProgram reads a program and its arguments. The path is absolute, or a name in the helper folder.
func (c *Config) loadProgram(v yamlfile.Value) (p agent.Program) {
	words := v.List()
	if len(words) == 0 {
		v.Fail("lists nothing; name a program, and then its arguments")
		return p
	}
	if strings.ContainsAny(words[0].Text(), " \t") {
		v.Fail("has a space in its program, and no shell splits it; write a list, such as [./tool, --flag]")
	}
	p.Path = loadHelper(words[0], "program", "./tool", c.confined())
	for _, word := range words[1:] {
		p.Args = append(p.Args, word.Text())
	}
	return p
}
