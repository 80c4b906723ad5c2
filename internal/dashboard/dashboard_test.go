package dashboard

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/watch"
)

func TestHostileWordsStayTextOnEveryPage(t *testing.T) {
	const hostile = "\"'></title><xss onload=1>\u202e/../{{.}}"
	w := newWorld(t, 1, hostile, "other.example")
	w.Declare(func(d *entry.Declaration) {
		d.Models[0].Name, d.Config = hostile, []byte(`{"<xss>": "<xss>"}`)
	})
	w.Equivocate(w.Boot())
	w.settle()
	w.snapshot.Origin, w.snapshot.Message, w.snapshot.Condition = hostile, hostile, watch.Stale
	w.snapshot.Witnesses = []watch.Other{{Name: hostile, Problem: hostile}}
	w.snapshot.Incidents = []alert.Incident{{Code: hostile, Class: alert.Observation, Message: hostile}}

	paths := []string{"", "rollcall?q=" + url.QueryEscape(hostile)}
	for _, p := range pages {
		paths = append(paths, p.name+"?id="+w.Guards[1].Enrolment.ID.String())
	}
	for _, path := range paths {
		page := w.get(path).says(strings.Replace(hostile, "\u202e", `\u202e`, 1))
		if body := page.Body.String(); strings.Contains(body, "<xss") || strings.Contains(body, "\u202e") {
			t.Errorf("%s holds a name as it came", path)
		}
		if policy := page.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
		for _, target := range page.all(`(?:href|src|action)="([^"]*)"`) {
			if u, err := url.Parse(target); err != nil || u.IsAbs() || strings.HasPrefix(target, "/") {
				t.Errorf("%s refers to %q", path, target)
			} else if strings.HasPrefix(target, "static/") {
				w.get(target)
			}
		}
	}
}

func TestBadAddressesAreExplained(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	w.settle()
	for path, phrase := range map[string]string{
		"rollcall?range=decade":                     `no range called "decade"`,
		"rollcall?from=31/03/2026":                  "Write it as 2026-03-31",
		"rollcall?from=2026-01-02&until=2026-01-01": "must start before it ends",
		"rollcall?from=2020-01-01&until=2021-01-01": "nothing in that range",
		"rollcall?show=odd":                         "no filter",
		"rollcall?page=0":                           "They start at 1",
		"findings?page=99999999999999999999":        "not the number of a page",
		"instance?id=abc":                           "64 hexadecimal digits",
		"reports?period=soon":                       "soon",
	} {
		w.try(path).is(http.StatusBadRequest).says(phrase)
	}
	for path, phrase := range map[string]string{
		"nowhere":                                "no such page",
		"overview?service=gone":                  "no such service",
		"instance?id=" + strings.Repeat("0", 64): "knows no instance",
		"static/layout.html":                     "not found",
	} {
		w.try(path).is(http.StatusNotFound).says(phrase)
	}
	w.get("rollcall?from=0001-01-01&until=9999-12-31")
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
		w.send(httptest.NewRequest(method, "/findings", nil)).is(http.StatusMethodNotAllowed)
	}
	w.Close()
	w.try("rollcall").is(http.StatusInternalServerError).says("could not read its own state")
}

func TestEveryPageWorksBeforeTheFirstRollCall(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	for _, p := range pages {
		if p.name != "instance" {
			w.get(p.name).says("Starting")
		}
	}
	w.audit()
	for _, p := range pages {
		w.get(p.name + "?id=" + w.Guards[0].Enrolment.ID.String()).says("Incomplete")
	}
}

func TestDeclarationsShowWhatChanged(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	w.Declare(func(d *entry.Declaration) { d.Config = []byte(`{"threshold": 0.5}`) })
	w.Boot()
	w.Declare(func(d *entry.Declaration) {
		d.Config, d.Safeguards[0].Binding, d.Unchecked = []byte(`{"threshold": 0.9}`), entry.Asserted, []string{"images"}
	})
	w.Boot()
	for range declarationsPerPage - 1 {
		w.call(1, time.Minute)
		w.Declare(func(d *entry.Declaration) { d.Config, d.ConfigHidden = make([]byte, 32), true })
	}
	w.settle()
	w.get("declarations").says("Changes since serial 2", "Removed config.threshold: 0.5 Added config.threshold: 0.9", "rules Only asserted",
		"Passes unchecked images", "Safeguards not reviewed", "Weaker", "Only a digest").
		follow("Next").says("Serial 1", "rules Measured").omits("Changes since serial 2")
}
