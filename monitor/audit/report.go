package audit

import (
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// A Verdict sums up a service, or a whole report.
type Verdict string

// The verdicts, worst first.
const (
	Violated    Verdict = "violated"    // there is a proof finding
	Incomplete  Verdict = "incomplete"  // a tile is missing or wrong, a critical item is unknown, or there is no T
	Unaccounted Verdict = "unaccounted" // U > 0
	Complete    Verdict = "complete"
)

// A Report is the result of an audit. The first fields sum up all its services.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Records counts the records of approved instances, those of pending epochs too.
	Records uint64 `json:"records"`
	// Unaccounted is U, and Through is T, or nil if no epoch is due yet.
	Unaccounted uint64     `json:"unaccounted"`
	Through     *time.Time `json:"through"`
	// Simulated is true if any approved instance rests on SIMULATED evidence.
	Simulated bool      `json:"simulated"`
	Findings  []Finding `json:"findings"`
	Late      []Late    `json:"late"`
	Services  []Service `json:"services"`

	// Origin and Head name the log that was audited, under these Rules and the policy with this digest.
	Origin  string     `json:"origin"`
	Head    entry.Head `json:"head"`
	Rules   int        `json:"rules"`
	Policy  entry.Hash `json:"policy"`
	Entries Entries    `json:"entries"`
	// DueEpoch is the log index of the newest due epoch, if there is one.
	DueEpoch      *uint64 `json:"due_epoch"`
	PendingEpochs int     `json:"pending_epochs"`

	// Epochs and Counts are filled in only on request, since they grow with the log.
	Epochs []Epoch `json:"epochs,omitempty"`
	Counts []Count `json:"counts,omitempty"`
}

// Entries counts a log's entries by what the audit made of them. The other fields add up to Read.
type Entries struct {
	Read         uint64 `json:"read"`
	Declarations uint64 `json:"declarations"`
	Nonces       uint64 `json:"nonces"`
	Enrolments   uint64 `json:"enrolments"`
	Batches      uint64 `json:"batches"`
	Blobs        uint64 `json:"blobs"`
	Rulings      uint64 `json:"rulings"`
	Standalone   uint64 `json:"standalone"`
	Duplicates   uint64 `json:"duplicates"`
	Ignored      uint64 `json:"ignored"`
	Unknown      uint64 `json:"unknown"`
	Invalid      uint64 `json:"invalid"`
}

// A Service is the part of a report about one service of the policy.
type Service struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Claim is the audit's one sentence about the service, or "" if there is no T.
	Claim       string     `json:"claim"`
	Records     uint64     `json:"records"`
	Outcomes    Outcomes   `json:"outcomes"`
	Unaccounted uint64     `json:"unaccounted"`
	LossBudget  uint64     `json:"loss_budget"`
	Through     *time.Time `json:"through"`
	Simulated   bool       `json:"simulated"`
	// UnapprovedRecords are in the log, and do not count as covered.
	UnapprovedRecords uint64 `json:"unapproved_records"`
	// Standalone counts imported attestations, about which the audit claims nothing.
	Standalone uint64 `json:"standalone"`
	// Incomplete says what kept the audit from its end. Notes qualify the result, and change no verdict.
	Incomplete   []string      `json:"incomplete"`
	Notes        []string      `json:"notes"`
	Declarations []Declaration `json:"declarations"`
	Plans        []Plan        `json:"plans"`
	Platforms    []Platform    `json:"platforms"`
	Instances    []Instance    `json:"instances"`
}

// A Declaration is one of a service's declarations, with the sums of its approved instances.
type Declaration struct {
	ID         entry.Hash        `json:"id"`
	Index      uint64            `json:"index"`
	Serial     uint64            `json:"serial"`
	Window     uint32            `json:"window"`
	Strict     bool              `json:"strict"`
	Models     []entry.Component `json:"models"`
	Safeguards []entry.Component `json:"safeguards"`
	// Unchecked names the kinds of content that pass without being checked.
	Unchecked   []string     `json:"unchecked"`
	Evaluations []Evaluation `json:"evaluations"`
	// Plan is the digest of its monitoring plan, or zero.
	Plan entry.Hash `json:"plan,omitzero"`
	// Agents names its catalogue and planner, if its guards run tasks.
	Agents *entry.Agents `json:"agents,omitempty"`
	// Reviewed is true if it has approved instances, and the policy or a ruling named it for each of them.
	Reviewed    bool     `json:"reviewed"`
	Instances   uint64   `json:"instances"`
	Records     uint64   `json:"records"`
	Outcomes    Outcomes `json:"outcomes"`
	Unaccounted uint64   `json:"unaccounted"`
}

// A Status is where an instance stands at the end of the prefix.
type Status string

// The statuses.
const (
	StatusPending    Status = "pending"  // enrolled after the newest due epoch
	StatusAnswered   Status = "answered" // and all that it counted is recorded
	StatusClosed     Status = "closed"   // sent its final batch, and every ticket is recorded
	StatusGap        Status = "gap"
	StatusLost       Status = "lost"
	StatusUnapproved Status = "unapproved"
)

// An Instance is one boot of a guard.
type Instance struct {
	ID          entry.Hash `json:"id"`
	Index       uint64     `json:"index"`
	Declaration entry.Hash `json:"declaration"`
	Enrolled    time.Time  `json:"enrolled,omitzero"`
	Platform    string     `json:"platform"`
	Chip        string     `json:"chip,omitempty"`
	GPUs        []string   `json:"gpus,omitempty"`
	Release     string     `json:"release"`
	Simulated   bool       `json:"simulated"`
	Status      Status     `json:"status"`
	// Admitted is the instance's highest count, which may include requests that are still open.
	Admitted    uint64   `json:"admitted"`
	Records     uint64   `json:"records"`
	Outcomes    Outcomes `json:"outcomes"`
	Unaccounted uint64   `json:"unaccounted"`
}

// An Epoch is one nonce that counted.
type Epoch struct {
	Index uint64 `json:"index"`
	// Time is log time at Index.
	Time     time.Time       `json:"time"`
	Verifier entry.PublicKey `json:"verifier"`
}

// A Count is the records that one instance, approved or not, logged during one epoch.
type Count struct {
	// Epoch is the index of the newest nonce before the records, or nil if there was none.
	Epoch       *uint64    `json:"epoch"`
	Service     string     `json:"service"`
	Declaration entry.Hash `json:"declaration"`
	Instance    entry.Hash `json:"instance"`
	Outcomes    Outcomes   `json:"outcomes"`
}
