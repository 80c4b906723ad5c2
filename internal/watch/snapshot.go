package watch

import (
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// A Condition is how the log itself stands, apart from what its entries show.
type Condition string

// The conditions.
const (
	Starting    Condition = "starting"
	CatchingUp  Condition = "catching-up"
	Following   Condition = "following"
	Unreachable Condition = "unreachable" // it gives no answer
	Damaged     Condition = "damaged"     // it serves files that do not verify, which proves nothing
	Unwitnessed Condition = "unwitnessed" // its checkpoint lacks the policy's quorum
	Stale       Condition = "stale"       // it answers, and the audit's T is too old
	Lying       Condition = "lying"       // it has signed two histories
)

var conditions = []Condition{Starting, CatchingUp, Following, Unreachable, Damaged, Unwitnessed, Stale, Lying}

// A Snapshot is what the monitor knows of one log. Whatever it points to is shared, and must not be changed.
type Snapshot struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Origin  string `json:"origin"`
	// Condition is as of the last poll, and so is ahead of incidents, which wait for the hold time.
	// Message says it in plain sentences.
	Condition Condition `json:"condition"`
	Message   string    `json:"message"`
	// Polled is when the last poll ended, and Reached when the last one did that could read the log.
	Polled  time.Time `json:"polled,omitzero"`
	Reached time.Time `json:"reached,omitzero"`
	// Audited is how many entries have been read, of the Size that the log has shown.
	Audited uint64 `json:"audited"`
	Size    uint64 `json:"size"`
	// Checkpoint is the newest that the log has shown, and Report the newest made. Either may be nil.
	Checkpoint *policy.Checkpoint `json:"-"`
	Report     *audit.Report      `json:"-"`
	Witnesses  []Other            `json:"witnesses"`
	Peers      []Other            `json:"peers"`
	Anchors    []Anchors          `json:"anchors"`
	Nonces     Nonces             `json:"nonces"`
	// Incidents are the newest open ones of each service and code, and then the newest resolved. Counts covers all.
	// Observations are those of the class [alert.Observation].
	Incidents []alert.Incident `json:"incidents"`
	Counts    alert.Counts     `json:"counts"`
	// Probes is nil unless the monitor probes this log's services.
	Probes *ProbeFigures `json:"probes,omitzero"`
	// PolicyPublished says that logs/NAME/policy/policy.yaml is served.
	PolicyPublished bool `json:"policy_published"`
}

// An Agreement is how another party's view of the log compares with the monitor's.
type Agreement string

// The agreements. Only a conflict is an accusation, and it is one of the log.
const (
	Unasked   Agreement = "unasked"   // not yet, or the policy gives no URL
	Silent    Agreement = "silent"    // it gave no checkpoint that the log has signed
	Agrees    Agreement = "agrees"    // its checkpoint is part of the log, which may have grown since
	Undecided Agreement = "undecided" // it is ahead, or the log cannot be read
	Conflicts Agreement = "conflicts"
)

var agreements = []Agreement{Unasked, Silent, Agrees, Undecided, Conflicts}

// An Other is a witness, or another monitor.
type Other struct {
	Name      string    `json:"name"`
	Agreement Agreement `json:"agreement"`
	// Problem says why it is silent.
	Problem string `json:"problem,omitempty"`
	// Size is that of the checkpoint that it served when it last Answered.
	Size     uint64    `json:"size"`
	Answered time.Time `json:"answered,omitzero"`
	// Cosigning says that a witness has cosigned the log's newest checkpoint, and Cosigned is the time of the newest
	// checkpoint that was seen with its cosignature.
	Cosigning bool      `json:"cosigning,omitzero"`
	Cosigned  time.Time `json:"cosigned,omitzero"`
	// Retired says that no log policy that lists a witness holds for further entries.
	Retired bool `json:"retired,omitzero"`

	url string
	// from names it in evidence and messages.
	from string
}

// Nonces sums up the monitor's own roll calls since it started.
type Nonces struct {
	Enabled   bool   `json:"enabled"`
	Published uint64 `json:"published"`
	Failed    uint64 `json:"failed"`
	// Epoch is the log index of the newest, which was included at Last.
	Epoch uint64    `json:"epoch,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Problem says why the last attempt failed, if it did.
	Problem string `json:"problem,omitempty"`
}

const listedIncidents = 200

// Snapshot never waits for the network or for the audit.
func (l *Log) Snapshot() (s Snapshot, err error) {
	s = l.summary()
	s.Probes = l.probeFigures()
	s.Incidents, err = l.alerts.Incidents(listedIncidents)
	return s, err
}

func (l *Log) summary() Snapshot {
	counts := l.alerts.Counts()
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.status
	s.Witnesses, s.Peers, s.Counts = slices.Clone(s.Witnesses), slices.Clone(s.Peers), counts
	s.Anchors = slices.Clone(s.Anchors)
	if l.report != nil {
		s.Report = l.report.Report
	}
	return s
}

func (l *Log) setStatus(edit func(*Snapshot)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit(&l.status)
}
