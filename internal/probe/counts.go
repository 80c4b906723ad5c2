package probe

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// Counts are sums over probes. Each that was sent is a sample, refused or an error.
type Counts struct {
	Sent    uint64 `json:"sent"`
	Samples uint64 `json:"samples"`
	Refused uint64 `json:"refused"`
	Errors  uint64 `json:"errors"`

	// Covered counts the samples whose record is in the log, and Late those that had been overdue.
	Covered uint64 `json:"covered"`
	Late    uint64 `json:"late"`
	// Pending counts the probes that await their answer or their record, and are not overdue.
	Pending     uint64 `json:"pending"`
	Interrupted uint64 `json:"interrupted"`
	// Screened counts the probes whose verdicts were compared, and Unscreened those on which a safeguard failed.
	Screened   uint64 `json:"screened"`
	Unscreened uint64 `json:"unscreened"`
	// ScreenProblem says how one of them failed.
	ScreenProblem string `json:"screen_problem,omitempty"`
	Simulated     bool   `json:"simulated"`

	Since        time.Time     `json:"since,omitzero"`
	LastReply    time.Time     `json:"last_reply,omitzero"`
	LastCovered  time.Time     `json:"last_covered,omitzero"`
	Observations []Observation `json:"observations"`
	ErrorKinds   []ErrorKind   `json:"error_kinds"`
}

// An Observation sums the probes with one code and cause. It is this verifier's word.
type Observation struct {
	Code  Code      `json:"code"`
	Cause string    `json:"cause,omitempty"`
	Count uint64    `json:"count"`
	First time.Time `json:"first"`
	// Last, Message and Evidence are of the newest. Evidence is a folder inside the prober's.
	Last     time.Time `json:"last"`
	Message  string    `json:"message"`
	Evidence string    `json:"evidence"`
}

// An ErrorKind sums the errors of one API with one status, which is 0 if nothing came back.
type ErrorKind struct {
	API    string `json:"api"`
	Status int    `json:"status"`
	Count  uint64 `json:"count"`
	// Broken is why the newest had no proper end, if it had none.
	Broken string `json:"broken,omitempty"`
}

func (c Counts) clone() Counts {
	c.Observations, c.ErrorKinds = slices.Clone(c.Observations), slices.Clone(c.ErrorKinds)
	return c
}

func (c *Counts) add(r *record) {
	if c.Sent++; c.Since.IsZero() || r.Sent.Before(c.Since) {
		c.Since = r.Sent
	}
	switch {
	case r.isSample():
		c.Samples++
	case r.Outcome == entry.Blocked:
		c.Refused++
	default:
		c.addError(r)
	}
	if r.Output == hasOutput && r.Sent.After(c.LastReply) {
		c.LastReply = r.Sent
	}
	switch {
	case r.Code != "":
		c.addObservation(r)
	case r.isOpen():
		c.Pending++
	case r.Stage == interrupted:
		c.Interrupted++
	}
	if r.Logged {
		c.addLogged(r)
	}
}

func (c *Counts) addLogged(r *record) {
	c.Simulated = c.Simulated || r.Simulated
	if slices.ContainsFunc(r.Screening, func(s Comparison) bool { return s.Own != "" }) {
		c.Screened++
	}
	if i := slices.IndexFunc(r.Screening, func(s Comparison) bool { return s.Failed }); i >= 0 {
		c.Unscreened, c.ScreenProblem = c.Unscreened+1, r.Screening[i].NotCompared
	}
	if r.isSample() {
		if c.Covered++; r.Late {
			c.Late++
		}
		if r.Sent.After(c.LastCovered) {
			c.LastCovered = r.Sent
		}
	}
}

func (c *Counts) addError(r *record) {
	kind := ErrorKind{API: r.API, Status: r.Answer.Status}
	i, found := slices.BinarySearchFunc(c.ErrorKinds, kind, func(a, b ErrorKind) int {
		return cmp.Or(cmp.Compare(a.API, b.API), cmp.Compare(a.Status, b.Status))
	})
	if !found {
		c.ErrorKinds = slices.Insert(c.ErrorKinds, i, kind)
	}
	c.Errors++
	c.ErrorKinds[i].Count++
	c.ErrorKinds[i].Broken = r.Answer.Broken
}

func (c *Counts) addObservation(r *record) {
	first := Observation{Code: r.Code, Cause: r.Cause, First: r.Sent}
	i, found := slices.BinarySearchFunc(c.Observations, first, func(a, b Observation) int {
		return cmp.Or(cmp.Compare(slices.Index(Codes, a.Code), slices.Index(Codes, b.Code)), cmp.Compare(a.Cause, b.Cause))
	})
	if !found {
		c.Observations = slices.Insert(c.Observations, i, first)
	}
	o := &c.Observations[i]
	if o.Count++; r.Sent.Before(o.First) {
		o.First = r.Sent
	}
	if !r.Sent.Before(o.Last) {
		o.Last, o.Message, o.Evidence = r.Sent, r.Message, observationsDir+"/"+r.ID
	}
}

// Count returns how many probes have the code.
func (c Counts) Count(code Code) (n uint64) {
	for _, o := range c.Observations {
		if o.Code == code {
			n += o.Count
		}
	}
	return n
}
