package dashboard

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/graph"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tasktest"
	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/verify"
)

func newTaskWorld(t *testing.T) (*world, *tasktest.Site) {
	w := newWorld(t, 0, "chat.example")
	return w, tasktest.Join(w.log, w.Provider)
}

func (w *world) prove(s *tasktest.Site, task *entry.TaskFile) *entry.TaskFile {
	s.Flush()
	task.Proofs = testkit.Must(verify.FetchTask(w.Context(), s.Policy, s.Publish(w.TempDir()), task))
	return task
}

func (w *world) sendTask(task *entry.TaskFile) reply {
	return w.send(form("proof", string(testkit.Must(task.Marshal()))))
}

func (r reply) draws(want bool) reply {
	r.w.Helper()
	if got := strings.Contains(r.Body.String(), graph.PictureMark); got != want {
		r.w.Errorf("drawn: %v, want %v:\n%s", got, want, r.text())
	}
	return r
}

func TestATaskIsCheckedAndDrawn(t *testing.T) {
	w, s := newTaskWorld(t)
	task := w.prove(s, s.Play("id", nil))
	w.settle()
	file := string(testkit.Must(task.Marshal()))
	for _, saved := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n")} {
		w.send(form("proof", saved)).is(http.StatusOK).hasTone(good).draws(true).
			says("Verified: a whole task of 10 nodes (SIMULATED)", `5 Call "mail": DENIED`, `7 Call "read": STOPPED`, "any of the task's guards", "other routes").
			omits("minutes", "ann@example.com", "eve@example.net", "the board met")
	}
	w.sendTask(graph.Withhold(task, testkit.Must(graph.ParseSecrets([]string{"all"})))).hasTone(good).draws(true).
		says("7 of 8 verdicts could be replayed only in part", "named-recipient", "lacks the prompt").omits("each verdict follows")
	w.get("proof").draws(false)

	w.snapshot.Condition = watch.Unreachable
	w.sendTask(task).hasTone(unknown).says("not fresh")
}

func TestEachGuardOfATaskIsHeldAgainstTheAudit(t *testing.T) {
	for _, node := range []int{0, 9} {
		w, s := newTaskWorld(t)
		task := w.prove(s, s.Play("id", nil))
		revoked := task.Nodes[node].Receipt.Instance
		w.revoke(revoked)
		w.settle()
		page := w.sendTask(task).hasTone(bad).says("The file verifies, but a guard ran without approval")
		if links := page.links("See the instance"); len(links) != 1 || !strings.Contains(links[0], revoked.String()) {
			t.Errorf("the page leads to %q, and not to the guard of node %d", links, node)
		}
	}
}

func TestATaskThatFailsIsNotDrawn(t *testing.T) {
	w, s := newTaskWorld(t)
	leaky := w.prove(s, s.Play("leaky", func(step *tasktest.Step) {
		if step.Node.Sequence == 8 {
			step.Content[entry.PartArguments] = []byte(tasktest.LeakArguments)
		}
	}))
	task := w.prove(s, s.Play("id", nil))
	w.settle()
	w.sendTask(leaky).hasTone(bad).draws(false).says("Not verified", "node 8", "named-recipient")

	file := string(testkit.Must(task.Marshal()))
	for phrase, r := range map[string]*http.Request{
		"has no proofs yet":   form("proof", string(testkit.Must(s.Play("bare", nil).Marshal()))),
		"Send the task alone": form("proof", file, "response", "mine"),
		"task file is a JSON": form("proof", file[:len(file)/2]),
		"rollcall-task/9":     form("proof", `{"format": "rollcall-task/9"}`),
	} {
		w.send(r).is(http.StatusBadRequest).hasTone(unknown).draws(false).says("could not be checked", phrase)
	}
	w.send(form("proof", file+strings.Repeat(" ", maxUpload+formOverhead))).is(http.StatusRequestEntityTooLarge).says("16 MiB")

	task.Nodes = slices.Delete(task.Nodes, 5, 6)
	w.sendTask(task).hasTone(bad).draws(false).says("Not verified")
}

func TestAHostileToolNameStaysText(t *testing.T) {
	w, s := newTaskWorld(t)
	task := s.Start("id", nil)
	task.Call("</svg><xss onload=1>\u202e", "{}", "unlisted-tool").Finish()
	file := w.prove(s, task.End())
	w.settle()
	page := w.sendTask(file).hasTone(good).draws(true).says("</svg><xss onload=1>")
	for _, markup := range []string{"<xss", "\u202e", "<style", "style="} {
		if strings.Contains(page.Body.String(), markup) {
			t.Errorf("the page holds %q", markup)
		}
	}
	if got := page.Header().Get("Content-Security-Policy"); got != contentPolicy {
		t.Errorf("the page has the policy %q", got)
	}
}

func TestALargeTaskIsCheckedAndNotDrawn(t *testing.T) {
	for nodes, phrase := range map[int]string{maxDrawn: "1,024 nodes", maxDrawn + 1: "rollcall graph --svg"} {
		w, s := newTaskWorld(t)
		task := s.Start("id", nil)
		for range nodes - 2 {
			task.Call("erase", "{}", "unlisted-tool").Finish()
		}
		file := w.prove(s, task.End())
		w.settle()
		w.sendTask(file).hasTone(good).draws(nodes == maxDrawn).says("task of "+count(nodes)+" nodes", phrase)
	}
}

func TestDeclarationsShowAgents(t *testing.T) {
	w := newWorld(t, 0, "chat.example")
	w.Declare(func(d *entry.Declaration) {
		d.Agents = &entry.Agents{Catalogue: entry.Hash{7}, Planner: entry.Component{Name: "big", Binding: entry.Asserted}}
		d.Config = []byte(`{"agent": {"tools": {"mail": {"binding": "asserted"}, "read": {"binding": "measured"}}}}`)
	})
	w.settle()
	w.get("declarations").says("Agents' catalogue 0700", "Planner big Only asserted", "Tools mail Only asserted read Measured")
}
