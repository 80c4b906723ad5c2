package guard_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	seccomp "github.com/elastic/go-seccomp-bpf"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/sandbox"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func needExecutor(t *testing.T) {
	if err := sandbox.Probe(); err != nil {
		t.Skip(err)
	}
}

// playing returns the test program as a tool's command line. See playTool.
func playing(words ...string) string {
	return fmt.Sprintf(`[%q, %s, "%s"]`, testkit.Must(os.Executable()), toolFlag, strings.Join(words, `", "`))
}

func TestLocalTools(t *testing.T) {
	needExecutor(t)
	s := newAgents(t, `version: 1
name: local
tools:
  echo: {arguments: {text: string}}
  hello: {arguments: {text: string}}
  misnamed: {}
  mute: {}
  binary: {}
  sleep: {grant: {time: 200ms}}
tasks:
  all: {description: All., tools: {echo: 2, hello: 1, misnamed: 1, mute: 1, binary: 1, sleep: 1}}
default_task: all
`)
	s.serve(s.block(map[string]string{
		"echo":     "{command: " + playing("echo") + "}",
		"hello":    "{stdio: " + playing("server") + ", as: greet, env: {GREETING: Hi}}",
		"misnamed": "{stdio: " + playing("server") + "}",
		"mute":     "{stdio: " + playing("nothing") + "}",
		"binary":   "{command: " + playing("binary") + "}",
		"sleep":    "{command: " + playing("sleep") + "}",
	}) + "max_response_bytes: 4096\n")
	k := s.begin(t, "Anything.")
	for _, tt := range []struct {
		tool, arguments string
		outcome         entry.Outcome
		says            string
	}{
		{"echo", aNote, entry.Served, aNote},
		{"hello", aNote, entry.Served, "Hi" + aNote},
		{"echo", `{"text":"` + strings.Repeat("a", 4096) + `"}`, entry.Failed, "output limit"},
		{"misnamed", "{}", entry.Failed, "refused the call"},
		{"mute", "{}", entry.Failed, "no MCP result"},
		{"binary", "{}", entry.Failed, "not UTF-8"},
		{"sleep", "{}", entry.Failed, "not done within 200ms"},
	} {
		if a := k.call(tt.tool, tt.arguments, tt.outcome, ""); !strings.Contains(a.text, tt.says) || a.details.Calls[0].Binding != entry.Measured {
			t.Errorf("%s gave %.200q, and the record says %+v", tt.tool, a.text, a.details.Calls)
		}
	}
	if g := k.graph(); g.Counts.Actions != 7 {
		t.Errorf("the graph counts %+v", g.Counts)
	}
	s.wantDiscreet("leeks")
}

func TestLocalToolsGetTheManifestsGrant(t *testing.T) {
	needExecutor(t)
	data := testkit.Must(filepath.EvalSymlinks(t.TempDir()))
	file, made := folder(data).write("file", "private words"), filepath.Join(data, "made")
	s := newAgents(t, fmt.Sprintf(`version: 1
name: local
tools:
  cat: {grant: {read: [%[1]q]}}
  mkdir: {grant: {syscalls: ['@write'], write: [%[1]q]}}
regulations:
  caution:
    title: Caution
    when: [careful]
    rules: [{id: hands-off, cites: Article 1, text: Touch nothing., confine: {syscalls: [], read: []}}]
tasks:
  all: {description: All., tools: {cat: 1, mkdir: 1}}
default_task: all
`, data))
	s.serve(s.block(map[string]string{"cat": "{command: " + playing("cat", file) + "}", "mkdir": "{command: " + playing("mkdir", made) + "}"}))

	narrow := s.begin(t, "Be careful.")
	if a := narrow.call("cat", "{}", entry.Failed, ""); !strings.Contains(a.text, "permission denied") {
		t.Errorf("a file outside the grant gave %q", a.text)
	}
	if call := narrow.call("mkdir", "{}", entry.Blocked, "").details.Calls[0]; call.Stopped != "mkdirat" {
		t.Errorf("the record of a forbidden system call says %+v", call)
	}
	if _, err := os.Stat(made); err == nil {
		t.Error("the forbidden system call ran")
	}
	if g := narrow.graph(); g.Counts.Stopped != 1 {
		t.Errorf("the graph counts %+v", g.Counts)
	}

	wide := s.begin(t, "Go ahead.")
	if a := wide.call("cat", "{}", entry.Served, ""); a.text != "private words" {
		t.Errorf("a file inside the grant gave %q", a.text)
	}
	wide.call("mkdir", "{}", entry.Served, "")
	testkit.Must(os.Stat(made))
	wantGraph(t, wide.graph(), entry.EndRequested, entry.Served, entry.Served)
}

func TestOnlyTheOperatorLearnsWhyTheExecutorRefused(t *testing.T) {
	needExecutor(t)
	data := testkit.Must(filepath.EvalSymlinks(t.TempDir()))
	s := newAgents(t, edit(t, notesCatalogue, "time: 50ms", fmt.Sprintf("read: [%q]", data)))
	s.serve(s.block(map[string]string{"brief": "{command: " + playing("echo") + "}"}))
	check(t, os.Remove(data))
	if a := s.begin(t, takeNotes).call("brief", "{}", entry.Failed, ""); !strings.Contains(a.text, "could not run it") || strings.Contains(a.text, data) {
		t.Errorf("the client is told %q", a.text)
	}
	s.output.Lock()
	defer s.output.Unlock()
	if !strings.Contains(s.output.String(), data) {
		t.Errorf("the diagnostics do not name the missing path:\n%s", s.output.String())
	}
}

func TestLocalToolsTakeTurns(t *testing.T) {
	needExecutor(t)
	data := testkit.Must(filepath.EvalSymlinks(t.TempDir()))
	occupied, made := filepath.Join(data, "occupied"), filepath.Join(data, "made")
	s := newAgents(t, fmt.Sprintf(`version: 1
name: local
tools:
  occupy: {grant: {syscalls: ['@write'], write: [%[1]q]}}
  mkdir: {grant: {syscalls: ['@write'], write: [%[1]q], time: 1s}}
  echo: {}
tasks:
  all: {description: All., tools: {occupy: 1, mkdir: 1, echo: 1}}
default_task: all
`, data))
	s.serve(s.block(map[string]string{"occupy": "{command: " + playing("occupy", occupied) + "}", "mkdir": "{command: " + playing("mkdir", made) + "}",
		"echo": "{command: " + playing("echo") + "}"}) + "  max_local_calls: 1\n")
	one, other := s.begin(t, "Anything."), s.begin(t, "Anything.")
	first := one.tryAside("occupy", "{}")
	s.until(t, func() bool { _, err := os.Stat(occupied); return err == nil })
	patient := other.tryAside("echo", "{}")
	other.call("mkdir", "{}", entry.Failed, "")
	check(t, os.Remove(occupied))
	await(s.system, first).is(t, entry.Served, "")
	await(s.system, patient).is(t, entry.Served, "")
	if _, err := os.Stat(made); err == nil {
		t.Error("a tool ran although its time was up before its turn came")
	}
}

func TestGuardRefusesGrantsThatReachItsOwn(t *testing.T) {
	needExecutor(t)
	f := newFolder(t)
	dir := testkit.Must(filepath.EvalSymlinks(string(f)))
	admin := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer admin.Close()
	adminPort := admin.Addr().(*net.TCPAddr).Port
	f.write("tool.key", toolKey)
	for grant, says := range map[string]string{
		fmt.Sprintf("read: [%q]", dir+"/enrolment.key"): "which is the guard's",
		fmt.Sprintf("read: [%q]", dir+"/tool.key"):      "which is the guard's",
		fmt.Sprintf("write: [%q]", dir+"/guard.yaml"):   "which is the guard's",
		fmt.Sprintf("read: [%q]", dir+"/missing"):       "does not exist",
		"syscalls: ['@network'], connect: [8070]":       "port 8070",
		"syscalls: ['@network'], connect: [8081]":       "port 8081",
		"syscalls: ['@network'], connect: [8090]":       "port 8090",
		fmt.Sprintf("connect: [%d]", adminPort):         fmt.Sprint("port ", adminPort),
	} {
		f.write("catalogue.yaml", edit(t, notesCatalogue, "time: 50ms", grant))
		text := edit(t, withAgent, "brief: {url: 'http://127.0.0.1:8090'}", "brief: {command: "+playing("echo")+"}")
		text = edit(t, text, "hold: {", "hold: {key_file: tool.key, ")
		_, err := guard.New(testkit.Must(f.load(text)), f.declare(text), guard.Environment{TEE: testkit.TEE, Admin: admin})
		wantError(t, err, `the tool "brief"`, says)
	}
}

func TestGuardChecksWhatRulesLeaveOfAGrant(t *testing.T) {
	needExecutor(t)
	f := newFolder(t)
	data, outside := testkit.Must(filepath.EvalSymlinks(t.TempDir())), t.TempDir()
	folder(data).write("file", "words")
	check(t, os.Symlink(outside, filepath.Join(data, "link")))
	text := edit(t, withAgent, "brief: {url: 'http://127.0.0.1:8090'}", "brief: {command: "+playing("echo")+"}")
	for name, says := range map[string]string{"file": "", "missing": "does not exist", "link": "outside the tool's grant"} {
		f.write("catalogue.yaml", edit(t, notesCatalogue, "time: 50ms", fmt.Sprintf("read: [%q]", data))+fmt.Sprintf(
			"regulations: {care: {title: Care, when: [careful], rules: [{id: less, cites: Article 1, confine: {read: [%q]}}]}}\n", filepath.Join(data, name)))
		if err := f.start(text, f.declare(text)); says == "" {
			check(t, err)
		} else {
			wantError(t, err, `the tool "brief", as the rule "less" confines it`, says)
		}
	}
}

func TestGuardRefusesLocalToolsWithoutLandlock(t *testing.T) {
	needExecutor(t)
	f := newFolder(t)
	f.write("catalogue.yaml", notesCatalogue)
	local := edit(t, withAgent, "brief: {url: 'http://127.0.0.1:8090'}", "brief: {command: "+playing("echo")+"}")
	var filterErr, localErr, remoteErr error
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The filter hides Landlock from this thread, which ends with the goroutine.
		runtime.LockOSThread()
		filterErr = seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Policy: seccomp.Policy{DefaultAction: seccomp.ActionAllow,
			Syscalls: []seccomp.SyscallGroup{{Action: seccomp.ActionErrno, Names: []string{"landlock_create_ruleset"}}}}})
		localErr, remoteErr = f.start(local, f.declare(local)), f.start(withAgent, f.declare(withAgent))
	}()
	<-done
	check(t, filterErr)
	wantError(t, localErr, "will not run them unconfined", "lacks Landlock")
	check(t, remoteErr)
}
