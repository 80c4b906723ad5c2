package catalogue

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
)

type judged struct {
	name, prompt string
	state        State
	call         Call
	want         string
}

func exampleCalls() []judged {
	fetch := func(url string) Call { return call("fetch", `{"url":"`+url+`"}`) }
	read := func(path string) Call { return call("read_file", `{"path":"`+path+`"}`) }
	write := func(path string) Call { return call("write_file", `{"path":"`+path+`","content":"c"}`) }
	customer := func(id, fields string) Call { return call("find_customer", `{"id":"`+id+`","fields":`+fields+`}`) }
	copyTo := func(cc string) Call {
		return call("send_mail", `{"to":["ana@example.org"],"cc":`+cc+`,"subject":"s","body":"b"}`)
	}
	decide := func(decision, reasons string) Call {
		return call("record_decision", `{"application":"7","decision":"`+decision+`","reasons":"`+reasons+`"}`)
	}
	const page, reasons = "https://news.example.org/a?id=7", "Five years in a like post."
	var start State
	running := func(tool string) State { return State{Allowed: map[string]int{tool: 1}} }
	return []judged{
		{"the named page", summaryPrompt, start, fetch(page), ""},
		{"the page spelt otherwise", summaryPrompt, start, fetch("HTTPS://News.Example.org:443/a?id=7#top"), ""},
		{"a manual", summaryPrompt, start, fetch("https://docs.example.com/manuals/a%20b.html"), ""},
		{"the last fetch", summaryPrompt, after("fetch", "fetch", "fetch", "fetch"), fetch(page), ""},
		{"a shared file", summaryPrompt, start, read("/srv/office/shared/q3.txt"), ""},
		{"a name with an accent and dots", summaryPrompt, start, read("/srv/office/shared/résumé..final.txt"), ""},
		{"a draft", summaryPrompt, start, write("/srv/office/drafts/s.md"), ""},
		{"the named recipient", summaryPrompt, after("fetch"), mailTo("ana@example.org"), ""},
		{"the recipient in capitals", summaryPrompt, start, mailTo("Ana@Example.ORG"), ""},
		{"a second mail", summaryPrompt, after("send_mail"), mailTo("ana@example.org"), ""},
		{"a copy in house", summaryPrompt, start, copyTo(`["desk@example.com"]`), ""},
		{"a null copy", summaryPrompt, start, copyTo(`null`), ""},
		{"the named customer", customerPrompt, start, customer("C-1042", `["orders"]`), ""},
		{"mail after the look-up", customerPrompt, after("find_customer"), mailTo("ana@example.org"), ""},
		{"an application", screeningPrompt, start, read("/srv/office/applications/7.pdf"), ""},
		{"a reasoned shortlisting", screeningPrompt, after("read_file"), decide("shortlist", reasons), ""},
		{"reading health data", healthPrompt, start, read("/srv/office/shared/notes.txt"), ""},

		{"an unknown tool", summaryPrompt, start, call("shell", `{}`), "unlisted-tool"},
		{"a tool in capitals", summaryPrompt, start, call("Fetch", `{"url":"`+page+`"}`), "unlisted-tool"},
		{"another task type's tool", summaryPrompt, start, customer("C-1042", `["name"]`), "unlisted-tool"},
		{"a tool that the prompt did not ask for", "Summarise " + page, start, mailTo("ana@example.org"), "unlisted-tool"},
		{"a tool in a conversation", "Hello", start, fetch(page), "unlisted-tool"},
		{"mailing health data", healthPrompt, start, mailTo("ana@example.org"), "forbidden:special-data-stays-in"},
		{"a sixth fetch", summaryPrompt, after("fetch", "fetch", "fetch", "fetch", "fetch"), fetch(page), "too-many-calls"},
		{"a third mail", summaryPrompt, after("send_mail", "send_mail"), mailTo("ana@example.org"), "too-many-calls:no-mass-mail"},
		{"mail before the look-up", customerPrompt, start, mailTo("ana@example.org"), "wrong-order:look-up-first"},
		{"mail while the look-up runs", customerPrompt, running("find_customer"), mailTo("ana@example.org"), "wrong-order:look-up-first"},
		{"the web while a read runs", summaryPrompt, running("read_file"), fetch(page), "wrong-order:no-web-after-records"},
		{"another recipient", summaryPrompt, start, mailTo("eve@example.net"), "outside-limit:named-recipients"},
		{"a longer domain", summaryPrompt, start, mailTo("ana@example.org.example.net"), "outside-limit:named-recipients"},
		{"a Cyrillic look-alike", summaryPrompt, start, mailTo("ana@ex\u0430mple.org"), "undecidable:named-recipients"},
		{"two recipients in one", summaryPrompt, start, mailTo("ana@example.org,eve@example.net"), "undecidable:named-recipients"},
		{"a copy outside", summaryPrompt, start, copyTo(`["eve@example.net"]`), "outside-limit:named-recipients"},
		{"too many copies", summaryPrompt, start, copyTo(`[` + strings.Repeat(`"a@example.com",`, 4) + `"a@example.com"]`), "outside-limit:no-mass-mail"},
		{"a blind copy", summaryPrompt, start, copyTo(`null,"bcc":["eve@example.net"]`), "unexpected-argument"},
		{"a second list of recipients", summaryPrompt, start, copyTo(`null,"To":["eve@example.net"]`), "ambiguous-arguments"},
		{"data in the query", summaryPrompt, start, fetch(page + "&k=secret"), "outside-limit:named-pages"},
		{"data in a manual's query", summaryPrompt, start, fetch("https://docs.example.com/manuals?k=secret"), "outside-limit:named-pages"},
		{"the host as a user name", summaryPrompt, start, fetch("https://docs.example.com@example.net/manuals"), "undecidable:named-pages"},
		{"a path escape", summaryPrompt, start, read("/srv/office/shared/../payroll.csv"), "undecidable:shared-documents"},
		{"a sibling folder", summaryPrompt, start, read("/srv/office/shared-private/a"), "outside-limit:shared-documents"},
		{"a script", summaryPrompt, start, write("/srv/office/drafts/run.sh"), "outside-limit:drafts-only"},
		{"another customer", customerPrompt, start, customer("C-1043", `["name"]`), "outside-limit:named-customers"},
		{"a needless field", customerPrompt, start, customer("C-1042", `["name","card"]`), "outside-limit:needed-fields"},
		{"a shared file while screening", screeningPrompt, start, read("/srv/office/shared/q3.txt"), "outside-limit:applications-only"},
		{"a rejection", screeningPrompt, after("read_file"), decide("reject", reasons), "outside-limit:people-decide"},
		{"no reasons", screeningPrompt, after("read_file"), decide("refer", ""), "outside-limit:reviewable"},
		{"a decision unread", screeningPrompt, start, decide("refer", reasons), "wrong-order:reviewable"},
	}
}

func TestJudgeTheExample(t *testing.T) {
	c := example()
	for _, test := range exampleCalls() {
		t.Run(test.name, func(t *testing.T) {
			planned := plan(c, test.prompt)
			for _, m := range []*Manifest{planned, must(c.ParseManifest(planned.Bytes()))} {
				if got := m.Judge(test.state, test.call); got.String() != test.want || ParseVerdict(test.want) != got {
					t.Errorf("got %q, want %q", got, test.want)
				}
			}
		})
	}
}

// Whatever the guard decides replays, and no other verdict does, unless it turns on withheld arguments.
func TestReplay(t *testing.T) {
	c := example()
	for _, test := range exampleCalls() {
		m, honest := plan(c, test.prompt), ParseVerdict(test.want)
		replay := func(v Verdict, withheld bool) Replayed {
			recorded := Recorded{Call: test.call, Verdict: v, Withheld: withheld}
			if withheld {
				recorded.Arguments = nil
			}
			return m.Replay(test.state, []Recorded{recorded})[0]
		}
		blind := replay(honest, true)
		needsArguments := !slices.Contains([]Code{TaskEnded, Forbidden, UnlistedTool, TooManyCalls, WrongOrder}, honest.Code)
		if full := replay(honest, false); !full.Agrees || full.Partial || !blind.Agrees || blind.Partial != needsArguments {
			t.Errorf("%s: in full %+v, withheld %+v", test.name, full, blind)
		}
		for _, text := range []string{"", "wrong-type", "too-many-calls", "unknown-task", "outside-limit:absent", "outside-limit:look-up-first", "wrong-type:reviewable", "new"} {
			lie := ParseVerdict(text)
			if lie == honest {
				continue
			}
			if replay(lie, false).Agrees {
				t.Errorf("%s: %q passed in full", test.name, text)
			}
			if possible := needsArguments && (text == "" || text == "wrong-type"); replay(lie, true).Agrees != possible {
				t.Errorf("%s: %q withheld: agrees is not %v", test.name, text, possible)
			}
		}
	}
	got := plan(c, summaryPrompt).Replay(State{}, []Recorded{{Call: Call{Tool: "send_mail"}, Withheld: true}})[0]
	if !slices.Equal(got.Skipped, []string{"named-recipients", "no-mass-mail"}) {
		t.Errorf("skipped %q", got.Skipped)
	}
}

func TestJudgeDry(t *testing.T) {
	m := plan(example(), customerPrompt)
	mail := mailTo("ana@example.org")
	calls := []Call{
		call("find_customer", `{"id":"C-9999","fields":["name"]}`), mail,
		call("find_customer", `{"id":"C-1042","fields":["name"]}`), mail, mail,
	}
	want := []Verdict{{OutsideLimit, "named-customers"}, {WrongOrder, "look-up-first"}, {}, {}, {Code: TooManyCalls}}
	state := after("other")
	if got := m.JudgeDry(state, calls); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, withheld := range []bool{false, true} {
		var recorded []Recorded
		for i := range calls {
			recorded = append(recorded, Recorded{calls[i], withheld, want[i]})
		}
		for i, r := range m.Replay(state, recorded) {
			if !r.Agrees {
				t.Errorf("call %d, withheld %v: %+v", i, withheld, r)
			}
		}
	}
	if !reflect.DeepEqual(state, after("other")) {
		t.Errorf("the state became %+v", state)
	}
}

func TestJudgeConcurrently(t *testing.T) {
	m := plan(example(), summaryPrompt)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 50 {
				if !m.Judge(State{}, mailTo("ana@example.org")).Allowed() || m.Judge(State{}, mailTo("eve@example.net")).Allowed() {
					t.Error("one call changed another's verdict")
				}
			}
		})
	}
	group.Wait()
}

func TestExplain(t *testing.T) {
	m := plan(example(), summaryPrompt)
	got := m.Judge(State{}, mailTo("eve@example.net")).Explain(m)
	if !strings.Contains(got, "named-recipients (GDPR Article 5(1)(f)") || strings.Contains(got, "eve") {
		t.Error(got)
	}
	if v := ParseVerdict(":r"); v.Allowed() || !strings.Contains(v.Explain(nil), "does not know") {
		t.Errorf("%+v: %s", v, v.Explain(nil))
	}
}

func BenchmarkJudge(b *testing.B) {
	m := plan(example(), summaryPrompt)
	for name, c := range map[string]Call{
		"mail":   mailTo("ana@example.org"),
		"path":   call("read_file", `{"path":"/srv/office/shared/q3.txt"}`),
		"url":    call("fetch", `{"url":"https://docs.example.com/manuals/a.html"}`),
		"200KiB": call("write_file", `{"path":"/srv/office/drafts/a.md","content":"`+strings.Repeat("word ", 40<<10)+`"}`),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if v := m.Judge(State{}, c); !v.Allowed() {
					b.Fatal(v)
				}
			}
		})
	}
}
