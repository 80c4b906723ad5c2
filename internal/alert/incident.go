// Package alert keeps a monitor's incidents on disk, and delivers an alert when each opens and when it is resolved.
// An incident, its alert and the state that led to it are stored in one step, so a kill loses or repeats none.
package alert

import (
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// Observation is the class of what rests on the monitor's own word, and so is in no report.
const Observation audit.Class = "observation"

// An Incident is one thing wrong, from when it was noticed until it is cured, if it ever is.
type Incident struct {
	// ID, Log, Opened and the fields about its end are filled in by the ledger.
	ID    string      `json:"id"`
	Log   string      `json:"log"`
	Code  string      `json:"code"`
	Class audit.Class `json:"class"`
	// Service is "" for an incident about the log.
	Service string `json:"service,omitempty"`
	Message string `json:"message"`
	// Instances and Entries may be only the first few.
	Instances []entry.Hash `json:"instances,omitempty"`
	Entries   []uint64     `json:"entries,omitempty"`
	// Unaccounted is how many requests an absence concerned when it opened.
	Unaccounted uint64 `json:"unaccounted,omitzero"`
	Simulated   bool   `json:"simulated,omitzero"`
	// Evidence names files in the monitor's evidence folder for this log. Exhibit names one that is saved there
	// after the alert, since making it may take a pass over the whole log.
	Exhibit    string    `json:"exhibit,omitempty"`
	Evidence   []string  `json:"evidence,omitempty"`
	Opened     time.Time `json:"opened"`
	Resolved   time.Time `json:"resolved,omitzero"`
	Resolution string    `json:"resolution,omitempty"`
}

// The types of an [Alert].
const (
	Opened   = "incident.opened"
	Resolved = "incident.resolved"
)

// An Alert is the body of a webhook request.
type Alert struct {
	Version   int       `json:"version"`
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Incident  `json:"data"`
}

// ID is the same in every attempt to deliver the alert.
func (a *Alert) ID() string {
	if a.Type == Resolved {
		return a.Data.ID + "_resolved"
	}
	return a.Data.ID + "_opened"
}
