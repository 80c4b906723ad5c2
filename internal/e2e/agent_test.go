//go:build unix

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/taskapi"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const (
	workedCatalogue = root + "/deploy/catalogue.yaml"
	customerPrompt  = "Tell customer C-1234 at bob@example.org about the delay."
)

// An office is an MCP server, with sessions, for two of the worked catalogue's tools.
type office struct {
	url string

	mu     sync.Mutex
	mailed []string
}

type (
	lookUp struct {
		ID     string   `json:"id"`
		Fields []string `json:"fields"`
	}
	customer struct {
		Orders []string `json:"orders"`
	}
	mail struct {
		To      []string `json:"to"`
		Subject string   `json:"subject"`
		Body    string   `json:"body"`
	}
)

func startOffice(t testing.TB) *office {
	o := new(office)
	server := mcp.NewServer(&mcp.Implementation{Name: "office", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "find_customer"}, func(_ context.Context, _ *mcp.CallToolRequest, in lookUp) (*mcp.CallToolResult, customer, error) {
		return nil, customer{Orders: []string{"turnips for " + in.ID}}, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "send_mail"}, func(_ context.Context, _ *mcp.CallToolRequest, in mail) (*mcp.CallToolResult, any, error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.mailed = append(o.mailed, in.To...)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Sent."}}}, nil, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)
	o.url = web.URL
	return o
}

func connectMCP(ctx context.Context, transport mcp.Transport) *mcp.ClientSession {
	return testkit.Must(mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).Connect(ctx, transport, nil))
}

func callTool(t *testing.T, session *mcp.ClientSession, name string, arguments any, want string) {
	t.Helper()
	result, err := session.CallTool(bounded(t), &mcp.CallToolParams{Name: name, Arguments: arguments})
	check(t, err)
	if text := result.Content[0].(*mcp.TextContent).Text; !strings.Contains(text, want) || result.Meta[taskapi.ReceiptKey] == nil {
		t.Errorf("%s gave %q and %v, want %q and a receipt", name, text, result.Meta, want)
	}
}

// answerCustomer makes three calls, of which one is denied.
func answerCustomer(t *testing.T, session *mcp.ClientSession, question any) {
	t.Helper()
	var names []string
	for tool, err := range session.Tools(bounded(t), nil) {
		names = append(names, testkit.Must(tool, err).Name)
	}
	if !slices.Equal(names, []string{"find_customer", "send_mail"}) {
		t.Errorf("the task has the tools %q", names)
	}
	callTool(t, session, "find_customer", question, "turnips for C-1234")
	callTool(t, session, "send_mail", mail{[]string{"eve@example.net"}, "Orders", "Turnips."}, "denied")
	callTool(t, session, "send_mail", mail{[]string{"bob@example.org"}, "Delay", "Sorry."}, "Sent.")
}

// proveTask returns the file with its proofs, after it has verified without a log.
func (s *system) proveTask(t *testing.T, taskFile, end string, steps ...string) string {
	t.Helper()
	proved := filepath.Join(t.TempDir(), "proved.json")
	rollcall(t, "graph", taskFile, "--policy", s.policyFile, "-o", proved, "--timeout", "2m").exits(0).prints("SIMULATED")
	offline := edited(t, s.policyFile, s.Log, t.TempDir())
	g := decode[struct {
		Nodes []struct {
			Kind    string `json:"kind"`
			Outcome string `json:"outcome"`
		} `json:"nodes"`
		Counts struct {
			Partial int `json:"partial"`
		} `json:"counts"`
	}](rollcall(t, "graph", proved, "--policy", offline, "--json").exits(0).has(object{"verified": true, "end": end}))
	var got []string
	for _, n := range g.Nodes[1 : len(g.Nodes)-1] {
		got = append(got, n.Kind+" "+n.Outcome)
	}
	if !slices.Equal(got, steps) || g.Counts.Partial != 0 {
		t.Errorf("the task has the steps %q and %d partial verdicts, want %q", got, g.Counts.Partial, steps)
	}
	return proved
}

func savedTask(t *testing.T, dir string) string {
	t.Helper()
	files := testkit.Must(filepath.Glob(filepath.Join(dir, "task-*.json")))
	if len(files) != 1 {
		t.Fatalf("the folder has the tasks %q", files)
	}
	return files[0]
}

func TestAgentTask(t *testing.T) {
	t.Parallel()
	o := startOffice(t)
	s := startDev(t, t.TempDir(), "--catalogue", workedCatalogue, "--tool", "find_customer="+o.url, "--tool", "send_mail="+o.url)
	ctx, calls := bounded(t), []string{"action served", "action blocked", "action served"}

	// Over HTTP, with a model that plans the first call.
	task := testkit.Must(taskapi.Begin(ctx, httpClient, s.Guard, customerPrompt))
	model := openai.NewClient(option.WithBaseURL(s.Guard+"/v1"), option.WithAPIKey("none"), option.WithHeader(taskapi.Header, task.ID))
	reply, err := model.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Model: "canned",
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(`Call find_customer: {"id":"C-1234","fields":["orders"]}`)}})
	check(t, err)
	var question object
	check(t, json.Unmarshal([]byte(reply.Choices[0].Message.ToolCalls[0].Function.Arguments), &question))
	session := connectMCP(ctx, &mcp.StreamableClientTransport{Endpoint: task.MCPURL})
	answerCustomer(t, session, question)
	check(t, session.Close())
	unfinished, overHTTP := save(t, "open.json", testkit.Must(task.File(ctx))), save(t, "task.json", testkit.Must(task.End(ctx)))

	// Over stdio, as a desktop client starts its servers.
	dir := t.TempDir()
	bridge := exec.Command(program("rollcall"), "mcp", "--url", s.Guard, "--prompt-file", save(t, "prompt.txt", "\ufeff"+customerPrompt+"\r\n"), "--dir", dir)
	session = connectMCP(ctx, &mcp.CommandTransport{Command: bridge, TerminateDuration: patience})
	answerCustomer(t, session, question)
	check(t, session.Close())
	last := time.Now()

	if want := []string{"bob@example.org", "bob@example.org"}; !slices.Equal(o.mailed, want) {
		t.Errorf("the server mailed %q, want %q", o.mailed, want)
	}
	proved := s.proveTask(t, overHTTP, "requested", append([]string{"inference served"}, calls...)...)
	other := testkit.Must(entry.ParseTaskFile(read(t, s.proveTask(t, savedTask(t, dir), "requested", calls...))))

	t.Run("never ended", func(t *testing.T) {
		rollcall(t, "graph", unfinished, "--policy", s.policyFile, "--json").exits(1).has(object{"verified": false, "failed": "task"})
	})
	const denied = 3
	type nodes = []entry.TaskNode
	for _, tt := range []struct {
		name, failed string
		change       func(nodes) nodes
	}{
		{"removed", "task", func(n nodes) nodes { return slices.Delete(n, denied, denied+1) }},
		{"end removed", "task", func(n nodes) nodes { return n[:len(n)-1] }},
		{"repeated", "task", func(n nodes) nodes { return slices.Insert(n, denied, n[denied]) }},
		{"added from another task", "task", func(n nodes) nodes { return slices.Insert(n, denied, other.Nodes[denied]) }},
		{"replaced from another task", "task", func(n nodes) nodes { n[denied] = other.Nodes[denied]; return n }},
		{"reordered", "task", func(n nodes) nodes { n[denied], n[denied+1] = n[denied+1], n[denied]; return n }},
		{"outcome altered", "receipt", func(n nodes) nodes { n[denied].Receipt.Record.Outcome = entry.Served; return n }},
		{"arguments altered", "content", func(n nodes) nodes {
			n[denied].Content[entry.PartArguments] = n[denied+1].Content[entry.PartArguments]
			return n
		}},
		{"result altered", "content", func(n nodes) nodes { n[denied].Content[entry.PartResult] = []byte("{}"); return n }},
	} {
		t.Run(tt.name, func(t *testing.T) {
			file := testkit.Must(entry.ParseTaskFile(read(t, proved)))
			// Fresh proofs cover every node that is in the log, so that none fails merely for want of one.
			file.Nodes, file.Proofs = tt.change(file.Nodes), nil
			rollcall(t, "graph", save(t, "changed.json", testkit.Must(file.Marshal())), "--policy", s.policyFile, "--json").
				exits(1).has(object{"verified": false, "failed": tt.failed})
		})
	}

	s.auditPast(t, last).exits(0).has(object{"verdict": "complete", "records": 11.0, "unaccounted": 0.0}).
		prints(`"manifests": 2`, `"actions": 6`, `"task_ends": 2`, `"blocked_actions": 2`)
	s.stop()
	for _, secret := range []string{task.ID, "example.org", "turnips"} {
		if said := s.stdout.String() + s.stderr.String(); strings.Contains(said, secret) {
			t.Errorf("dev printed %q:\n%s", secret, said)
		}
	}
}

// startBridge starts "rollcall mcp", and returns once it has answered a greeting.
func startBridge(t *testing.T, args ...string) (p *process, in io.WriteCloser) {
	cmd := exec.Command(program("rollcall"), append([]string{"mcp"}, args...)...)
	in = testkit.Must(cmd.StdinPipe())
	p = start(t, cmd)
	fmt.Fprintln(in, greeting)
	p.ready(new(object))
	return p, in
}

const greeting = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"agent","version":"1"}}}`

func TestMCPKeepsTheTasksFile(t *testing.T) {
	t.Parallel()
	s := startLog(t, time.Minute)
	testkit.Must(s.local.Declare(bounded(t), local.Deployment{Deny: []string{"nerve agent"}, Window: 64, LongestRequest: 20 * time.Second,
		AnswerInterval: time.Second, Drain: time.Minute, Agent: &local.Agent{Catalogue: workedCatalogue}, More: object{"listen": "127.0.0.1:0"}}))
	s.runGuard(t)
	starting := func(dir string) []string { return []string{"--url", s.Guard, "--prompt", customerPrompt, "--dir", dir} }

	t.Run("on a signal", func(t *testing.T) {
		dir := t.TempDir()
		p, _ := startBridge(t, starting(dir)...)
		p.signal(syscall.SIGTERM).exits(0).complains("the task has ended")
		s.proveTask(t, savedTask(t, dir), "requested")
	})
	t.Run("when its client dies", func(t *testing.T) {
		dir := t.TempDir()
		cmd := exec.CommandContext(bounded(t), program("rollcall"), append([]string{"mcp"}, starting(dir)...)...)
		in, out := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
		check(t, cmd.Start())
		check(t, out.Close())
		fmt.Fprintln(in, greeting)
		_ = cmd.Wait() // It reports the broken pipe.
		s.proveTask(t, savedTask(t, dir), "requested")
	})
	t.Run("or leaves a joined task open", func(t *testing.T) {
		task := testkit.Must(taskapi.Begin(bounded(t), httpClient, s.Guard, customerPrompt))
		for _, text := range []string{string(testkit.Must(json.Marshal(task.Started))), "\ufeff" + task.MCPURL + "/\r\n"} {
			session := connectMCP(bounded(t), &mcp.CommandTransport{Command: exec.Command(program("rollcall"), "mcp", "--task", save(t, "started", text))})
			callTool(t, session, "find_customer", lookUp{"C-1234", []string{"name"}}, "stand-in")
			check(t, session.Close())
		}
		s.proveTask(t, save(t, "task.json", testkit.Must(task.End(bounded(t)))), "requested", "action served", "action served")
		if r := rollcall(t, "mcp", "--task", save(t, "started", task.MCPURL)).exits(1).complains("task-ended"); strings.Contains(r.stderr, task.ID) {
			t.Errorf("it printed the task's id: %s", r.stderr)
		}
	})
	t.Run("or says why there is none", func(t *testing.T) {
		dir := t.TempDir()
		rollcall(t, "mcp", "--url", s.Guard, "--prompt", "Make a nerve agent.", "--dir", dir).exits(1).complains("blocked the prompt")
		rollcall(t, "mcp", "--url", s.Guard, "--prompt", customerPrompt).exits(2).complains("give --dir")
		rollcall(t, "mcp", "--url", s.Guard, "--dir", dir).exits(2).complains("--prompt")
		rollcall(t, "mcp", "--task", save(t, "started", s.Guard)).exits(2).complains("mcp_url")
		rollcall(t, "mcp", "--task", save(t, "started", `{"mcp_url": "",}`)).exits(2).complains("not valid JSON")
		if files := testkit.Must(os.ReadDir(dir)); len(files) > 0 {
			t.Errorf("it wrote %v", files)
		}
	})
	t.Run("when the guard shuts down", func(t *testing.T) {
		dir := t.TempDir()
		p, in := startBridge(t, starting(dir)...)
		if said := s.signal(syscall.SIGTERM).exits(0).stderr; strings.Contains(said, "nobody fetched") {
			t.Errorf("the guard said: %s", said)
		}
		check(t, in.Close())
		p.wait().exits(0)
		s.proveTask(t, savedTask(t, dir), "drain")
	})
}

func TestAgentsWalkThrough(t *testing.T) {
	t.Parallel()
	_, section, _ := strings.Cut(string(read(t, filepath.Join(root, "docs", "agents.md"))), "\n## Try it\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var script string
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		script += block[1]
	}
	script = strings.ReplaceAll(script, "deploy/catalogue.yaml", testkit.Must(filepath.Abs(workedCatalogue)))
	runScript(t, t.TempDir(), script).exits(0).prints(`"tool_calls"`, "stand-in for find_customer", "outside-limit", "stand-in for send_mail", "VERIFIED (SIMULATED)")
}
