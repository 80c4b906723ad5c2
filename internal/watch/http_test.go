package watch

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestWhatIsServed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.guards[0].silent = true
	w.run(12)
	if _, body := w.get("/" + w.watch.hash + "/checkpoint"); !bytes.Equal(body, w.log.Checkpoint()) {
		t.Errorf("the checkpoint is %q", body)
	}
	_, status := w.get("/status.json")
	w.says(string(status), `"condition": "following"`, `"code": "lost"`)
	_, metrics := w.get("/metrics")
	for _, line := range []string{
		`condition{condition="following",log="log"} 1`, `open_incidents{code="lost",log="log"} 1`, `incidents_total{code="gap",log="log"} 0`,
		`unaccounted_requests{log="log",service="chat.example"} 8`, `nonces_total{log="log",result="included"} 20`,
		`view{agreement="silent",log="log",name="witness-1.example",role="witness"} 1`,
	} {
		w.says(string(metrics), "\nrollcall_monitor_"+line+"\n")
	}
	if problems := testkit.Must(testutil.GatherAndLint(w.monitor.registry)); len(problems) > 0 {
		t.Errorf("the metrics break conventions: %v", problems)
	}
	for _, path := range []string{"/logs/other/report.json", "/logs/log/policy/policy.yaml", "/logs/log/evidence/none", "/logs/log/evidence/..%2Fstate%2FLOCK"} {
		if status, _ := w.get(path); status != http.StatusNotFound {
			t.Errorf("%s gave %d", path, status)
		}
	}
	w.restart()
	if status, _ := w.get("/logs/log/report.json"); status != http.StatusServiceUnavailable {
		t.Errorf("before the first poll, the report gave %d", status)
	}
}

func TestTheRootHandlerAndHostNames(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Hosts = []string{"monitor.example"}
	w.restart()
	handler := w.monitor.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	for url, want := range map[string]int{"http://localhost/": 418, "http://monitor.example/logs/log/": 418, "http://monitor.example/metrics": 200,
		"http://other.example/status.json": 403} {
		recorder := httptest.NewRecorder()
		if handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, url, nil)); recorder.Code != want {
			t.Errorf("%s gave %d", url, recorder.Code)
		}
	}
	if _, err := Open(w.config); err == nil || !strings.Contains(err.Error(), "another monitor") {
		t.Errorf("a second monitor on the folder gave %v", err)
	}
}
