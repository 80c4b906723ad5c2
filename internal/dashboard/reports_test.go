package dashboard

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/report"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestDownloadedReportsAreConfirmedByTheLog(t *testing.T) {
	w := newWorld(t, 1, `=cmd|"<chat>"`)
	w.config.Key = testkit.Must(keyfile.Load(testkit.Verifier.Save(t)))
	w.try("download?as=json").is(http.StatusServiceUnavailable).says("has not been read yet")
	w.Guards[0].Withhold(3)
	w.call(35, day)
	w.Guards[0].Withhold(4)
	w.Guards[0].Serve(20, entry.Served)
	w.call(35, day)
	w.audit()

	page := w.get("reports").says("Arose in the period At most 7").follow("Feb 2026").says("At most 4 unaccounted, over", "Carried over At most 3")
	w.get("reports?from=2026-02-01&to=2026-02-28").says("until 2026-03-01 00:00:00", "At most 4 unaccounted")
	links := page.links("Download as")
	if len(links) != len(report.Kinds) {
		t.Fatalf("the downloads are %q", links)
	}
	for i, link := range links {
		file := filepath.Join(t.TempDir(), report.Kinds[i].FileName())
		if err := os.WriteFile(file, w.get(link).Body.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		d := testkit.Must(report.Load(file))
		if d.Signer != testkit.Verifier.VerifierKey {
			t.Errorf("%s is signed by %s", link, d.Signer)
		}
		result := testkit.Must(report.Checker{Log: w.files, Policy: w.config.Policy, Signer: testkit.Verifier.Public}.Check(t.Context(), d))
		if r := d.Report; !result.Confirmed || r.Arose != 4 || r.Records != 20 || r.From.Month() != time.February {
			t.Errorf("%s gave %+v, and its check %+v", link, r.Period, result)
		}
	}

	w.try("download?as=pdf").is(http.StatusBadRequest).says("json, html or csv")
	w.config.Key = nil
	w.get("reports").says("no key").omits("Download")
	w.try(links[0]).is(http.StatusNotFound).says("no key")
}
