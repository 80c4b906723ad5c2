package graph_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/graph"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tasktest"
	"github.com/rollcall-log/rollcall/verify"
)

var everything = graph.Secrets{Prompts: true, Arguments: true, Results: true}

func prove(t testing.TB, s *tasktest.Site, task *entry.TaskFile) *entry.TaskFile {
	t.Helper()
	s.Flush()
	var err error
	if task.Proofs, err = verify.FetchTask(t.Context(), s.Policy, s.Publish(t.TempDir()), task); err != nil {
		t.Fatal(err)
	}
	return reread(task)
}

func reread(task *entry.TaskFile) *entry.TaskFile {
	return testkit.Must(entry.ParseTaskFile(testkit.Must(task.Marshal())))
}

func pass(t testing.TB, s *tasktest.Site, task *entry.TaskFile) *graph.Graph {
	t.Helper()
	g, err := graph.Check(s.Policy, task)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func fail(t *testing.T, s *tasktest.Site, task *entry.TaskFile, subject verify.Subject, says string) {
	t.Helper()
	_, err := graph.Check(s.Policy, task)
	if failure, ok := errors.AsType[*verify.Error](err); !ok || failure.Subject != subject || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v; want a failure of the %s that says %q", err, subject, says)
	}
}

func TestHonestTask(t *testing.T) {
	s := tasktest.NewSite()
	task := prove(t, s, s.Play("id", nil))
	g := pass(t, s, task)
	var parents [][]int
	for _, n := range g.Nodes {
		parents = append(parents, n.Parents)
	}
	if want := [][]int{{}, {0}, {1}, {1}, {1}, {3, 4}, {2, 5}, {6}, {7}, {8}}; !reflect.DeepEqual(parents, want) {
		t.Errorf("the parents are %v, want %v", parents, want)
	}
	if want := (graph.Counts{Inferences: 2, Actions: 6, Denied: 2, Stopped: 1, Verdicts: 8}); g.Counts != want || !g.Simulated {
		t.Errorf("got %+v, simulated %v; want %+v", g.Counts, g.Simulated, want)
	}
	if len(task.Proofs.Instances) != 2 || len(task.Proofs.Batches) != 3 {
		t.Errorf("the proofs have %d instances and %d batches, want each once", len(task.Proofs.Instances), len(task.Proofs.Batches))
	}
	if len(g.NotReplayed) != 1 || !strings.Contains(g.NotReplayed[0], "kernel stopped in node 7") || !strings.Contains(g.Nodes[5].Calls[0].Reason, "Article 5") {
		t.Errorf("got %q and %+v", g.NotReplayed, g.Nodes[5])
	}
}

// The verdicts come from a model of the catalogue that shares no code with it.
func TestEveryHonestSchedulePasses(t *testing.T) {
	for seed := range uint64(25) {
		random, s := rand.New(rand.NewPCG(seed, 0)), tasktest.NewSite()
		task := s.Start("id", nil)
		var open []*tasktest.Step
		allowed, hasRead := map[string]int{}, false
		verdict := func(tool string) string {
			switch {
			case allowed[tool] >= map[string]int{"read": 3, "mail": 1}[tool]:
				return "too-many-calls"
			case tool == "mail" && !hasRead:
				return "wrong-order:read-first"
			}
			return ""
		}
		for i := 0; i < 30 || len(open) > 0; i++ {
			tool := []string{"read", "mail"}[random.IntN(2)]
			switch choice := random.IntN(12); {
			case i < 30 && choice == 0:
				s.Succeed()
			case i < 30 && choice < 3:
				open = append(open, task.Ask("mail", tasktest.MailArguments, ""))
			case i < 30 && choice < 7:
				step := task.Call(tool, map[string]string{"read": tasktest.ReadArguments, "mail": tasktest.MailArguments}[tool], verdict(tool))
				if open = append(open, step); step.Calls[0].Allowed {
					allowed[tool]++
					step.Outcome = []entry.Outcome{entry.Served, entry.Served, entry.Failed}[random.IntN(3)]
				}
			case len(open) > 0:
				at := random.IntN(len(open))
				step := open[at]
				if denial := verdict("mail"); step.Kind == entry.Inference {
					step.Node.Judged, step.Calls[0].Allowed, step.Calls[0].Rule = new(task.Now()), denial == "", denial
					if denial != "" {
						step.Outcome = entry.Blocked
					}
				}
				step.Finish()
				hasRead = hasRead || (step.Calls[0].Tool == "read" && step.Outcome == entry.Served)
				open = slices.Delete(open, at, at+1)
			}
		}
		file := prove(t, s, task.End())
		checkLanes(t, pass(t, s, file))
		pass(t, s, graph.Withhold(file, everything))
	}
}

func TestEveryChangeOfTheNodesFails(t *testing.T) {
	s := tasktest.NewSite()
	whole, other := prove(t, s, s.Play("id", nil)), s.Play("another", nil)
	// The log has both tasks, so only the graph can tell that a node is foreign.
	whole.Proofs = prove(t, s, &entry.TaskFile{Nodes: slices.Concat(whole.Nodes, other.Nodes)}).Proofs
	pass(t, s, whole)
	with := func(nodes ...[]entry.TaskNode) *entry.TaskFile {
		return &entry.TaskFile{Catalogue: whole.Catalogue, Nodes: slices.Concat(nodes...), Proofs: whole.Proofs}
	}
	nodes, last := whole.Nodes, len(whole.Nodes)-1
	for i := range nodes {
		if i < last {
			fail(t, s, with(nodes[:i], nodes[i+1:]), verify.Task, fmt.Sprintf("node %d is missing", i))
			fail(t, s, with(nodes[:i+1]), verify.Task, "it has no end")
		}
		fail(t, s, with(nodes[:i+1], nodes[i:]), verify.Task, "")
		fail(t, s, with(nodes[:i], other.Nodes[i:i+1], nodes[i+1:]), verify.Task, "belongs to task")
		fail(t, s, with(nodes[:i+1], other.Nodes[3:4], nodes[i+1:]), verify.Task, "")
		for j := range i {
			swapped := with(nodes)
			swapped.Nodes[i], swapped.Nodes[j] = nodes[j], nodes[i]
			fail(t, s, swapped, verify.Task, "out of order")
		}
		for name := range nodes[i].Content {
			changed := reread(whole)
			changed.Nodes[i].Content[name][2] ^= 1
			fail(t, s, changed, verify.Content, fmt.Sprintf("node %d", i))
		}
		for says, alter := range map[string]func(*entry.Receipt){
			"was changed, or":    func(r *entry.Receipt) { r.Record.Outcome = entry.Aborted },
			"was changed, or in": func(r *entry.Receipt) { r.Record.Ticket += 1000 },
			"details":            func(r *entry.Receipt) { r.Opening(entry.PartDetails).Meta[3] ^= 1 },
		} {
			changed := reread(whole)
			alter(changed.Nodes[i].Receipt)
			fail(t, s, changed, verify.Receipt, says)
		}
	}
}

func TestAFileNeedsAllButItsSecrets(t *testing.T) {
	s := tasktest.NewSite()
	whole := prove(t, s, s.Play("id", nil))
	for _, c := range []struct {
		subject verify.Subject
		says    string
		change  func(*entry.TaskFile)
	}{
		{verify.Manifest, "not the one that the declaration names", func(f *entry.TaskFile) { f.Catalogue = append(f.Catalogue, '\n') }},
		{verify.Manifest, "lacks its text", func(f *entry.TaskFile) { delete(f.Nodes[0].Content, entry.PartManifest) }},
		{verify.Task, "sealed", func(f *entry.TaskFile) { f.Nodes[9].Receipt.Parts[0].Opening = nil }},
		{verify.Content, "node 9", func(f *entry.TaskFile) { f.Nodes[9].Content = f.Nodes[8].Content }},
		{verify.Batch, "node 0", func(f *entry.TaskFile) { f.Proofs.Batches = f.Proofs.Batches[1:] }},
		{verify.Enrolment, "node 8", func(f *entry.TaskFile) { f.Proofs.Instances = f.Proofs.Instances[1:] }},
		{verify.InclusionPath, "batch", func(f *entry.TaskFile) { f.Proofs.Batches[1].Index++ }},
		{verify.Checkpoint, "another checkpoint", func(f *entry.TaskFile) {
			s.Log.Append([]byte("later"))
			f.Proofs.Batches[1].Checkpoint = s.Log.Checkpoint()
		}},
		{verify.Unapproved, "", func(*entry.TaskFile) { s.Policy.AllowSimulated = false }},
	} {
		changed := reread(whole)
		c.change(changed)
		fail(t, s, changed, c.subject, c.says)
	}
	whole.Proofs = nil
	if _, err := graph.Check(s.Policy, whole); !errors.Is(err, verify.ErrNoProofs) {
		t.Errorf("without proofs: %v", err)
	}
}

func allow(s *tasktest.Step) { s.Outcome, s.Calls[0].Allowed, s.Calls[0].Rule = entry.Served, true, "" }

func deny(rule string) func(*tasktest.Step) {
	return func(s *tasktest.Step) {
		s.Outcome, s.Calls[0] = entry.Blocked, entry.Call{Tool: s.Calls[0].Tool, Rule: rule}
	}
}

func setManifest(manifest []byte) func(*tasktest.Step) {
	return func(s *tasktest.Step) { s.Content[entry.PartManifest] = manifest }
}

func choosing(calls map[string]int) []byte {
	return tasktest.Manifest(tasktest.Prompt, func(context.Context, *catalogue.Catalogue, string) (catalogue.Choice, error) {
		return catalogue.Choice{Task: "summary", Calls: calls}, nil
	})
}

// Each of these is signed by an approved guard, and is in the log.
func TestAFaultyGuardIsCaught(t *testing.T) {
	const needsSecrets, always = false, true
	honest := tasktest.Manifest(tasktest.Prompt, catalogue.RulesPlanner)
	var first entry.Moment
	for name, c := range map[string]struct {
		node     int
		cheat    func(*tasktest.Step)
		subject  verify.Subject
		says     string
		withheld bool
	}{
		"mails a stranger":           {5, allow, verify.Verdict, "outside-limit:named-recipient", needsSecrets},
		"releases such a reply":      {6, allow, verify.Verdict, "node 6", needsSecrets},
		"mails while reads are open": {4, allow, verify.Verdict, "wrong-order", always},
		"allows an unlisted tool":    {7, func(s *tasktest.Step) { s.Calls[0].Tool = "erase" }, verify.Verdict, "unlisted-tool", always},
		"allows a fourth read":       {8, func(s *tasktest.Step) { s.Calls[0].Tool = "read" }, verify.Verdict, "too-many-calls", always},
		"denies a good call":         {8, deny("too-many-calls"), verify.Verdict, "node 8", always},
		"blames the arguments":       {8, deny("wrong-type"), verify.Verdict, "it is allowed", needsSecrets},
		"blames a rule of order":     {8, deny("outside-limit:read-first"), verify.Verdict, "node 8", always},
		"runs what it denied":        {5, func(s *tasktest.Step) { s.Calls[0].Binding = entry.Measured }, verify.Verdict, "still ran", always},
		"releases what it denied":    {6, func(s *tasktest.Step) { s.Outcome = entry.Flagged }, verify.Verdict, "was released", always},
		"serves what was stopped":    {7, func(s *tasktest.Step) { s.Outcome = entry.Served }, verify.Verdict, "stopped", always},
		"allows with a denial":       {5, func(s *tasktest.Step) { s.Calls[0].Allowed = true }, verify.Verdict, "contradicts", always},
		"acts without a verdict":     {3, func(s *tasktest.Step) { s.Calls = nil }, verify.Verdict, "0 calls", always},
		"skips a reply's call": {1, func(s *tasktest.Step) {
			s.Calls = nil
			delete(s.Content, entry.PartArguments)
		}, verify.Verdict, "other tool calls", needsSecrets},
		"judges other arguments": {1, func(s *tasktest.Step) { s.Content[entry.PartArguments] = []byte(`["{\"path\":\"b\"}"]`) }, verify.Verdict, "other tool calls", needsSecrets},
		"loses arguments":        {1, func(s *tasktest.Step) { s.Content[entry.PartArguments] = []byte(`[]`) }, verify.Verdict, "of 0 calls", needsSecrets},

		"widens a count":        {0, setManifest(bytes.Replace(honest, []byte(`"calls":1`), []byte(`"calls":2`), 1)), verify.Manifest, "narrow", always},
		"weakens a rule":        {0, setManifest(bytes.Replace(honest, []byte("args.to in"), []byte("true || args.to in"), 1)), verify.Manifest, "narrow", always},
		"adds a recipient":      {0, setManifest(tasktest.Manifest(tasktest.Prompt+" or bob@example.com", catalogue.RulesPlanner)), verify.Manifest, "", needsSecrets},
		"overrules its planner": {0, setManifest(choosing(map[string]int{"read": 2, "mail": 1})), verify.Manifest, "rules give", needsSecrets},

		"goes on after a block":   {0, func(s *tasktest.Step) { s.Outcome = entry.Blocked }, verify.Task, "never started", always},
		"has a second manifest":   {3, func(s *tasktest.Step) { s.Kind = entry.Manifest }, verify.Task, "of the kind", always},
		"links nothing":           {3, func(s *tasktest.Step) { s.Node = nil }, verify.Task, "no task", always},
		"has no parent":           {3, func(s *tasktest.Step) { s.Node.Parents = nil }, verify.Task, "0 parents", always},
		"names an unknown parent": {3, func(s *tasktest.Step) { s.Node.Parents = []entry.Hash{{1}} }, verify.Task, "not among", always},
		"forgets a parent":        {6, func(s *tasktest.Step) { s.Node.Parents = s.Node.Parents[:1] }, verify.Task, "does not come after node 2", always},
		"goes back in time":       {7, func(s *tasktest.Step) { s.Node.Parents = first.Parents }, verify.Task, "leave out", always},
		"judges in the past":      {6, func(s *tasktest.Step) { s.Node.Judged = &entry.Moment{Sequence: 7, Parents: first.Parents} }, verify.Task, "never had", always},
		"judges after the end":    {6, func(s *tasktest.Step) { s.Node.Judged = &entry.Moment{Sequence: 10} }, verify.Task, "never had", always},
		"judges an action later":  {3, func(s *tasktest.Step) { s.Node.Judged = &s.Node.Moment }, verify.Task, "only an inference", always},
		"commits to other nodes":  {9, func(s *tasktest.Step) { s.Node.End.Nodes[0]++ }, verify.Task, "other nodes", always},
	} {
		t.Run(name, func(t *testing.T) {
			s := tasktest.NewSite()
			task := prove(t, s, s.Play("id", func(step *tasktest.Step) {
				if step.Node.Sequence == 1 {
					first = step.Node.Moment
				}
				if step.Node.Sequence == c.node {
					c.cheat(step)
				}
			}))
			fail(t, s, task, c.subject, c.says)
			if g, err := graph.Check(s.Policy, graph.Withhold(task, everything)); c.withheld && err == nil {
				t.Error("withholding hides it")
			} else if err == nil && (g.Counts.Partial == 0 || !strings.Contains(g.NotReplayed[0], "lacks the prompt")) {
				t.Errorf("withholding hides it, and the result does not say what it could not replay: %q", g.NotReplayed)
			}
		})
	}
}

func TestAModelPlannerIsHeldOnlyToTheCatalogue(t *testing.T) {
	s := tasktest.NewSite(func(d *entry.Declaration) { d.Agents.Planner.Name = "model" })
	task := s.Start("id", nil)
	g := pass(t, s, prove(t, s, task.End()))
	if len(g.NotReplayed) != 1 || !strings.Contains(g.NotReplayed[0], "a model made it") {
		t.Errorf("got %q", g.NotReplayed)
	}
}

func TestASuccessorKeepsTheCatalogue(t *testing.T) {
	for says, edit := range map[string]func(*entry.Declaration){
		"another catalogue": func(d *entry.Declaration) { d.Agents.Catalogue[0]++ },
		"has no catalogue":  func(d *entry.Declaration) { d.Agents = nil },
	} {
		s := tasktest.NewSite()
		task := s.Start("id", nil)
		s.Succeed(edit)
		fail(t, s, prove(t, s, task.End()), verify.Manifest, says)
	}
}

func TestFetchingATask(t *testing.T) {
	s := tasktest.NewSite()
	task := s.Start("id", nil)
	s.Flush()
	file := task.End()
	if _, err := verify.FetchTask(t.Context(), s.Policy, s.Publish(t.TempDir()), file); !errors.Is(err, verify.ErrPending) {
		t.Errorf("before the end is logged: %v", err)
	}
	s.Flush(func(records []entry.Record) { records[0].Outcome = entry.Failed })
	fail(t, s, prove(t, s, file), verify.Equivocation, "node 1")

	file.Nodes[0].Receipt.Record.Ticket = 77
	_, err := verify.FetchTask(t.Context(), s.Policy, s.Publish(t.TempDir()), file)
	if failure, ok := errors.AsType[*verify.Error](err); !ok || failure.Subject != verify.Receipt {
		t.Errorf("a forged receipt: %v", err)
	}
}

func TestARevocationStrikesATask(t *testing.T) {
	s := tasktest.NewSite()
	s.Policy.Rulers = s.Policy.Verifiers
	task := prove(t, s, s.Play("id", nil))
	check := func() (*graph.Graph, error) {
		return graph.CheckRecent(t.Context(), testkit.Must(verify.ReadRecent(t.Context(), s.Policy, s.Publish(t.TempDir()))), task)
	}
	if g, err := check(); err != nil || slices.ContainsFunc(g.Caveats(s.Policy, "Look."), func(note string) bool { return strings.Contains(note, "Look.") }) {
		t.Fatalf("before the revocation: %v", err)
	}
	s.Log.Add(&entry.Ruling{Revokes: true, Subject: entry.Subject{Kind: entry.SubjectInstance, ID: task.Nodes[9].Receipt.Instance}}, testkit.Verifier)
	_, err := check()
	if failure, ok := errors.AsType[*verify.Error](err); !ok || failure.Subject != verify.Revoked || !strings.Contains(err.Error(), "node 8") {
		t.Errorf("got %v", err)
	}
}

func TestWithholding(t *testing.T) {
	s := tasktest.NewSite()
	whole := prove(t, s, s.Play("id", nil))
	before := testkit.Must(whole.Marshal())
	for bits := range 8 {
		secrets := graph.Secrets{Prompts: bits&1 != 0, Arguments: bits&2 != 0, Results: bits&4 != 0}
		shown := reread(graph.Withhold(whole, secrets))
		for secret, withheld := range map[string]bool{"Summarise the": secrets.Prompts, "minutes.txt": secrets.Arguments, "the board met": secrets.Results} {
			found := false
			for i, node := range whole.Nodes {
				for name, body := range node.Content {
					if bytes.Contains(body, []byte(secret)) {
						found = found || shown.Nodes[i].Content[name] != nil || shown.Nodes[i].Receipt.Opening(name) != nil
					}
				}
			}
			if found == withheld {
				t.Errorf("%+v: %q or its salt is in the file: %v", secrets, secret, found)
			}
		}
		g := pass(t, s, shown)
		said := strings.Join(g.NotReplayed, " ")
		// Node 4 fails on order, which needs no arguments.
		if strings.Contains(said, "lacks the prompt") != secrets.Prompts || (g.Counts.Partial == 7) != secrets.Arguments ||
			(strings.Contains(said, "nodes 1, 2, 3, 5, 6, 7, 8.") && strings.Contains(said, "named-recipient")) != secrets.Arguments {
			t.Errorf("%+v: got %+v and %q", secrets, g.Counts, said)
		}
		// The reply of node 6 was not released.
		if strings.Contains(said, "no readable reply of node 1.") != (bits != 0) {
			t.Errorf("%+v: of the replies, it says %q", secrets, said)
		}
		if !graph.Covers(whole, shown) || graph.Covers(shown, whole) != (bits == 0) {
			t.Errorf("%+v: the wrong file covers the other", secrets)
		}
	}
	if !bytes.Equal(before, testkit.Must(whole.Marshal())) {
		t.Error("the original was changed")
	}
}

// FuzzDetails signs and logs any details for one node, which a change of the file's bytes could never get past the proofs.
func FuzzDetails(f *testing.F) {
	f.Add(uint8(6), uint8(entry.Inference), uint8(entry.Blocked), []byte(`{"node":{"judged":{"sequence":-1}}}`))
	f.Add(uint8(3), uint8(entry.Action), uint8(entry.Served), []byte(`{"calls":[{"tool":"read","allowed":true,"stopped":"<b>"}]}`))
	f.Add(uint8(0), uint8(entry.Manifest), uint8(entry.Served), []byte(`{"node":{"judged":{"sequence":0}}}`))
	f.Add(uint8(9), uint8(entry.TaskEnd), uint8(entry.Served), []byte(`{"verdicts":[{"on":"\u0000]]>"}],"node":{"end":{"reason":"\"\\"}}}`))
	f.Fuzz(func(t *testing.T, node, kind, outcome uint8, patch []byte) {
		if len(patch) > 2000 {
			return
		}
		s := tasktest.NewSite()
		task := s.Play("id", func(step *tasktest.Step) {
			if step.Node.Sequence == int(node%10) {
				step.Kind, step.Outcome = entry.Kind((kind-1)%4+1), entry.Outcome((outcome-1)%5+1)
				_ = json.Unmarshal(patch, &step.Details) // What it set before an error is input too.
				if _, err := step.Marshal(); err != nil {
					t.Skip()
				}
			}
		})
		g, err := graph.Check(s.Policy, prove(t, s, task))
		if err == nil {
			svgTexts(t, g.SVG())
			dotTexts(t, g.DOT())
		} else if _, ok := errors.AsType[*verify.Error](err); !ok && !errors.Is(err, entry.ErrUnsupported) {
			t.Errorf("the error %v names no check", err)
		}
	})
}

func BenchmarkLargestTask(b *testing.B) {
	s := tasktest.NewSite()
	task := s.Start("id", nil)
	for chunk := range slices.Chunk(make([]*tasktest.Step, entry.MaxNodes-2), entry.MaxParents) {
		for i := range chunk {
			chunk[i] = task.Call("erase", tasktest.ReadArguments, "unlisted-tool")
		}
		for _, step := range chunk {
			step.Finish()
		}
		s.Flush()
	}
	file := testkit.Must(prove(b, s, task.End()).Marshal())
	var picture []byte
	for b.Loop() {
		picture = pass(b, s, testkit.Must(entry.ParseTaskFile(file))).SVG()
	}
	b.ReportMetric(float64(len(file))/1e6, "file-MB")
	b.ReportMetric(float64(len(picture))/1e6, "SVG-MB")
}
