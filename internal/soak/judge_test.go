//go:build services && linux

package soak

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// prefixes is how many lengths of the log are audited.
const prefixes = 8

// contents says where the log first has each entry, and each record by its commitment.
type contents struct {
	tree             *log.Tree
	entries, records map[entry.Hash]uint64
}

// judge lets the site come to rest, and holds the log against all that the test was told.
func (s *site) judge(l *load) {
	s.drainGuards()
	served, final := s.awaitMonitor(time.Now())
	fresh, _ := exec.Command(program("rollcall"), "audit", "--json", "--policy", s.path("policy.yaml"), "--size", fmt.Sprint(final.Head.Size)).Output() // Losses make it exit with 1.
	if !bytes.Equal(served, fresh) {
		s.Errorf("the monitor reports\n%s\nand a fresh audit\n%s", served, fresh)
	}
	s.judgeAlerts(final)

	var signed []string
	s.seen.locked(func() {
		for checkpoint := range s.seen.signed {
			signed = append(signed, checkpoint)
		}
	})
	source := testkit.Must(log.NewSource(s.logURL))
	c := s.readLog(source, signed)
	l.judgeAcknowledgements(c)
	for n := uint64(1); n < prefixes; n++ {
		r, err := monitor.Audit(s.Context(), s.policy, source, monitor.AuditOptions{Size: final.Head.Size * n / prefixes})
		check(s.T, err)
		l.judgeClaim(c, r)
	}
	missing := l.judgeClaim(c, final)
	l.judgeGuards(c, final)

	for _, p := range s.parties {
		s.Logf("%s: killed %d times, out of room %d times", p.name, p.kills, p.shortages)
	}
	s.Logf("%d entries, %d acknowledged to the test; %d signed checkpoints; %d receipts, %d without a record, under a bound of %d",
		len(c.entries), len(l.accepted), len(signed), len(l.responses), missing, final.Unaccounted)
}

func (s *site) drainGuards() {
	for _, g := range s.guards {
		g.retired = true
		last := g.life.Load()
		check(s.T, last.cmd.Process.Signal(syscall.SIGTERM))
		if s.until(g.name+" has drained", func() bool { return !g.running() }); !last.cmd.ProcessState.Success() {
			s.Fatalf("%s drained with %v", g.name, last.cmd.ProcessState)
		}
	}
}

// awaitMonitor returns the monitor's first report that reaches past a moment.
func (s *site) awaitMonitor(moment time.Time) (served []byte, r *audit.Report) {
	s.until("the monitor's audit reaches past the last request", func() bool {
		time.Sleep(100 * time.Millisecond)
		var announced struct {
			Logs []struct {
				Report string `json:"report"`
			} `json:"logs"`
		}
		if l := s.monitor.life.Load(); !l.running() || json.Unmarshal([]byte(l.stdout.String()), &announced) != nil {
			return false
		}
		resp, err := http.Get(announced.Logs[0].Report)
		check(s.T, err)
		defer resp.Body.Close()
		if served, r = testkit.Must(io.ReadAll(resp.Body)), new(audit.Report); resp.StatusCode != http.StatusOK {
			return false
		}
		check(s.T, json.Unmarshal(served, r))
		return r.Through != nil && r.Through.After(moment)
	})
	return served, r
}

// judgeAlerts wants no accusation, and every loss in an open incident.
func (s *site) judgeAlerts(final *audit.Report) {
	s.until("the open incidents cover every loss", func() bool {
		opened, resolved := map[string]uint64{}, map[string]bool{}
		s.seen.mu.Lock()
		defer s.seen.mu.Unlock()
		for _, a := range s.seen.alerts {
			if a.Data.Class == "proof" {
				s.Fatalf("the monitor accused an honest party: %+v", a)
			}
			if a.Type == alert.Opened {
				opened[a.Data.ID] = a.Data.Unaccounted
			} else {
				resolved[a.Data.ID] = true
			}
		}
		var told uint64
		for id, unaccounted := range opened {
			if !resolved[id] {
				told += unaccounted
			}
		}
		return told >= final.Unaccounted
	})
}

// readLog authenticates the whole log, and wants every checkpoint that was signed to be a prefix of it.
func (s *site) readLog(source log.Source, signed []string) contents {
	var heads []entry.Head
	var longest uint64
	for _, note := range signed {
		c, err := s.policy.OpenSigned([]byte(note))
		check(s.T, err)
		heads, longest = append(heads, c.Head), max(longest, c.Size)
	}
	c := contents{entries: map[entry.Hash]uint64{}, records: map[entry.Hash]uint64{}}
	s.until("the log publishes as much as it ever signed", func() bool {
		c.tree = log.NewTree(source, testkit.Must(s.policy.Open(testkit.Must(log.ReadCheckpoint(s.Context(), source)))).Head)
		return c.tree.Head().Size >= longest
	})
	for _, head := range heads {
		if root, err := c.tree.RootAt(s.Context(), head.Size); err != nil || root != head.Root {
			s.Errorf("the log signed %v, which is no part of it: %v", head, err)
		}
	}
	for n, index := uint64(0), uint64(0); index < c.tree.Head().Size; n++ {
		leaves, err := c.tree.Bundle(s.Context(), n)
		check(s.T, err)
		for _, leaf := range leaves {
			e, err := entry.Parse(s.policy.Origin, leaf)
			check(s.T, err)
			if first, repeated := c.entries[e.ID]; repeated {
				s.Fatalf("entry %d repeats entry %d", index, first)
			}
			if batch, ok := e.Body.(*entry.Batch); ok {
				for _, r := range batch.Records {
					c.records[r.Commitment] = index
				}
			}
			c.entries[e.ID] = index
			index++
		}
	}
	return c
}

func (l *load) judgeAcknowledgements(c contents) {
	for _, id := range l.accepted {
		index, logged := c.entries[id]
		if promised, included := l.included[id]; !logged || (included && index != promised) {
			l.Errorf("entry %v was acknowledged, and is lost or has moved", id)
		}
	}
}

// judgeClaim holds an audit against the users' receipts. It goes by instance, since a sum would hide one guard's
// excess in the others' windows.
func (l *load) judgeClaim(c contents, r *audit.Report) (total uint64) {
	for _, f := range r.Findings {
		if f.Code != "lost" && f.Code != "gap" {
			l.Errorf("at size %d an honest party is accused: %+v", r.Head.Size, f)
		}
	}
	missing := map[entry.Hash]uint64{}
	for _, x := range l.responses {
		if index, logged := c.records[x.Record.Commitment]; r.Through != nil && x.received.Before(*r.Through) && (!logged || index >= r.Head.Size) {
			missing[x.Instance]++
			total++
		}
	}
	for id, n := range missing {
		if bound := instance(r, id).Unaccounted; n > bound || total > r.Unaccounted {
			l.Errorf("at size %d, %d responses of instance %v have no record, and the audit admits %d", r.Head.Size, n, id, bound)
		}
	}
	return total
}

// judgeGuards also counts the requests that reached the model and never got an answer.
func (l *load) judgeGuards(c contents, final *audit.Report) {
	instances := map[*life]entry.Hash{}
	for _, x := range l.responses {
		instances[x.from] = x.Instance
		if _, logged := c.records[x.Record.Commitment]; !logged && x.status == http.StatusOK && slices.Contains(l.strict.lives, x.from) {
			l.Errorf("a strict guard delivered ticket %d of instance %v, which has no record", x.Record.Ticket, x.Instance)
		}
	}
	l.seen.mu.Lock()
	defer l.seen.mu.Unlock()
	for process, id := range instances {
		got, status, bound := instance(final, id), audit.StatusClosed, uint64(0)
		if process.killed.Load() {
			status, bound = audit.StatusLost, window
		}
		if forwarded := l.seen.forwarded[process.cmd.Process.Pid]; got.Status != status || got.Unaccounted != bound || forwarded > got.Records+bound {
			l.Errorf("instance %v should be %s, and the model saw %d of its requests; the audit has %+v", id, status, forwarded, got)
		}
	}
}

func instance(r *audit.Report, id entry.Hash) audit.Instance {
	for _, i := range r.Services[0].Instances {
		if i.ID == id {
			return i
		}
	}
	return audit.Instance{}
}
