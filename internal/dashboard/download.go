package dashboard

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/internal/report"
	"github.com/rollcall-log/rollcall/monitor"
)

func (d *dashboard) download(w http.ResponseWriter, r *http.Request) {
	v, err := d.newVisit(r, page{name: "download", tab: "reports"})
	if err == nil {
		err = sendReport(w, v)
	}
	if err != nil {
		d.fail(w, v, err)
	}
}

func sendReport(w http.ResponseWriter, v *visit) error {
	at := slices.IndexFunc(report.Kinds, func(k *report.Kind) bool { return k.Name == v.Param("as") })
	if at < 0 {
		return badRequest("A report comes as json, html or csv, and not as %.40q.", v.Param("as"))
	}
	key := v.Service.source.Config().Key
	if key == nil {
		return notFound(`This monitor has no key to sign a report with. Give it one, or use "rollcall report".`)
	}
	p, err := reportPeriod(v)
	if err != nil {
		return err
	}
	document, err := v.document(p)
	if errors.Is(err, report.ErrUnread) {
		return &refusal{http.StatusServiceUnavailable, sentence(err.Error())}
	} else if err != nil {
		return err
	}
	kind := report.Kinds[at]
	file, err := document.Sign(kind, key)
	if err != nil {
		return err
	}
	name := "report-" + v.Service.key
	for _, t := range []time.Time{p.From, p.Until} {
		if !t.IsZero() {
			name += "-" + t.Format("20060102")
		}
	}
	w.Header().Set("Content-Type", kind.MediaType)
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.%s"`, name, kind.Name))
	_, _ = w.Write(file) // The reader has gone.
	return nil
}

func (v *visit) document(p period) (*report.Document, error) {
	s, document := v.Service, new(report.Document)
	for _, target := range s.Probes() {
		document.Observations = append(document.Observations, report.Probes(target.Summary)...)
	}
	return document, s.source.Read(v.request.Context(), func(r monitor.Reading) (err error) {
		document.Report, err = report.Make(v.request.Context(), r.Auditor, r.View, report.Request{Service: s.Name, From: p.From, Until: p.Until})
		if err == nil {
			document.Checkpoint = string(r.Checkpoint.Note)
		}
		return err
	})
}
