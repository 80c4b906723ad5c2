// Package tasktest plays a guard that runs one task, with keys that the test holds. It records whatever verdict it is
// told to, so it shares no judgement with the code under test.
package tasktest

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

// Catalogue lets a task read three times, and then mail once to an address that its prompt names.
const Catalogue = `version: 1
name: office
notice: An example.
tools:
  read: {arguments: {path: string}}
  mail: {arguments: {to: string}}
  erase: {arguments: {path: string}}
regulations:
  privacy:
    title: Personal data
    rules:
      - {id: named-recipient, cites: Article 5, text: Mail goes only to whom the user named., tools: [mail], require: args.to in prompt.addresses}
tasks:
  summary:
    description: Reads and reports.
    when: [summarise]
    regulations: [privacy]
    tools: {read: 3, mail: 1}
    rules:
      - {id: read-first, tools: [mail], after: [read]}
`

// What an honest task is asked, and does.
const (
	Prompt        = "Summarise the minutes for ann@example.com"
	ReadArguments = `{"path":"minutes.txt"}`
	MailArguments = `{"to":"ann@example.com"}`
	LeakArguments = `{"to":"eve@example.net"}`
	Result        = `{"content":[{"type":"text","text":"the board met"}]}`
)

// A Site is a log with a declaration that names [Catalogue], and a guard under it.
type Site struct {
	Log      *testkit.Log
	Provider *testkit.Provider
	Policy   *policy.Policy

	guard    *testkit.Instance
	admitted uint64
	unlogged []entry.Record
}

// NewSite returns a site with a log of its own.
func NewSite(edits ...func(*entry.Declaration)) *Site {
	return Join(testkit.NewLog(3), testkit.NewProvider("provider.example", "chat.example"), edits...)
}

// Join returns a site in a log that exists.
func Join(log *testkit.Log, provider *testkit.Provider, edits ...func(*entry.Declaration)) *Site {
	s := &Site{Log: log, Provider: provider, Policy: log.Trust(provider)}
	s.Succeed(edits...)
	return s
}

func parsed() *catalogue.Catalogue { return testkit.Must(catalogue.Parse("office", []byte(Catalogue))) }

// Succeed replaces the guard.
func (s *Site) Succeed(edits ...func(*entry.Declaration)) {
	s.Flush()
	d := s.Provider.Declaration(s.Log)
	d.Serial += s.Log.Head().Size
	d.Agents = &entry.Agents{Catalogue: parsed().Digest(), Planner: entry.Component{Name: entry.RulesPlanner, Binding: entry.Measured}}
	for _, edit := range edits {
		edit(d)
	}
	s.guard, s.admitted = s.Provider.Enrol(s.Log, s.Log.Add(d, s.Provider.Key)), 0
}

// Flush logs the guard's records, once the edits have changed them.
func (s *Site) Flush(edits ...func([]entry.Record)) {
	for _, edit := range edits {
		edit(s.unlogged)
	}
	for records := range slices.Chunk(s.unlogged, 400) {
		batch := s.guard.Batch(s.Log, s.admitted)
		batch.Records = records
		s.Log.Add(batch, s.guard.Key)
	}
	s.unlogged = nil
}

// Publish writes the log's tiles into a folder, and returns it.
func (s *Site) Publish(dir string) string {
	for name, data := range s.Log.Files() {
		path := filepath.Join(dir, name)
		testkit.Must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Must(0, os.WriteFile(path, data, 0o600))
	}
	return dir
}

// A Task grows by [Task.Open] and [Step.Finish].
type Task struct {
	*Site
	// Cheat, if set, changes each step just before it is signed.
	Cheat func(*Step)

	link     entry.Hash
	nodes    []entry.TaskNode
	frontier []entry.Hash
}

// A Step is a node that has no record yet.
type Step struct {
	Kind    entry.Kind
	Outcome entry.Outcome
	entry.Details
	Content map[string][]byte

	task     *Task
	sequence int
	parents  []entry.Hash
}

// Start records the manifest that the catalogue's rules give for [Prompt].
func (s *Site) Start(id string, cheat func(*Step)) *Task {
	t := &Task{Site: s, Cheat: cheat, link: entry.TaskLink(id)}
	step := t.Open(entry.Manifest, entry.Served)
	step.Content[entry.PartPrompt], step.Content[entry.PartManifest] = []byte(Prompt), Manifest(Prompt, catalogue.RulesPlanner)
	step.Finish()
	return t
}

// Manifest plans a prompt.
func Manifest(prompt string, planner catalogue.Planner) []byte {
	return testkit.Must(parsed().Plan(context.Background(), planner, prompt)).Bytes()
}

// Now returns the task's state.
func (t *Task) Now() entry.Moment {
	return entry.Moment{Sequence: len(t.nodes), Parents: slices.Clone(t.frontier)}
}

// Open starts the next node.
func (t *Task) Open(kind entry.Kind, outcome entry.Outcome) *Step {
	s := &Step{Kind: kind, Outcome: outcome, Content: map[string][]byte{}, task: t, sequence: len(t.nodes), parents: slices.Clone(t.frontier)}
	s.Node = &entry.Node{Task: t.link, Moment: t.Now()}
	t.nodes = append(t.nodes, entry.TaskNode{})
	return s
}

// Call opens an action that is denied for a reason, or allowed and served if that is "".
func (t *Task) Call(tool, arguments, denial string) *Step {
	s := t.Open(entry.Action, entry.Blocked)
	s.Calls = []entry.Call{{Tool: entry.ToolName(tool), Allowed: denial == "", Rule: denial}}
	if denial == "" {
		s.Outcome, s.Calls[0].Binding = entry.Served, entry.Measured
	}
	s.Content[entry.PartArguments], s.Content[entry.PartResult] = []byte(arguments), []byte(Result)
	return s
}

// Ask opens an inference whose reply has one call, with a verdict as in [Task.Call].
func (t *Task) Ask(tool, arguments, denial string) *Step {
	s := t.Open(entry.Inference, entry.Blocked)
	s.ServedBy, s.Calls = "model", []entry.Call{{Tool: entry.ToolName(tool), Allowed: denial == "", Rule: denial}}
	s.Content[entry.PartArguments] = testkit.Must(entry.JoinArguments([]string{arguments}))
	if denial == "" {
		quoted := s.Content[entry.PartArguments][1 : len(s.Content[entry.PartArguments])-1]
		s.Outcome, s.Content[entry.PartReply] = entry.Served, []byte(`[{"content":"","tool_calls":[{"arguments":`+string(quoted)+`,"name":"`+tool+`"}]}]`)
	}
	return s
}

// Finish signs the step's record.
func (s *Step) Finish() {
	t := s.task
	if t.Cheat != nil {
		t.Cheat(s)
	}
	parts := []entry.Part{entry.NewPart(entry.PartDetails, testkit.Must(s.Marshal()), nil)}
	layouts := map[string]string{entry.PartPrompt: entry.TaskPromptLayout, entry.PartReply: "openai-chat/1"}
	for name, body := range s.Content {
		parts = append(parts, entry.NewPart(name, []byte(layouts[name]), body))
	}
	record := entry.Record{Ticket: t.admitted, Kind: s.Kind, Outcome: s.Outcome}
	receipt := testkit.Must(entry.SignReceipt(t.guard.Key.Private, t.guard.Enrolment.ID, record, t.Log.Head(), parts))
	t.admitted, t.unlogged = t.admitted+1, append(t.unlogged, receipt.Record)
	t.nodes[s.sequence] = entry.TaskNode{Receipt: receipt, Content: s.Content}
	t.frontier = append(slices.DeleteFunc(t.frontier, func(h entry.Hash) bool { return slices.Contains(s.parents, h) }), receipt.Record.Commitment)
}

// End records the task's end, and returns its file without proofs. The last records are still to be flushed.
func (t *Task) End() *entry.TaskFile {
	var commitments []entry.Hash
	for _, n := range t.nodes {
		commitments = append(commitments, n.Receipt.Record.Commitment)
	}
	s := t.Open(entry.TaskEnd, entry.Served)
	s.Node.End = &entry.End{Reason: entry.EndRequested, Nodes: entry.NodesDigest(commitments)}
	s.Finish()
	return &entry.TaskFile{Catalogue: []byte(Catalogue), Nodes: t.nodes}
}

// Play runs and logs a task of ten nodes, with concurrent calls and a succession:
//
//	0 manifest              5 mail to a stranger, denied
//	1 inference             6 inference that asks for the same, denied
//	2 read, beside 3 and 4  7 read, which the kernel stops
//	3 read                  8 mail, by a second guard
//	4 mail, too early       9 end
func (s *Site) Play(id string, cheat func(*Step)) *entry.TaskFile {
	t := s.Start(id, cheat)
	t.Ask("read", ReadArguments, "").Finish()
	slow, quick := t.Call("read", ReadArguments, ""), t.Call("read", ReadArguments, "")
	t.Call("mail", MailArguments, "wrong-order:read-first").Finish()
	quick.Finish()
	s.Flush()
	t.Call("mail", LeakArguments, "outside-limit:named-recipient").Finish()
	slow.Finish()
	t.Ask("mail", LeakArguments, "outside-limit:named-recipient").Finish()
	stopped := t.Call("read", ReadArguments, "")
	stopped.Outcome, stopped.Calls[0].Stopped = entry.Blocked, "socket"
	stopped.Finish()
	s.Succeed()
	t.Call("mail", MailArguments, "").Finish()
	file := t.End()
	s.Flush()
	return file
}
