package exhibit_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

var ruler = testkit.NewKey("ruler.example")

// A world is a log with one declaration, and a policy that accepts it.
type world struct {
	*testkit.Log
	t           testing.TB
	provider    *testkit.Provider
	policy      *policy.Policy
	declaration *entry.Entry
	elsewhere   [][]byte
}

func newWorld(t testing.TB) *world {
	w := &world{Log: testkit.NewLog(3), t: t, provider: testkit.NewProvider("provider.example", "chat.example")}
	w.policy = w.Trust(w.provider)
	w.declare(func(*entry.Declaration) {})
	return w
}

func (w *world) service() *policy.Service { return w.policy.Services[0] }
func (w *world) next() uint64             { return w.Head().Size }
func (w *world) enrol() *testkit.Instance { return w.provider.Enrol(w.Log, w.declaration) }

func (w *world) declare(edit func(*entry.Declaration)) {
	d := w.provider.Declaration(w.Log)
	d.Serial = w.next() + 1
	edit(d)
	w.declaration = w.Add(d, w.provider.Key)
}

func (w *world) call(after time.Duration) {
	w.Now = w.Now.Add(after)
	w.Add(w.Nonce(), testkit.Verifier)
}

func (w *world) calls(n int) {
	for range n {
		w.call(time.Second)
	}
}

func (w *world) send(inst *testkit.Instance, tickets []uint64, edits ...func(*entry.Batch)) *entry.Entry {
	b := inst.Batch(w.Log, 100, tickets...)
	for _, edit := range edits {
		edit(b)
	}
	return w.Add(b, inst.Key)
}

func (w *world) trustRuler() {
	w.policy.Rulers = []policy.Ranged[entry.PublicKey]{{Value: ruler.Public}}
}

func (w *world) revoke(inst *testkit.Instance, from uint64) {
	w.Add(&entry.Ruling{Revokes: true, From: from, Subject: entry.Subject{Kind: entry.SubjectInstance, ID: inst.Enrolment.ID}}, ruler)
}

func (w *world) approve(by testkit.Key) {
	w.Add(&entry.Ruling{Service: w.provider.Service, Subject: entry.Subject{Kind: entry.SubjectDeclaration, ID: w.declaration.ID}}, by)
}

// enrolWithBlob logs an enrolment whose evidence is in a blob, and that blob if it is told to.
func (w *world) enrolWithBlob(logged bool) *testkit.Instance {
	key, body := w.provider.Enrolment(w.Log, w.declaration)
	blob := testkit.Sign(&entry.Blob{Service: w.provider.Service, Data: body.Evidence}, w.provider.EnrolmentKey)
	if body.Evidence, body.EvidenceFile = nil, (entry.File{blob.ID}); logged {
		w.Append(blob.Leaf)
	}
	return &testkit.Instance{Key: key, Enrolment: w.Add(body, key, w.provider.EnrolmentKey)}
}

func receiptOf(inst *testkit.Instance, ticket uint64, head entry.Head) *entry.Receipt {
	parts := []entry.Part{entry.NewPart(entry.PartResponse, entry.ResponseMeta{Status: 200}.Marshal(), []byte("a reply"))}
	record := entry.Record{Ticket: ticket, Kind: entry.Inference, Outcome: entry.Served}
	return testkit.Must(entry.SignReceipt(inst.Key.Private, inst.Enrolment.ID, record, head, parts))
}

// otherLog returns a second history of the same log.
func otherLog(size uint64) *testkit.Log {
	l := testkit.NewLog(3)
	for i := range size {
		l.Append([]byte{byte(i)})
	}
	return l
}

func (w *world) audit() *audit.Report {
	view := audit.View{Tree: w.Log, Checkpoint: &policy.Checkpoint{Head: w.Head()}}
	for _, signed := range w.elsewhere {
		view.Elsewhere = append(view.Elsewhere, testkit.Must(w.policy.OpenSigned(signed)))
	}
	auditor := testkit.Must(audit.New(w.policy, testkit.Store{}))
	if err := auditor.Append(context.Background(), w.Log, w.Leaves); err != nil {
		w.t.Fatal(err)
	}
	return testkit.Must(auditor.Report(context.Background(), view))
}

func (w *world) proofFindings() []audit.Finding {
	return slices.DeleteFunc(w.audit().Findings, func(f audit.Finding) bool { return f.Class != audit.Proof })
}

// export returns the exhibit of the audit's only proof finding, as it is read back from its file.
func (w *world) export() *exhibit.Exhibit {
	w.t.Helper()
	findings := w.proofFindings()
	if len(findings) != 1 {
		w.t.Fatalf("the audit found %+v, want one proof finding", findings)
	}
	x, err := exhibit.NewExporter(w.policy, w.Files(), nil, w.audit()).Export(context.Background(), findings[0])
	if err != nil {
		w.t.Fatal(err)
	}
	return testkit.Must(exhibit.Parse(testkit.Must(x.Marshal())))
}

// everything returns an exhibit with every entry of the log and its newest prefixes, from which to pick.
func (w *world) everything() *exhibit.Exhibit {
	x := &exhibit.Exhibit{Format: "rollcall-exhibit/1", Checkpoint: string(w.Checkpoint())}
	tree := log.NewTree(w.Files(), w.Head())
	for i := range w.next() {
		x.Entries = append(x.Entries, exhibit.Leaf{Index: i, Data: w.Leaves[i], Path: w.Inclusion(i, w.next(), nil).Path})
		if i > 0 {
			x.Prefixes = append(x.Prefixes, exhibit.Prefix{Head: entry.Head{Size: i, Root: testkit.Must(w.RootAt(context.Background(), i))},
				Path: testkit.Must(tree.ConsistencyProof(context.Background(), i))})
		}
	}
	x.Prefixes = x.Prefixes[max(0, len(x.Prefixes)-16):]
	return x
}

func expect(t testing.TB, r *exhibit.Result, verdict exhibit.Verdict, says string) {
	t.Helper()
	if text := r.Statement + strings.Join(r.Open, "\n"); r.Verdict != verdict || !strings.Contains(text, says) {
		t.Errorf("got %s: %s; want %s and %q", r.Verdict, text, verdict, says)
	}
	if verdict == exhibit.NotProved && len(r.Keys) > 0 {
		t.Errorf("a file that proves nothing names %v", r.Keys)
	}
}
