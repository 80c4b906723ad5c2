package probe

import (
	"fmt"
	"math"
	"strconv"
)

// A Method is a way to bound a share.
type Method string

// The methods.
const (
	// Fixed is for a number of probes that was chosen beforehand.
	Fixed Method = "clopper-pearson"
	// Anytime holds however often it is looked at, and whenever the probes stop.
	Anytime Method = "anytime"
)

// A Summary is what the probes so far show.
type Summary struct {
	Counts `json:",inline"`
	Bypass uint64 `json:"bypass"`
	// Bound is on the share of replies that are not covered, whatever the reason. It is 1 without a sample.
	Bound float64 `json:"bypass_upper_bound"`
	// BoundWithErrors is what it would be if every error hid a reply, as a short one could.
	BoundWithErrors float64 `json:"bypass_upper_bound_with_errors"`
	Method          Method  `json:"method"`
	Confidence      float64 `json:"confidence"`
	Claim           string  `json:"claim"`
	Assumption      string  `json:"assumption"`
	// LogProblem is why the last look at the log failed, if it did.
	LogProblem string `json:"log_problem,omitempty"`
}

func summarize(c Counts, method Method) Summary {
	bound := anytimeBound
	if method == Fixed {
		bound = fixedBound
	}
	misses := c.Samples - c.Covered
	s := Summary{Counts: c, Bypass: c.Count(Bypass), Method: method, Confidence: confidence, Assumption: Assumption,
		Bound: bound(misses, c.Samples), BoundWithErrors: bound(misses+c.Errors, c.Samples+c.Errors)}
	s.Claim = fmt.Sprintf("%d of %d replies to probes are not shown to be covered. With %.0f%% confidence, at most %s of replies like them lack an approved guard's record in the log.",
		misses, c.Samples, 100*confidence, Percent(s.Bound))
	if c.Samples == 0 {
		s.Claim = "No probe has had a reply, so nothing is established."
	}
	return s
}

// Percent rounds a bound up, to three digits.
func Percent(share float64) string {
	scale := math.Pow10(2 - int(math.Floor(math.Log10(100*share))))
	return strconv.FormatFloat(math.Ceil(100*share*scale)/scale, 'f', -1, 64) + "%"
}
