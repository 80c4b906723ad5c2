package proxy

import (
	"slices"
	"sync"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/agent"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/safeguard"
)

// found is what screening has learnt of an exchange so far.
type found struct {
	details entry.Details
	// prompt and reply are nil until they have been read.
	prompt, reply *chat.Content
	// judgement is set if the reply calls tools inside a task, and arguments are then those of the calls.
	judgement *agent.Judgement
	arguments []byte
}

// findings lets a ticket end while its screening still runs.
type findings struct {
	mu sync.Mutex
	found
	// running is recorded as an error if its safeguard fails, panics or is left behind.
	running *entry.Verdict
}

func (f *findings) update(change func(*found)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.found)
}

func (f *findings) begin(name, on string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = &entry.Verdict{Safeguard: name, On: on, Result: safeguard.Error}
}

func (f *findings) end(finding safeguard.Finding) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if v := *f.running; finding.Result != safeguard.Wait {
		v.Result, v.Reason = finding.Result, finding.Reason
		f.details.Verdicts = withVerdict(f.details.Verdicts, v)
	}
	f.running = nil
}

func (f *findings) snapshot() found {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.found
	s.details.Verdicts = slices.Clone(s.details.Verdicts)
	if f.running != nil {
		s.details.Verdicts = withVerdict(s.details.Verdicts, *f.running)
	}
	return s
}

func (f found) flagged() bool {
	return slices.ContainsFunc(f.details.Verdicts, func(v entry.Verdict) bool { return v.Result == safeguard.Flag })
}

var byGravity = []string{safeguard.Pass, safeguard.Error, safeguard.Flag, safeguard.Block}

// withVerdict keeps the gravest of a safeguard's verdicts on the spans of a reply. A flag outlasts a later error,
// which the outcome shows anyway.
func withVerdict(verdicts []entry.Verdict, v entry.Verdict) []entry.Verdict {
	i := slices.IndexFunc(verdicts, func(o entry.Verdict) bool { return o.Safeguard == v.Safeguard && o.On == v.On })
	if i < 0 {
		return append(verdicts, v)
	}
	if slices.Index(byGravity, v.Result) >= slices.Index(byGravity, verdicts[i].Result) {
		verdicts[i] = v
	}
	return verdicts
}
