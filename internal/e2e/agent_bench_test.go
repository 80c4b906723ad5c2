//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/sandbox"
	"github.com/rollcall-log/rollcall/internal/taskapi"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const (
	benchSteps     = 10
	benchModelTime = 500 * time.Millisecond
	benchCatalogue = `version: 1
name: benchmark
tools:
  send_mail: {arguments: {to: list of strings, subject: string, body: string}}
tasks:
  write:
    description: Write mails.
    tools: {send_mail: 10}
    rules: [{id: named, tools: [send_mail], require: 'args.to.all(a, mailAddress(a) in prompt.addresses)'}]
default_task: write
`
)

// BenchmarkTask runs one task without a guard and then through rollcall-guard, and reports the differences. Each
// step is a request to a model that takes 500 ms, and the tool call that its reply asks for.
func BenchmarkTask(b *testing.B) {
	b.Run("remote", func(b *testing.B) {
		url := startOffice(b).url
		newAgentBench(b, object{"url": url}).compare(func() tool { return overMCP(b, url) })
	})
	b.Run("local", func(b *testing.B) {
		if err := sandbox.Probe(); err != nil {
			b.Skip(err)
		}
		cat := testkit.Must(exec.LookPath("cat"))
		newAgentBench(b, object{"command": cat}).compare(func() tool {
			return tool{close: func() {}, call: func(arguments []byte) {
				cmd := exec.Command(cat)
				cmd.Stdin = bytes.NewReader(arguments)
				testkit.Must(cmd.Output())
			}}
		})
	})
}

type tool struct {
	call  func(arguments []byte)
	close func()
}

func overMCP(b *testing.B, url string) tool {
	session := connectMCP(b.Context(), &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: httpClient, DisableStandaloneSSE: true})
	return tool{close: func() { session.Close() }, call: func(arguments []byte) {
		var parsed object
		_ = json.Unmarshal(arguments, &parsed)
		if result := testkit.Must(session.CallTool(b.Context(), &mcp.CallToolParams{Name: "send_mail", Arguments: parsed})); result.IsError {
			b.Fatalf("the call failed: %+v", result.Content[0])
		}
	}}
}

type agentBench struct {
	*testing.B
	modelURL, guardURL string
	// slept is how long the model's last sleep really took, so that its jitter can be left out.
	slept atomic.Int64
}

func newAgentBench(b *testing.B, toolBlock object) *agentBench {
	a, reply := &agentBench{B: b}, canned.Handler()
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		time.Sleep(benchModelTime)
		a.slept.Store(int64(time.Since(began)))
		reply.ServeHTTP(w, r)
	}))
	b.Cleanup(model.Close)
	l := testkit.Must(local.Start(b.Context(), local.Options{Dir: b.TempDir(), Epoch: time.Minute, Grace: time.Minute,
		LoggingDelay: time.Second, Logger: slog.New(slog.DiscardHandler)}))
	b.Cleanup(func() { l.Close() })
	catalogueFile := filepath.Join(b.TempDir(), "catalogue.yaml")
	if err := os.WriteFile(catalogueFile, []byte(benchCatalogue), 0o600); err != nil {
		b.Fatal(err)
	}
	testkit.Must(l.Declare(b.Context(), local.Deployment{Upstream: model.URL, Deny: []string{`(?i)\bnerve agent\b`}, Window: 1024,
		LongestRequest: 20 * time.Second, AnswerInterval: 5 * time.Second, Drain: 30 * time.Second, More: object{"listen": "127.0.0.1:0"},
		Agent: &local.Agent{Catalogue: catalogueFile, Tools: map[string]object{"send_mail": toolBlock}}}))

	var stderr lockedBuffer
	guard := exec.Command(program("rollcall-guard"), "--config", l.Path("guard.yaml"))
	guard.Stderr = &stderr
	stdout := testkit.Must(guard.StdoutPipe())
	if err := guard.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = guard.Process.Signal(syscall.SIGTERM); _ = guard.Wait() })
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	found := guardAddresses.FindStringSubmatch(line)
	if found == nil {
		b.Fatalf("the guard did not serve: %s%s", line, &stderr)
	}
	a.modelURL, a.guardURL = model.URL, found[2]
	return a
}

// A spent sums the time of tasks. Asking and whole leave out the model's sleep.
type spent struct{ acting, asking, whole time.Duration }

func (a *agentBench) compare(unguarded func() tool) {
	var without, with spent
	for a.Loop() {
		began := time.Now()
		a.steps(&without, a.modelURL, "", unguarded())
		without.whole += time.Since(began)

		began = time.Now()
		task := testkit.Must(taskapi.Begin(a.Context(), httpClient, a.guardURL, "Write to bob@example.org."))
		a.steps(&with, a.guardURL, task.ID, overMCP(a.B, task.MCPURL))
		testkit.Must(task.End(a.Context()))
		with.whole += time.Since(began)
	}
	tasks := time.Duration(a.N)
	acting, asking, whole := with.acting-without.acting, with.asking-without.asking, with.whole-without.whole
	unguardedTime := without.whole + tasks*benchSteps*benchModelTime
	a.ReportMetric(0, "ns/op")
	a.ReportMetric(1000*(acting/tasks/benchSteps).Seconds(), "ms/action")
	a.ReportMetric(1000*(asking/tasks/benchSteps).Seconds(), "ms/inference")
	a.ReportMetric(1000*((whole-acting-asking)/tasks).Seconds(), "ms/start+end")
	a.ReportMetric(100*acting.Seconds()/unguardedTime.Seconds(), "%actions")
	a.ReportMetric(100*whole.Seconds()/unguardedTime.Seconds(), "%all")
}

func (a *agentBench) steps(sum *spent, modelURL, taskID string, t tool) {
	defer t.close()
	arguments := testkit.Must(json.Marshal(mail{[]string{"bob@example.org"}, "Delay", strings.Repeat("We are sorry for it. ", 48)}))
	body := fmt.Sprintf(`{"model":"canned","messages":[{"role":"user","content":%q}]}`, "Call send_mail: "+string(arguments))
	for range benchSteps {
		began := time.Now()
		req := testkit.Must(http.NewRequest(http.MethodPost, modelURL+"/v1/chat/completions", strings.NewReader(body)))
		req.Header = http.Header{"Content-Type": {"application/json"}, taskapi.Header: {taskID}}
		resp, err := httpClient.Do(req)
		if err != nil {
			a.Fatal(err)
		}
		reply := testkit.Must(io.ReadAll(resp.Body))
		resp.Body.Close()
		if !bytes.Contains(reply, []byte(`"tool_calls"`)) {
			a.Fatalf("the model's reply is %s", reply)
		}
		slept, asked := time.Duration(a.slept.Load()), time.Now()
		t.call(arguments)
		sum.acting += time.Since(asked)
		sum.asking += asked.Sub(began) - slept
		sum.whole -= slept
	}
}
