package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// BenchmarkAudit runs the command, so that its memory is its own. The larger log takes 4 GB of disk.
func BenchmarkAudit(b *testing.B) {
	program := filepath.Join(b.TempDir(), "rollcall")
	if out, err := exec.Command("go", "build", "-o", program, "../../cmd/rollcall").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	for _, c := range []struct{ records, batch, guards int }{{10e6, entry.MaxRecords, 64}, {100e6, entry.MaxRecords, 64}, {10e6, smallBatch, 1000}} {
		b.Run(fmt.Sprintf("%dM_by_%d", c.records/1e6, c.batch), func(b *testing.B) {
			dir := b.TempDir()
			testkit.Must(fill(b.Context(), dir, c.guards, c.records/c.batch, c.batch))
			var peak int64
			for b.Loop() {
				cmd := exec.Command(program, "audit", "--json", "--policy", filepath.Join(dir, "policy.yaml"), "--log", filepath.Join(dir, "log"))
				out, used := watchMemory(cmd)
				var report struct {
					Records  int   `json:"records"`
					Findings []any `json:"findings"`
				}
				if err := json.Unmarshal(out, &report); err != nil || report.Records != c.records || len(report.Findings) > 0 {
					b.Fatalf("the audit gave %+v, %v", report, err)
				}
				peak = max(peak, used)
			}
			b.ReportMetric(float64(peak)/1024, "peak-MiB")
			b.ReportMetric(float64(c.records*b.N)/b.Elapsed().Seconds(), "records/s")
			b.ReportMetric(float64(testkit.Must(diskUsed(dir)))/float64(c.records), "disk-B/record")
		})
	}
}

// watchMemory returns a command's output, and its peak resident KiB as last seen. What Linux reports at its exit
// would include this process's own.
func watchMemory(cmd *exec.Cmd) (out []byte, peak int64) {
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case <-done:
			return stdout.Bytes(), peak
		case <-time.After(10 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
				peak = testkit.Must(strconv.ParseInt(strings.Fields(rest)[0], 10, 64))
			}
		}
	}
}

// BenchmarkIdleFleet has 1,000 guards answer a hundred roll calls, and reports what one answer takes on disk.
func BenchmarkIdleFleet(b *testing.B) {
	const guards, calls = 1000, 100
	for b.Loop() {
		enrolled, answered := b.TempDir(), b.TempDir()
		testkit.Must(fill(b.Context(), enrolled, guards, 0, 0))
		testkit.Must(fill(b.Context(), answered, guards, guards*calls, 0))
		for _, folder := range []string{"log", "index"} {
			grown := testkit.Must(diskUsed(filepath.Join(answered, folder))) - testkit.Must(diskUsed(filepath.Join(enrolled, folder)))
			b.ReportMetric(float64(grown)/(guards*calls), folder+"-B/answer")
		}
	}
}

// pacedModel streams 100 tokens of four characters, one each 10 ms.
func pacedModel(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	const event = `data: {"id":"1","object":"chat.completion.chunk","model":"upstream","choices":[{"index":0,"delta":{%s},"finish_reason":%s}]}` + "\n\n"
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for i := range 100 {
		<-tick.C
		fmt.Fprintf(w, event, fmt.Sprintf(`"content":%q`, prose[4*i:][:4]), "null")
		w.(http.Flusher).Flush()
	}
	fmt.Fprintf(w, event+"data: [DONE]\n\n", "", `"stop"`)
}

func BenchmarkFirstToken(b *testing.B) {
	streamed := strings.Replace(string(request), "{", `{"stream":true,`, 1)
	for name, keys := range map[string]map[string]any{"proxy": nil, "hold": nil, "spans": {"streaming": "spans"},
		"short_spans": {"streaming": "spans", "hold_back": 32, "span": 8}} {
		b.Run(name, func(b *testing.B) {
			d := deployment()
			d.More = keys
			if err := withFront(b.Context(), b.TempDir(), pacedModel, d, func(f *front) error {
				url := map[bool]string{true: f.proxyURL, false: f.guardURL}[name == "proxy"]
				var firsts []float64
				for b.Loop() {
					start, first := time.Now(), true
					response, err := f.client.Post(url, "application/json", strings.NewReader(streamed))
					if err != nil {
						return err
					}
					for lines := bufio.NewScanner(response.Body); lines.Scan(); {
						if first && strings.Contains(lines.Text(), `"content":"The`) {
							firsts, first = append(firsts, milliseconds(time.Since(start))), false
						}
					}
					if response.Body.Close(); first {
						b.Fatalf("a response with status %d had no first token", response.StatusCode)
					}
				}
				b.ReportMetric(median(firsts), "first-token-ms")
				return nil
			}); err != nil {
				b.Fatal(err)
			}
		})
	}
}
