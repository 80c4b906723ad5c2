package dashboard

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestTheGridShowsEachEpochAndPutsTroubleFirst(t *testing.T) {
	w := newWorld(t, 6, "chat.example")
	g := slices.Clone(w.Guards)
	w.call(3, time.Minute)
	g[1].Withhold(1)
	g[2].Silent = true
	w.Retire(g[5])
	w.call(2, time.Minute)
	g[3].Silent = true
	w.Equivocate(g[4])
	w.call(3, time.Minute)
	g[2].Silent = false
	w.Boot()
	w.settle()

	page := w.get("rollcall").says("One column is one epoch", "In trouble (4)", "Running (5)", "Closed (1)")
	// The first column is closed by the second roll call, and an epoch is due once two more have followed it.
	want := []string{
		"..GGVLLLLL???",
		"....V.....???",
		"....LLLLLL???",
		"..GGGGGGGG???",
		"..llll....???",
		"-...???",
		"..........???",
		"...-",
	}
	if got := page.strips(); !slices.Equal(got, want) {
		t.Errorf("the grid is\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	page.follow("Instance "+g[3].Enrolment.ID.Short()).says("No answer: at most 256 unaccounted", "A guard stopped answering")
	page.follow("Instance "+g[5].Enrolment.ID.Short()).says("Closed", "Unaccounted 0 requests")
}

func TestARevokedInstanceIsAViolation(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	w.Guards[0].Serve(5, entry.Served)
	w.call(3, time.Minute)
	w.revoke(w.Guards[0].Enrolment.ID)
	w.settle()
	page := w.get("rollcall").says("Unapproved 5", "Served 0")
	if got := page.strips(); len(got) != 2 || strings.Trim(got[1], "V") != "" {
		t.Errorf("the grid is %q", got)
	}
}

func (w *world) revoke(instance entry.Hash) {
	w.log.Add(&entry.Ruling{Revokes: true, Service: w.Service, Subject: entry.Subject{Kind: entry.SubjectInstance, ID: instance}}, testkit.Verifier)
}

func TestZoomingFromAYearToOneEpochKeepsTheTrouble(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	w.call(300, day)
	w.call(200, time.Minute)
	w.Guards[0].Withhold(1)
	w.Guards[0].Serve(9, entry.Blocked)
	w.call(4, time.Minute)
	w.Guards[0].Release()
	w.call(200, time.Minute)
	w.call(64, day)
	w.audit()

	page := w.get("rollcall").says("In trouble (0)", "Blocked 0").follow("Year").says("One column is 7 days")
	for zooms := 0; !strings.Contains(page.text(), "One column is one epoch"); zooms++ {
		at := strings.Index(page.says("In trouble (1)", "Blocked 9").strips()[0], "l")
		if at < 0 || zooms == 3 {
			t.Fatalf("after %d zooms the grid is %q", zooms, page.strips())
		}
		page = w.get(page.all(`<a href="([^"]*)" tabindex="-1">`)[at])
	}
	if row := page.says("Late, since cured: Epochs").strips()[0]; strings.Trim(row, ".") != "lll" {
		t.Errorf("the epochs are %q", row)
	}
	page.follow("← Earlier").says("In trouble (0)").follow("Later").says("In trouble (1)").follow("Zoom out").says("In trouble (1)")
}

func TestEveryRangeShowsAllOfItsTraffic(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	// Some roll calls share a second.
	for _, apart := range []time.Duration{0, 0, time.Second, 0, time.Hour, 400 * time.Millisecond, day, time.Second, 0} {
		for range 4 {
			w.Guards[0].Serve(1, entry.Flagged)
			w.call(1, apart)
		}
	}
	for range 2 {
		w.audit()
		for _, query := range []string{"range=all", "range=week", "from=2020-01-01", "until=2030-01-01T00:00", "from=2026-01-01T01:00:00%2B01:00"} {
			w.get("rollcall?" + query).says("Flagged 36")
		}
		w.call(maxColumns, time.Second)
	}
}

func TestPagingAndSearchReachEveryInstanceOnce(t *testing.T) {
	w := newWorld(t, 2*rowsPerPage+3, "chat.example")
	w.settle()
	var seen []string
	page := w.get("rollcall")
	for ; len(page.links("Next")) > 0; page = page.follow("Next") {
		seen = append(seen, page.links("Instance ")...)
	}
	seen = append(seen, page.says("51 to 53 of 53").links("Instance ")...)
	if slices.Sort(seen); len(seen) != len(w.Guards) || len(slices.Compact(seen)) != len(w.Guards) {
		t.Errorf("the pages have %d rows for %d instances", len(seen), len(w.Guards))
	}
	w.get("rollcall?page=99").says("51 to 53")
	id := w.Guards[7].Enrolment.ID
	w.get("rollcall?q=+"+strings.ToUpper(id.Short())).says("All (1)", id.Short())
	w.get("rollcall?q=nothing").says("No instance matches")
	w.get("declarations").follow("Its instances").says("All (53)")
}
