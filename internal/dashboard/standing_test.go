package dashboard

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

const complete = "Complete: every admitted request has a record"

func TestTheVerdictFollowsTheAudit(t *testing.T) {
	w := newWorld(t, 2, "chat.example")
	w.get("").hasTone(unknown).says("The monitor is reading the log", "Not known", "No roll call yet")
	w.call(1, time.Minute)
	w.audit()
	w.get("").hasTone(unknown).says("Incomplete", "No roll call is due yet", "Not known")
	w.get("findings").says("Nothing is known yet").omits("No findings")

	w.Guards[0].Serve(300, entry.Served)
	w.Guards[1].Serve(2, entry.Blocked)
	w.settle()
	w.get("").hasTone(good).says(complete, "SIMULATED", "Unaccounted 0", "Complete through 00:04:00 UTC", "on record 302 2 blocked", "Fresh")

	w.Guards[0].Withhold(3)
	w.settle()
	w.get("").hasTone(warn).says("At most 3 requests unaccounted", "Audited through").omits("Complete")
	w.get("findings").says("Missing tickets 300–302").omits("Download the evidence")

	w.Equivocate(w.Guards[1])
	w.settle()
	w.get("").hasTone(bad).says("Violated: a guard signed two stories", "At most 3")
	links := w.get("findings").links("Download the evidence")
	if len(links) != 1 || w.evidence[strings.TrimPrefix(links[0], "logs/log/evidence/")] == nil {
		t.Errorf("the evidence is linked as %q", links)
	}
	clear(w.evidence)
	w.get("findings").says("has not saved the evidence").omits("Download the evidence")
}

func TestNoPageLooksWellOverAnOldView(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	w.settle()
	doubted := func(headline string) {
		t.Helper()
		for _, p := range pages {
			page := w.get(p.name + "?id=" + w.Guards[0].Enrolment.ID.String())
			if icon := page.all(`id="favicon" href="static/(\w+)`); slices.Contains(icon, string(good)) || strings.HasPrefix(page.text(), "Complete") {
				t.Errorf("%s looks well under %q", p.name, headline)
			}
			page.says(headline).omits(complete)
		}
	}
	for condition, v := range views {
		if w.snapshot.Condition = condition; condition != watch.Following {
			doubted(v.Headline)
		}
	}
	w.snapshot.Condition = "of a later release"
	doubted("The state of the log is not known")

	w.snapshot.Condition = watch.Following
	w.get("").hasTone(good)
	w.log.Now = w.log.Now.Add(3 * time.Minute)
	doubted("The monitor has stopped reading the log")
}

func TestAViolationOutranksAnOldViewAndDoesNotHideIt(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	w.log.Append([]byte("rubbish"))
	w.settle()
	w.snapshot.Condition = watch.Unreachable
	w.get("").hasTone(bad).says("Violated: the log holds an invalid entry", "The log cannot be reached", "When last known")
	w.get("findings").says("At fault The log example.com/log")
}

func TestAnInstanceIsNotAccusedBeforeItsApprovalCanHaveBeenRead(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	w.revoke(w.Guards[0].Enrolment.ID)
	w.settle()
	w.get("").hasTone(bad).says("Violated: a guard ran without approval")
	w.snapshot.Condition, w.snapshot.Checkpoint = watch.Unreachable, &policy.Checkpoint{Head: w.log.Head()}
	w.get("").hasTone(bad)
	w.snapshot.Condition = watch.CatchingUp
	w.snapshot.Checkpoint.Size++
	w.get("").hasTone(unknown).says("catching up").omits("Violated")
}

func TestAServiceWithoutGuardsIsNotComplete(t *testing.T) {
	w := newWorld(t, 0, "chat.example")
	w.settle()
	w.get("").hasTone(warn).says("No guard has enrolled")
}

func TestTheMonitorsOwnWordIsKeptApart(t *testing.T) {
	w := newWorld(t, 1, "chat.example", "other.example")
	w.settle()
	w.snapshot.Probes = &watch.ProbeFigures{Targets: []watch.TargetFigures{
		{Service: "chat.example", URL: "https://chat.example", Summary: probe.Summary{Claim: "The bound.", Assumption: "What it assumes."}}}}
	w.snapshot.Incidents = []alert.Incident{{Code: "bypass", Class: alert.Observation, Service: "chat.example", Message: "What was seen."}}
	front := w.get("").hasTone(warn).says("1 of 2 services needs attention")
	page := front.follow("chat.example").hasTone(warn).says("The log adds up, but a probe got a reply without a valid receipt", "The bound.").follow("Findings")
	fromLog, own, _ := strings.Cut(page.says("What it assumes.").text(), "This monitor's own word")
	if !strings.Contains(fromLog, "No findings") || strings.Contains(fromLog, "What was seen.") || !strings.Contains(own, "What was seen.") {
		t.Errorf("the observation is not kept apart:\n%s", page.text())
	}
	front.follow("other.example").hasTone(good).follow("Findings").says("sends no probes").omits("What was seen.")

	w.snapshot.Incidents[0].Resolved = w.log.Now
	w.get("").hasTone(good).says("All 2 services are complete")
	w.snapshot.Incidents = []alert.Incident{{Code: string(audit.Equivocation), Class: audit.Proof, Service: "other.example"}}
	if cards := w.get("").hasTone(bad).all(`<h2><a [^>]*><bdi>(.*?)<`); !slices.Equal(cards, []string{"other.example", "chat.example"}) {
		t.Errorf("the services come in the order %q", cards)
	}
}

func TestTwoLogsMayHaveServicesOfOneName(t *testing.T) {
	w, second := newWorld(t, 1, "chat.example"), newWorld(t, 1, "chat.example")
	second.Guards[0].Withhold(4)
	second.snapshot.Origin = "second.example/log"
	w.settle()
	second.settle()
	w.serve(w, second)
	links := w.get("").says("At most 4", "fresh view 2 of 2").links("chat.example")
	w.get(links[0]).hasTone(warn).says("second.example/log")
	w.get(links[1]).hasTone(good)
	second.snapshot.Condition = watch.Stale
	w.get("").says("fresh view 1 of 2")
}

func TestWitnessesAndPeers(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	w.settle()
	w.snapshot.Witnesses = []watch.Other{
		{Name: "first", Agreement: watch.Agrees, Cosigning: true, Cosigned: w.log.Now, Answered: w.log.Now, Size: 1200},
		{Name: "second", Agreement: watch.Silent, Cosigned: w.log.Now.Add(-3 * time.Hour), Problem: "no answer"}}
	w.snapshot.Peers = []watch.Other{{Name: "peer", Agreement: watch.Conflicts}}
	w.get("witnesses").says("1 of 2 cosigned", "Agrees Showed 1,200 entries", "second Not cosigning Last cosigned 3 hours ago Silent No answer.", "peer Conflicts")
}
