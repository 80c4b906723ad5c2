package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/dashboard"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// promisedRoutes has a server, a method, a path and perhaps a body on each line. They are asked in this order.
const promisedRoutes = `guard POST /v1/chat/completions {"model": "canned", "messages": [{"role": "user", "content": "Hello"}]}
guard GET /rollcall/receipts/$ID
guard POST /v1/responses {"model": "canned", "input": "Hello"}
guard POST /v1/messages {"model": "canned", "max_tokens": 99, "messages": [{"role": "user", "content": "Hello"}]}
guard GET /v1/models
guard POST /rollcall/tasks {"prompt": "Tell customer C-1234 about the delay."}
guard POST /rollcall/tasks/$TASK/mcp {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
guard GET /rollcall/tasks/$TASK
guard POST /rollcall/tasks/$TASK/end
guard-admin GET /livez
guard-admin GET /readyz
guard-admin GET /metrics
log GET /checkpoint
log GET /rollcall.json
log GET /tile/0/000.p/$WIDTH
log GET /tile/entries/000.p/$WIDTH
log GET /proof/$ENTRY
log GET /proof/$INSTANCE/0
log-admin GET /livez
log-admin GET /readyz
log-admin GET /metrics
witness GET /$ORIGIN/checkpoint
witness POST /add-checkpoint old 0
monitor GET /
monitor GET /metrics
monitor GET /status.json
monitor GET /$ORIGIN/checkpoint
monitor GET /logs/$NAME/checkpoint
monitor GET /logs/$NAME/status.json
monitor GET /logs/$NAME/report.json`

// routes asks real servers, and lists the status and media type of each answer.
func routes(t *testing.T) (lines []string) {
	servers, values := startServers(t)
	for line := range strings.SplitSeq(promisedRoutes, "\n") {
		words := strings.SplitN(line+" ", " ", 4)
		status, header, body := ask(t, words[1], servers[words[0]]+os.Expand(words[2], func(name string) string { return values[name] }), strings.TrimSpace(words[3]))
		mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
		route := strings.Join(words[:3], " ")
		lines = append(lines, fmt.Sprintf("%s answers %d %s", route, status, mediaType))
		for name := range header {
			if strings.HasPrefix(name, "Rollcall-") {
				lines = append(lines, route+" has the header "+name)
			}
		}
		switch words[2] {
		case "/v1/chat/completions":
			values["ID"] = header.Get("Rollcall-Id")
			values["INSTANCE"] = testkit.Must(verify.ReadReceipt([]byte(header.Get(verify.ReceiptHeader)))).Instance.String()
		case "/rollcall/tasks":
			var task map[string]any
			_ = json.Unmarshal(body, &task) // Without an id, the task's routes fail.
			values["TASK"] = fmt.Sprint(task["id"])
		case "/checkpoint":
			values["WIDTH"] = strings.Split(string(body)+"\n", "\n")[1]
		}
	}
	return lines
}

// ask tries again while a server says that it is not ready.
func ask(t *testing.T, method, url, body string) (int, http.Header, []byte) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		req := testkit.Must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
		req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		answer := testkit.Must(io.ReadAll(resp.Body))
		resp.Body.Close()
		if (resp.StatusCode != http.StatusServiceUnavailable && resp.StatusCode != http.StatusAccepted) || time.Now().After(deadline) {
			return resp.StatusCode, resp.Header, answer
		}
	}
}

func startServers(t *testing.T) (urls, values map[string]string) {
	logger := slog.New(slog.DiscardHandler)
	system := testkit.Must(local.Start(t.Context(), local.Options{Dir: t.TempDir(), Epoch: time.Second, Grace: 2 * time.Minute, LoggingDelay: time.Second, Logger: logger}))
	t.Cleanup(func() { system.Close() })
	guardAdmin, logAdmin := testkit.Must(net.Listen("tcp", "127.0.0.1:0")), testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	system.Server.StartAdmin(logAdmin)
	// In strict mode a response has its proof by the time that it arrives.
	declared := testkit.Must(system.Declare(t.Context(), local.Deployment{Deny: []string{devRule}, Window: 64, Strict: true, LongestRequest: time.Minute,
		AnswerInterval: time.Second, Drain: time.Minute, Agent: &local.Agent{Catalogue: "../../deploy/catalogue.yaml"}}))
	guard := testkit.Must(system.StartGuard(declared, local.Host{Admin: guardAdmin}))
	monitor, listener, err := system.OpenMonitor("")
	if err == nil {
		err = guard.Enrolled(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- runMonitor(ctx, monitor, listener, dashboard.Handler(monitor, logger), logger) }()
	t.Cleanup(func() {
		stop()
		<-stopped
		monitor.Close()
	})
	at := func(l net.Listener) string { return "http://" + l.Addr().String() }
	urls = map[string]string{"guard": guard.URL, "guard-admin": at(guardAdmin), "log": system.LogURL, "log-admin": at(logAdmin),
		"witness": system.Witnesses()[0].URL, "monitor": at(listener)}
	return urls, map[string]string{"ENTRY": declared.Entry.ID.String(), "NAME": monitor.Logs()[0].Name(),
		"ORIGIN": fmt.Sprintf("%x", sha256.Sum256([]byte(system.Policy.Origin)))}
}
