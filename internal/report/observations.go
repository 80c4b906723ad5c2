package report

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const maxProbesSize = 4 << 20

// An Observation is the signer's own word. Nobody can recompute it from the log, and it changes no verdict.
type Observation struct {
	Code  string `json:"code"`
	Count uint64 `json:"count"`
	// First and Last are by the signer's clock, and may lie outside the period.
	First   time.Time `json:"first,omitzero"`
	Last    time.Time `json:"last,omitzero"`
	Message string    `json:"message"`
}

// Probes returns a summary of probes as observations, its bound first.
func Probes(s probe.Summary) []Observation {
	bound := Observation{Code: "probes", Count: s.Sent, First: s.Since.UTC(), Message: s.Claim + " " + s.Assumption}
	if s.Simulated {
		bound.Message += " " + explain.Simulated
	}
	observations := []Observation{bound}
	for _, o := range s.Observations {
		observations = append(observations, Observation{string(o.Code), o.Count, o.First.UTC(), o.Last.UTC(), o.Message})
	}
	return observations
}

// LoadProbes reads what "rollcall probe --json" printed about a service.
func LoadProbes(path, service string) ([]Observation, error) {
	text, err := userfile.ReadText(path, maxProbesSize)
	if err != nil {
		return nil, err
	}
	var run struct {
		Service       string `json:"service"`
		probe.Summary `json:",inline"`
	}
	if err = json.Unmarshal(text, &run); err == nil && (run.Claim == "" || run.Sent == 0) {
		err = errors.New("it has no claim, or none was sent")
	}
	if err != nil {
		return nil, fmt.Errorf(`%s is not the result of probes (%w); save what "rollcall probe --json" prints, unchanged`, path, err)
	}
	if run.Service != service {
		return nil, fmt.Errorf("%s has probes of the service %q, and the report is on %q", path, run.Service, service)
	}
	return Probes(run.Summary), nil
}
