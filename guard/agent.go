package guard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/agent"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/sandbox"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const maxPlanTokens = 1024

// Init must be the first call of main in a program that runs a guard with local tools. The executor starts that
// program again to confine each tool, and there Init does not return.
func Init() { sandbox.Init() }

// newMonitor leaves an executor in h, if any tool is local, and does so only once the kernel has confined a process.
func (c *Config) newMonitor(h *handler, d *entry.Declaration, env Environment, r agent.Roll) (*agent.Monitor, error) {
	a := c.agent
	o := agent.Options{Limits: a.declared.Limits, Declaration: d, Catalogue: a.catalogue, Planner: catalogue.RulesPlanner,
		Tools: map[string]agent.Tool{}, MaxResultBytes: c.proxy.MaxResponseBytes, Roll: r, Logger: env.Logger}
	if a.planner.model != nil {
		o.Planner = catalogue.ModelPlanner(safeguard.Asker(a.declared.Planner, h.endpoint(env, a.planner), maxPlanTokens))
	}
	// Tools of one server share a task's session with it.
	servers := map[[3]string]*agent.Server{}
	for name, s := range a.remotes {
		key := [3]string{s.url.String(), s.via, s.key}
		if servers[key] == nil {
			servers[key] = &agent.Server{URL: s.url.String(), Transport: transportVia(env, s.via), Key: s.key}
		}
		o.Tools[name] = agent.Tool{Description: a.declared.Tools[name].Description, Runner: servers[key].Tool(a.declared.Tools[name].As)}
	}
	if len(a.programs) == 0 {
		return agent.New(o)
	}
	protected, err := c.protected(env)
	if err == nil {
		h.executor, err = sandbox.New(protected)
	}
	if err != nil {
		return nil, fmt.Errorf("the declaration has local tools, and the guard will not run them unconfined: %w", err)
	}
	var commands []sandbox.Command
	for _, name := range slices.Sorted(maps.Keys(a.programs)) {
		p := a.programs[name]
		if p.Path, err = helperPath(env.Helpers, p.Path); err == nil {
			commands = append(commands, p.Command(a.catalogue.Tool(name).Grant, o.MaxResultBytes))
			err = h.executor.Check(commands[len(commands)-1])
		}
		if err != nil {
			return nil, fmt.Errorf("the tool %q: %w", name, err)
		}
		tool := a.catalogue.Tool(name)
		for rule, confined := range a.catalogue.Confinements(tool) {
			if err = checkNarrows(confined, tool.Grant); err == nil {
				err = h.executor.Check(p.Command(confined, o.MaxResultBytes))
			}
			if err != nil {
				return nil, fmt.Errorf("the tool %q, as the rule %q confines it: %w", name, rule, err)
			}
		}
		p.Executor = h.executor
		o.Tools[name] = agent.Tool{Description: a.declared.Tools[name].Description, Runner: p}
	}
	if err := h.executor.Check(commands...); err != nil {
		return nil, fmt.Errorf("the local tools: %w", err)
	}
	return agent.New(o)
}

// checkNarrows refuses a path that is within the grant only as text. The executor follows links in system directories.
func checkNarrows(confined, granted catalogue.Grant) error {
	for _, paths := range [][2][]string{{confined.Read, granted.Read}, {confined.Write, granted.Write}, {confined.Execute, granted.Execute}} {
		for _, path := range paths[0] {
			target, err := filepath.EvalSymlinks(path)
			if err != nil {
				continue // The executor says what is wrong with it.
			}
			if !slices.ContainsFunc(paths[1], func(root string) bool {
				root, err := filepath.EvalSymlinks(root)
				return err == nil && strings.HasPrefix(target+"/", strings.TrimSuffix(root, "/")+"/")
			}) {
				return fmt.Errorf("%q leads to %q, which is outside the tool's grant; a rule can only narrow it", path, target)
			}
		}
	}
	return nil
}

// protected returns the guard's own files, and the ports behind which a tool could act or ask without a ticket.
func (c *Config) protected(env Environment) (p sandbox.Protected, err error) {
	paths := slices.Concat(c.named.paths, []string{c.files.logPolicy, c.files.enrolmentKey, c.files.declaration})
	if !c.named.bundled { // A bundle's are the host's.
		paths = append(paths, c.path, c.spool, c.Collateral)
	}
	for _, m := range c.allModels() {
		paths = append(paths, m.files)
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return path == "" }) {
		absolute, absErr := filepath.Abs(path)
		p.Paths, err = append(p.Paths, absolute), errors.Join(err, absErr)
	}
	addresses := strings.Split(strings.ReplaceAll(c.Ingest, yamlfile.TLSPrefix, ""), ",")
	if env.Admin != nil && env.Admin.Addr().Network() == "tcp" {
		addresses = append(addresses, env.Admin.Addr().String())
	}
	servers := slices.AppendSeq([]server{c.upstream, c.classifier, c.agent.planner}, maps.Values(c.safeguards))
	for _, s := range slices.AppendSeq(servers, maps.Values(c.agent.remotes)) {
		addresses = append(addresses, s.dialled())
	}
	for _, address := range slices.DeleteFunc(addresses, socket.IsVsock) {
		_, digits, _ := net.SplitHostPort(address)
		if port, err := strconv.ParseUint(digits, 10, 16); err == nil {
			p.Ports = append(p.Ports, uint16(port))
		}
	}
	return p, err
}

// endTasks gives open tasks their ends while the roll still issues tickets.
func (g *Guard) endTasks(ctx context.Context) {
	if g.handler.tasks == nil {
		return
	}
	g.roll.WindDown()
	if open := g.handler.tasks.Drain(ctx); open > 0 {
		g.env.Logger.Warn("the window had no room for the ends of some tasks, so their graphs will not verify", "tasks", open)
	}
}

// awaitTaskFiles keeps the guard up for clients to fetch their tasks' files, which exist nowhere else.
func (g *Guard) awaitTaskFiles(ctx context.Context) {
	if g.handler.tasks == nil {
		return
	}
	if left := g.handler.tasks.AwaitCollection(ctx); left > 0 {
		g.env.Logger.Warn("stopping with tasks whose files nobody fetched", "tasks", left)
	}
}
