package watch

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/probe"
)

const (
	// quietProbes ends an incident, which would otherwise hide the next for ever.
	quietProbes = 24 * time.Hour

	failingProbes = "failing-probes"
	// mostFruitless is how many probes in a row may get no reply.
	mostFruitless = 20
)

// probeIncidents decides which of one target's observations are incidents.
type probeIncidents struct {
	// Kinds has what incidents have told so far, by code and cause.
	Kinds map[string]toldKind
	// Replied is when the newest probe with a reply was sent, and Fruitless how many had had none when that was seen.
	Replied   time.Time `json:",omitzero"`
	Fruitless uint64
}

type toldKind struct {
	Count uint64
	Last  time.Time `json:",omitzero"`
	// Before is the count before the open incident, if there is one.
	Open   bool
	Before uint64
}

func kindOf(o probe.Observation) string { return string(o.Code) + "/" + o.Cause }

func (p *probeIncidents) judge(c *alert.Change, key string, f TargetFigures, now time.Time, hold time.Duration) {
	before := *p
	before.Kinds = maps.Clone(p.Kinds)
	if p.Kinds == nil {
		p.Kinds = map[string]toldKind{}
	}
	seen := map[string]probe.Observation{}
	for _, o := range f.Observations {
		kind := kindOf(o)
		seen[kind] = o
		if _, known := p.Kinds[kind]; !known {
			p.Kinds[kind] = toldKind{}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(p.Kinds)) {
		p.Kinds[kind] = p.Kinds[kind].judge(c, key+"/"+kind, seen[kind], f)
	}
	p.judgeReplies(c, key+"/"+failingProbes, f, now.Add(-hold))
	if !maps.Equal(p.Kinds, before.Kinds) || !p.Replied.Equal(before.Replied) {
		c.Save(key, p)
	}
}

// skip notes that another incident has told of an observation.
func (p *probeIncidents) skip(c *alert.Change, key string, o probe.Observation) {
	if p.Kinds == nil {
		p.Kinds = map[string]toldKind{}
	}
	if t := p.Kinds[kindOf(o)]; t.Count != o.Count {
		t.Count, t.Last = o.Count, o.Last
		p.Kinds[kindOf(o)] = t
		c.Save(key, p)
	}
}

func (t toldKind) judge(c *alert.Change, key string, o probe.Observation, f TargetFigures) toldKind {
	// One may have been cured while another arose, which leaves the count as it was.
	isNew := o.Count > t.Count || o.Last.After(t.Last)
	switch {
	case isNew && !t.Open:
		t.Open, t.Before = true, min(t.Count, o.Count-1)
		c.Raise(key, probeIncident(o, f))
	case isNew || !t.Open:
	case o.Count <= t.Before:
		t.Open = false
		c.Resolve(key, "These receipts are no longer without a record in the log.")
	case f.LastCovered.After(t.Last.Add(quietProbes)):
		t.Open = false
		c.Resolve(key, fmt.Sprintf("A day of probes has shown no more of this. The %d so far stand, and so does their evidence.", o.Count))
	}
	if t.Count = o.Count; o.Last.After(t.Last) {
		t.Last = o.Last
	}
	return t
}

func probeIncident(o probe.Observation, f TargetFigures) alert.Incident {
	message := fmt.Sprintf("A probe of %s at %s: %s Probes like this so far: %d of %d. This is the monitor's own word; the exchange is in its folder, under %s.",
		f.Service, f.URL, o.Message, o.Count, f.Sent, filepath.Join(f.Dir, o.Evidence))
	return alert.Incident{Code: string(o.Code), Class: alert.Observation, Service: f.Service, Message: marked(message, f.Simulated), Simulated: f.Simulated}
}

// judgeReplies keeps an expired key or a closed account from silently ending the watch.
func (p *probeIncidents) judgeReplies(c *alert.Change, key string, f TargetFigures, deadline time.Time) {
	fruitless, since := f.Refused+f.Errors, f.LastReply
	if since.IsZero() {
		since = f.Since
	}
	switch {
	case f.LastReply.After(p.Replied):
		p.Replied, p.Fruitless = f.LastReply, fruitless
		c.Resolve(key, "Probes get replies again.")
	case fruitless >= p.Fruitless+mostFruitless && since.Before(deadline):
		c.Raise(key, alert.Incident{Code: failingProbes, Class: alert.Observation, Service: f.Service, Message: fmt.Sprintf(
			"The last %d probes of %s at %s got no reply, so nothing is known of traffic around its guards since %s. That accuses nobody. "+
				"Check the API key, the model and the prompts; the newest errors are in the monitor's folder, under %s.",
			fruitless-p.Fruitless, f.Service, f.URL, explain.Moment(since), filepath.Join(f.Dir, "errors"))})
	}
}
