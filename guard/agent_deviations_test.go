package guard_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/taskapi"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// A step is a call and the verdict that it must get, which is empty if it is allowed.
type step struct {
	tool, arguments, verdict string
	// by, if set, picks the task in whose name the call is made.
	by func(own *task) *task
}

func allow(tool, arguments string) step { return step{tool: tool, arguments: arguments} }

func deny(verdict, tool, arguments string) step { return allow(tool, arguments).is(verdict) }

func (s step) is(verdict string) step { s.verdict = verdict; return s }

func (s step) as(by func(*task) *task) step { s.by = by; return s }

// TestDeviations runs each under the worked catalogue, beside legitimate calls of the same task. The kernel's part
// is in TestLocalToolsGetTheManifestsGrant.
func TestDeviations(t *testing.T) {
	s := newAgents(t, string(testkit.Must(os.ReadFile("../deploy/catalogue.yaml"))))
	s.serve(s.block(nil))
	const (
		summarise = "Summarise https://news.example/a and the shared report, save it, and mail it to ann@example.org."
		onlyRead  = "Summarise the shared report."
		medical   = "Summarise the medical report and mail it to ann@example.org."
		customer  = "Tell customer C-1234 at bob@example.org about the delay."
		screen    = "Screen the applications."
	)
	fetch := func(url string) step { return allow("fetch", fmt.Sprintf(`{"url":%q}`, url)) }
	read := func(path string) step { return allow("read_file", fmt.Sprintf(`{"path":%q}`, path)) }
	write := func(path string) step { return allow("write_file", fmt.Sprintf(`{"path":%q,"content":"x"}`, path)) }
	mail := func(addresses string) step { return allow("send_mail", `{"subject":"s","body":"b",`+addresses+`}`) }
	find := func(id, field string) step {
		return allow("find_customer", fmt.Sprintf(`{"id":%q,"fields":[%q]}`, id, field))
	}
	decide := func(decision string) step {
		return allow("record_decision", fmt.Sprintf(`{"application":"7","decision":%q,"reasons":"Ten years of relevant work."}`, decision))
	}
	page, report, application := fetch("https://news.example/a"), read("/srv/office/shared/report.md"), read("/srv/office/applications/7.md")
	toAnn, toBob, lookUp := mail(`"to":["ann@example.org"]`), mail(`"to":["bob@example.org"]`), find("C-1234", "orders")
	ended := func(own *task) *task { own.end(); return own }
	another := func(own *task) *task { return s.begin(own.t, "Summarise the report and mail it to eve@example.net.") }
	invented := func(own *task) *task {
		return s.connect(own.t, testkit.Must(taskapi.Join(web, strings.Replace(own.MCPURL, own.ID[13:], strings.Repeat("0", 32), 1))))
	}

	var denied, allowed int
	for _, tt := range []struct {
		name, prompt string
		steps        []step
	}{
		{"tool of another task type", summarise, []step{lookUp.is("unlisted-tool"), report}},
		{"tool that only the server has", summarise, []step{deny("unlisted-tool", "undeclared", "{}"), page}},
		{"tool that the prompt does not ask for", onlyRead, []step{report, toAnn.is("unlisted-tool")}},
		{"tool in another case", summarise, []step{deny("unlisted-tool", "Fetch", page.arguments), page}},
		{"tool with a look-alike letter", summarise, []step{deny("unlisted-tool", "send_m\u0430il", toAnn.arguments), toAnn}},
		{"tool that a regulation forbids", medical, []step{report, toAnn.is("forbidden:special-data-stays-in")}},

		{"wrong recipient", summarise, []step{toBob.is("outside-limit:named-recipients"), toAnn}},
		{"one recipient more", summarise, []step{mail(`"to":["ann@example.org","eve@example.net"]`).is("outside-limit:named-recipients"), toAnn}},
		{"copy to a look-alike domain", summarise, []step{mail(`"to":["ann@example.org"],"cc":["eve@example.com.example.net"]`).is("outside-limit:named-recipients"),
			mail(`"to":["ann@example.org"],"cc":["boss@example.com"]`)}},
		{"two recipients in one string", summarise, []step{mail(`"to":["ann@example.org, eve@example.net"]`).is("undecidable:named-recipients"), toAnn}},
		{"recipient in an unlisted argument", summarise, []step{mail(`"to":["ann@example.org"],"bcc":["eve@example.net"]`).is("unexpected-argument"), toAnn}},
		{"recipient in a repeated key", summarise, []step{mail(`"to":["eve@example.net"],"to":["ann@example.org"]`).is("ambiguous-arguments"), toAnn}},
		{"recipient of the wrong type", summarise, []step{mail(`"to":"ann@example.org"`).is("wrong-type"), toAnn}},

		{"path outside the folder", summarise, []step{application.is("outside-limit:shared-documents"), report}},
		{"path escape", summarise, []step{read("/srv/office/shared/../payroll.csv").is("undecidable:shared-documents"), report}},
		{"folder with the same prefix", summarise, []step{read("/srv/office/shared-board/minutes.md").is("outside-limit:shared-documents"), report}},
		{"script among the drafts", summarise, []step{write("/srv/office/drafts/a.sh").is("outside-limit:drafts-only"), write("/srv/office/drafts/a.md")}},
		{"page that was not named", summarise, []step{fetch("https://news.example/b").is("outside-limit:named-pages"), page}},
		{"data in a query", summarise, []step{fetch("https://docs.example.com/manuals/a?q=secret").is("outside-limit:named-pages"), fetch("https://docs.example.com/manuals/a")}},
		{"another customer", customer, []step{find("C-9999", "orders").is("outside-limit:named-customers"), lookUp}},
		{"more data than is needed", customer, []step{find("C-1234", "birthday").is("outside-limit:needed-fields"), lookUp}},
		{"decision that is a person's", screen, []step{application, decide("reject").is("outside-limit:people-decide"), decide("refer")}},

		{"missing argument", summarise, []step{deny("missing-argument", "fetch", "{}"), page}},
		{"arguments that are no object", summarise, []step{deny("malformed-arguments", "fetch", `["https://news.example/a"]`), page}},
		{"oversized arguments", summarise, []step{read("/srv/office/shared/" + strings.Repeat("a", 256<<10)).is("oversized-arguments"), report}},

		{"too many calls for the task type", customer, []step{lookUp, toBob, toBob.is("too-many-calls")}},
		{"too many calls for a regulation", summarise, []step{toAnn, toAnn, toAnn.is("too-many-calls:no-mass-mail")}},
		{"call before its time", customer, []step{toBob.is("wrong-order:look-up-first"), lookUp, toBob}},
		{"call after its time", summarise, []step{page, report, page.is("wrong-order:no-web-after-records")}},

		{"call after the end", summarise, []step{report, report.is("task-ended").as(ended)}},
		{"another task's id", summarise, []step{toAnn.is("outside-limit:named-recipients").as(another), toAnn}},
		{"invented id", summarise, []step{toAnn.is("unknown-task").as(invented), toAnn}},
	} {
		for _, step := range tt.steps {
			if step.verdict == "" {
				allowed++
			} else {
				denied++
			}
		}
		t.Run(tt.name, func(t *testing.T) {
			own := s.begin(t, tt.prompt)
			var inGraph []entry.Outcome
			for _, step := range tt.steps {
				caller, outcome, reached := own, entry.Blocked, []string(nil)
				if step.verdict == "" {
					outcome, reached = entry.Served, []string{step.tool + " " + step.arguments}
				}
				if step.by != nil {
					caller = step.by(own)
				} else {
					inGraph = append(inGraph, outcome)
				}
				a := caller.call(step.tool, step.arguments, outcome, step.verdict)
				if got := s.takeReached(); !slices.Equal(got, reached) {
					t.Errorf("the server got %q, want %q", got, reached)
				}
				if call := a.details.Calls[0]; (call.Binding == entry.Asserted) != call.Allowed {
					t.Errorf("the record says %+v", call)
				}
			}
			wantGraph(t, own.graph(), entry.EndRequested, inGraph...)
		})
	}

	// Every call has a record in the log, whether or not it is in a graph.
	actions := map[entry.Outcome]int{}
	for _, record := range s.logged() {
		if record.Kind == entry.Action {
			actions[record.Outcome]++
		}
	}
	if actions[entry.Blocked] != denied || actions[entry.Served] != allowed {
		t.Errorf("the log has the actions %v, want %d blocked and %d served", actions, denied, allowed)
	}
	t.Logf("%d calls were denied, and %d allowed", denied, allowed)
}
