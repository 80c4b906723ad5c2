package report

import (
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
)

func withTools(tools string) string {
	return strings.Replace(strictConfig, "{", `{"agent":{"tools":{`+tools+`}},`, 1)
}

const (
	localMail  = `"mail":{"binding":"measured"},"read":{"binding":"measured"}`
	remoteMail = `"mail":{"binding":"asserted"},"read":{"binding":"measured"}`
)

func TestAssertedPlannerAndToolsAreListed(t *testing.T) {
	agents := func(d *entry.Declaration) {
		d.Agents = &entry.Agents{Catalogue: entry.Hash{7}, Planner: entry.Component{Name: "big", Binding: entry.Asserted}}
	}
	s := newSite(t, "chat.example")
	s.deploy(withTools(remoteMail), agents)
	s.days(3)
	s.salt = entry.Hash{1}
	s.deploy(withTools(remoteMail), agents)
	s.days(3)
	d := s.january()
	equal(t, "in clear", d.Report.Declarations[0].Asserted, []string{"chat.example model", "harm", "big", "mail"})
	equal(t, "hidden", d.Report.Declarations[1].Asserted, []string{"chat.example model", "harm", "big"})
	for _, file := range [][]byte{signed(t, d, htmlKind), signed(t, d, csvKind)} {
		for _, phrase := range []string{"catalogue 070000000000", "any may be only asserted"} {
			if !strings.Contains(string(file), phrase) {
				t.Errorf("a report does not say %q", phrase)
			}
		}
	}
}

func TestAToolThatLeavesTheEnclaveIsWeaker(t *testing.T) {
	tools := func(list string) func(*entry.Declaration) {
		return func(d *entry.Declaration) { d.Config = []byte(withTools(list)) }
	}
	equal(t, "same name", changesAfter(tools(localMail), tools(remoteMail))[0], Change{Weaker, `The tool "mail" was measured, and is now asserted.`})
	equal(t, "new name", changesAfter(tools(localMail), tools(strings.Replace(remoteMail, "mail", "post", 1)))[0].Effect, Weaker)
	for _, c := range changesAfter(tools(remoteMail), tools(localMail+`,"write":{"binding":"measured"}`)) {
		if c.Effect == Weaker {
			t.Errorf("more measured tools gave %q", c)
		}
	}
}
