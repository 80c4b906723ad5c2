package dashboard

import (
	"context"
	"html"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/fleet"
	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// A world is a scripted log under a real audit. The test stands in for the monitor's clock and network.
type world struct {
	testing.TB
	*fleet.Fleet
	*monitor.Follower
	log      *testkit.Log
	fleets   []*fleet.Fleet
	config   watch.LogConfig
	files    testkit.Files
	evidence fstest.MapFS
	snapshot watch.Snapshot
	handler  http.Handler
}

func (w *world) Config() watch.LogConfig           { return w.config }
func (w *world) Evidence() fs.FS                   { return w.evidence }
func (w *world) Snapshot() (watch.Snapshot, error) { return w.snapshot, nil }

func (w *world) ReadFile(ctx context.Context, path string, limit int) ([]byte, error) {
	return w.files.ReadFile(ctx, path, limit)
}

// newWorld gives each service that many guards. The first service is the embedded fleet.
func newWorld(t testing.TB, guards int, services ...string) *world {
	w := &world{TB: t, log: testkit.NewLog(3), evidence: fstest.MapFS{}}
	var providers []*testkit.Provider
	for _, name := range services {
		f := fleet.New(w.log, name, guards)
		w.fleets, providers = append(w.fleets, f), append(providers, f.Provider)
	}
	w.Fleet, w.config = w.fleets[0], watch.LogConfig{Policy: w.log.Trust(providers...), Poll: time.Second}
	w.config.Policy.Rulers = w.config.Policy.Verifiers
	w.Follower = testkit.Must(monitor.Follow(w.config.Policy, w, t.TempDir()))
	t.Cleanup(func() { w.Close() })
	w.snapshot = watch.Snapshot{Name: "log", Origin: testkit.Origin, Condition: watch.Starting}
	w.serve(w)
	return w
}

func (w *world) serve(logs ...source) {
	w.handler = newHandler(logs, func() time.Time { return w.log.Now }, slog.New(slog.DiscardHandler))
}

func (w *world) call(epochs int, apart time.Duration) {
	for range epochs {
		fleet.Call(apart, w.fleets...)
	}
}

// audit does what a poll does.
func (w *world) audit() {
	w.files = w.log.Files()
	if err := w.Advance(w.Context(), 0, nil); err != nil {
		w.Fatal(err)
	}
	s := &w.snapshot
	s.Report, s.Condition, s.Polled, s.Reached = testkit.Must(w.Report(w.Context())), watch.Following, w.log.Now, w.log.Now
	exporter := exhibit.NewExporter(w.config.Policy, w, nil, s.Report)
	for _, f := range s.Report.Findings {
		if f.Class == audit.Proof {
			w.evidence[exhibit.FileName(f)] = &fstest.MapFile{Data: testkit.Must(testkit.Must(exporter.Export(w.Context(), f)).Marshal())}
		}
	}
}

// settle lets all that has happened fall due, and audits it.
func (w *world) settle() {
	w.call(5, time.Minute)
	w.audit()
}

// A reply is one answer of the dashboard.
type reply struct {
	*httptest.ResponseRecorder
	w    *world
	path string
}

func (w *world) send(r *http.Request) reply {
	recorder := httptest.NewRecorder()
	w.handler.ServeHTTP(recorder, r)
	return reply{recorder, w, r.URL.String()}
}

func (w *world) try(path string) reply {
	return w.send(httptest.NewRequest(http.MethodGet, "/"+path, nil))
}

func (w *world) get(path string) reply {
	w.Helper()
	return w.try(path).is(http.StatusOK)
}

func (r reply) is(status int) reply {
	r.w.Helper()
	if r.Code != status {
		r.w.Fatalf("%s gave %d, want %d: %s", r.path, r.Code, status, r.text())
	}
	return r
}

var tags = regexp.MustCompile(`<[^>]*>`)

func textOf(markup string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(markup, " "))), " ")
}

func (r reply) text() string { return textOf(r.Body.String()) }

func (r reply) says(phrases ...string) reply {
	r.w.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.text(), phrase) {
			r.w.Errorf("%s does not say %q:\n%s", r.path, phrase, r.text())
		}
	}
	return r
}

func (r reply) omits(phrases ...string) {
	r.w.Helper()
	for _, phrase := range phrases {
		if strings.Contains(r.text(), phrase) {
			r.w.Errorf("%s says %q:\n%s", r.path, phrase, r.text())
		}
	}
}

// all returns the first group of each match in the markup.
func (r reply) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.Body.String(), -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func (r reply) hasTone(want tone) reply {
	r.w.Helper()
	if got := r.all(`class="hero (\w+)"`); len(got) != 1 || got[0] != string(want) {
		r.w.Errorf("%s has the tone %v, want %s:\n%s", r.path, got, want, r.text())
	}
	return r
}

var anchors = regexp.MustCompile(`<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>`)

// links returns where those lead whose text starts with a label.
func (r reply) links(label string) (found []string) {
	for _, match := range anchors.FindAllStringSubmatch(r.Body.String(), -1) {
		if strings.HasPrefix(textOf(match[2]), label) {
			found = append(found, html.UnescapeString(match[1]))
		}
	}
	return found
}

func (r reply) follow(label string) reply {
	r.w.Helper()
	found := r.links(label)
	if len(found) == 0 {
		r.w.Fatalf("%s has no link %q:\n%s", r.path, label, r.text())
	}
	return r.w.get(found[0])
}

var cellGroups = regexp.MustCompile(`<g class="m-(\w+)">(.*?)</g>`)

// strips spells each row of the grid with a letter a cell. Where nothing ran there is one dash for all.
func (r reply) strips() (rows []string) {
	letters := map[string]string{"none": "-", "pending": "?", "answered": ".", "late": "l", "gap": "G", "lost": "L", "violation": "V"}
	for _, svg := range r.all(`(?s)<svg class="strip"(.*?)</svg>`) {
		var row string
		for _, group := range cellGroups.FindAllStringSubmatch(svg, -1) {
			row += strings.Repeat(letters[group[1]], strings.Count(group[2], "<rect"))
		}
		rows = append(rows, row)
	}
	return rows
}
