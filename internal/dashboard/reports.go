package dashboard

import (
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/report"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const listedMonths = 12

var verdictBadges = map[audit.Verdict]badge{
	audit.Violated:    {bad, "Violated"},
	audit.Incomplete:  {unknown, "Incomplete"},
	audit.Unaccounted: {warn, "Unaccounted"},
	audit.Complete:    {good, "Complete"},
}

type reportsBody struct {
	// Period is nil until the log has a roll call.
	Period  *audit.Period
	Verdict badge
	Periods []choice
	// Downloads is empty if the monitor has no key.
	Downloads []choice
}

// reportPeriod reads a period as "rollcall report" does. An end that is not given stays zero.
func reportPeriod(v *visit) (p period, err error) {
	if p.From, p.Until, err = report.ParsePeriod(v.Param("period"), v.Param("from"), v.Param("to"), v.Now); err != nil {
		return p, badRequest("%s", sentence(err.Error()))
	}
	return p, nil
}

func reports(v *visit) (any, error) {
	s := v.Service
	p, err := reportPeriod(v)
	if err != nil {
		return nil, err
	}
	var body reportsBody
	if s.source.Config().Key != nil {
		for _, kind := range report.Kinds {
			body.Downloads = append(body.Downloads, choice{Label: strings.ToUpper(kind.Name), URL: link{"download", v.here.query}.with("as", kind.Name)})
		}
	}
	var timeline audit.Timeline
	if err := s.source.Read(v.request.Context(), func(r monitor.Reading) (err error) {
		if timeline = r.Auditor.Timeline(); timeline.Epochs > 0 {
			body.Period, err = r.Auditor.Period(v.request.Context(), r.View, s.Name, p.From, p.Until)
		}
		return err
	}); err != nil || body.Period == nil {
		return body, err
	}
	body.Verdict = verdictBadges[body.Period.Verdict]
	body.Periods = []choice{{"Whole log", s.URL("reports"), p == period{}}}
	month := time.Date(timeline.Now.Year(), timeline.Now.Month(), 1, 0, 0, 0, 0, time.UTC)
	for ; len(body.Periods) <= listedMonths && month.AddDate(0, 1, 0).After(timeline.First); month = month.AddDate(0, -1, 0) {
		end := month.AddDate(0, 1, 0)
		url := s.link("reports").with("period", month.Format("2006-01"))
		body.Periods = append(body.Periods, choice{month.Format("Jan 2006"), url, p.From.Equal(month) && p.Until.Equal(end)})
	}
	return body, nil
}
