package dashboard

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

func FuzzWindow(f *testing.F) {
	w := newWorld(f, 0, "chat.example")
	w.call(maxColumns, time.Second)
	w.call(10, 40*day)
	a := testkit.Must(audit.New(w.config.Policy, testkit.Store{}))
	if err := a.Append(f.Context(), w.log, w.log.Leaves); err != nil {
		f.Fatal(err)
	}
	for _, seed := range [][3]string{{}, {"all"}, {"hour"}, {"", "2026-01-01T00:00:30", "2026-02-01"}, {"", "0001-01-01", "9999-12-31T23:59:59+01:00"}} {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, preset, from, until string) {
		shown, err := newWindow(a, url.Values{"range": {preset}, "from": {from}, "until": {until}})
		if _, refused := errors.AsType[*refusal](err); refused {
			return
		} else if err != nil || len(shown.columns) > maxColumns {
			t.Fatalf("got %+v, %v", shown, err)
		}
		next := shown.From
		for _, c := range shown.columns {
			if !c.From.Equal(next) || !c.From.Before(c.Until) {
				t.Fatalf("%v follows %v", c, next)
			}
			next = c.Until
		}
	})
}

func FuzzUpload(f *testing.F) {
	w := newWorld(f, 1, "chat.example")
	g, proof := w.attest()
	w.Equivocate(w.Guards[0])
	w.settle()
	f.Add([]byte(proof))
	f.Add(w.evidence[path.Base(w.get("findings").links("Download the evidence")[0])].Data)
	f.Add([]byte(`{"format": "rollcall-task/1", "nodes": [], "proofs": {"batches": []}}`))
	d := &dashboard{logs: []source{w}, now: func() time.Time { return w.log.Now }}
	f.Fuzz(func(t *testing.T, file []byte) {
		v := testkit.Must(d.newVisit(&http.Request{URL: &url.URL{}}, page{tab: "proof"}))
		c, err := v.check(map[string][]byte{"proof": file})
		if err != nil || c.Tone != good {
			return
		}
		if c.InstanceURL != v.Service.InstanceURL(g.Enrolment.ID) || (len(c.Disclosed) > 0 && c.Disclosed[0].Text != attested) {
			t.Errorf("what no guard attested is green: %+v", c)
		}
	})
}

func FuzzPages(f *testing.F) {
	w := newWorld(f, 2, "chat.example", "other.example")
	w.Equivocate(w.Guards[0])
	w.settle()
	for page, query := range []string{"range=all", "show=trouble&q=a&page=2", "id=" + w.Guards[0].Enrolment.ID.String() + "&from=2026-01-01", "page=9", "service=x", "page=-1", "period=2026-Q1", "=&%"} {
		f.Add(uint8(page), query)
	}
	f.Fuzz(func(t *testing.T, page uint8, query string) {
		r := httptest.NewRequest(http.MethodGet, "/"+pages[int(page)%len(pages)].name, nil)
		r.URL.RawQuery = query + "&mark=%3Cinjected%3E"
		got := w.send(r)
		if !slices.Contains([]int{http.StatusOK, http.StatusBadRequest, http.StatusNotFound}, got.Code) || strings.Contains(got.Body.String(), "<injected") {
			t.Errorf("status %d:\n%s", got.Code, got.Body)
		}
	})
}

func FuzzForm(f *testing.F) {
	f.Add("--b\r\nContent-Disposition: form-data; name=\"proof\"; filename=\"a\"\r\n\r\n{}\r\n" +
		"--b\r\nContent-Disposition: form-data; name=\"reply\"; filename=\"\"\r\n\r\n\r\n--b--\r\n")
	f.Fuzz(func(t *testing.T, body string) {
		r := httptest.NewRequest(http.MethodPost, "/proof", strings.NewReader(body))
		r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
		uploads, err := readUploads(r)
		if _, refused := errors.AsType[*refusal](err); err != nil && !refused {
			t.Errorf("the reader is not told of %v", err)
		}
		for name := range uploads {
			if !slices.Contains(uploadFields, name) || !strings.Contains(body, "--b--") {
				t.Errorf("%q was taken from a form that is not whole, or not the page's", name)
			}
		}
	})
}
