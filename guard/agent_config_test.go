package guard_test

import (
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
)

const withAgent = requiredKeys + `agent:
  catalogue: catalogue.yaml
  tools:
    note: {url: 'http://127.0.0.1:8090'}
    publish: {url: 'http://127.0.0.1:8090'}
    hold: {url: 'http://127.0.0.1:8090'}
    brief: {url: 'http://127.0.0.1:8090'}
`

const remoteNote = "note: {url: 'http://127.0.0.1:8090'}"

func TestAgentIsDeclared(t *testing.T) {
	f := newFolder(t)
	f.write("catalogue.yaml", notesCatalogue)
	f.write("windows.yaml", "\ufeff"+strings.ReplaceAll(notesCatalogue, "\n", "\r\n"))
	f.write("wider.yaml", edit(t, notesCatalogue, "publish: 1", "publish: 2"))
	f.write("tool.key", toolKey)
	d := f.declare(withAgent)
	const want = `"agent":{"max_local_calls":16,"max_nodes":256,"max_task_bytes":4194304,"max_tasks":256,"retention_seconds":600,"time_limit_seconds":900,` +
		`"tools":{"brief":{"as":"brief","binding":"asserted"},`
	if body := d.Entry.Body.(*entry.Declaration); !strings.Contains(string(body.Config), want) || body.Agents.Planner.Name != entry.RulesPlanner {
		t.Errorf("got %s and %+v", body.Config, body.Agents)
	}
	for _, same := range []string{
		edit(t, withAgent, "catalogue.yaml", "windows.yaml"),
		edit(t, withAgent, remoteNote, "note: {url: 'https://tools.example/mcp', via: 'vsock:3:443', key_file: tool.key, as: note}"),
		withAgent + "  planner: Rules\n  time_limit: 15m\n",
	} {
		check(t, f.start(same, d))
	}
	for _, other := range []string{
		requiredKeys,
		edit(t, withAgent, "catalogue.yaml", "wider.yaml"),
		edit(t, withAgent, "note: {", "note: {as: publish, "),
		edit(t, withAgent, "note: {", "note: {description: Mail it too., "),
		edit(t, withAgent, remoteNote, "note: {command: note}"),
		withAgent + "  planner: {model: small, url: 'http://127.0.0.1:8091'}\n",
		withAgent + "  max_nodes: 257\n",
	} {
		wantError(t, f.start(other, d), "agent")
	}
}

func TestAgentConfigErrors(t *testing.T) {
	f := newFolder(t)
	f.write("catalogue.yaml", notesCatalogue)
	for _, tt := range []struct{ from, to, says string }{
		{"catalogue.yaml", "absent.yaml", "absent.yaml"},
		{"    " + remoteNote + "\n", "", `lacks the catalogue's tool "note"`},
		{"note:", "Note:", "is not in the catalogue"},
		{remoteNote, "note: {description: Notes.}", "exactly one of"},
		{"note: {", "note: {command: note, ", "exactly one of"},
		{"note: {", "note: {env: {TZ: UTC}, ", "does not start a remote server"},
		{remoteNote, "note: {command: note, as: other}", "no MCP server"},
		{remoteNote, "note: {stdio: note, key_file: tool.key}", "starts the program itself"},
		{remoteNote, "note: {command: ./note --fast}", "no shell splits it"},
		{remoteNote, "note: {command: []}", "missing or empty"},
		{remoteNote, "note: {command: note, env: {A=B: c}}", "each variable's name"},
		{"  tools:", "  planner: small\n  tools:", `must be "rules"`},
		{"  tools:", "  planner: {model: rules, url: 'http://127.0.0.1:8091'}\n  tools:", "give it another"},
		{"  tools:", "  max_nodes: 2\n  tools:", "max_nodes"},
	} {
		_, err := f.load(edit(t, withAgent, tt.from, tt.to))
		wantError(t, err, tt.says)
	}
	_, err := f.load(edit(t, edit(t, withAgent, remoteNote, "note: {command: /srv/note}"), "simulated", "nitro"))
	wantError(t, err, "helper folder")
}
