//go:build services && linux

package soak

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	service = "chat.example"
	window  = 16
)

var (
	logKey   = testkit.NewKey(testkit.Origin)
	provider = testkit.NewProvider("provider.example", service)

	servesHTTP   = regexp.MustCompile(`http://(127\.0\.0\.1:\d+)\D`)
	servesIngest = regexp.MustCompile(`ingest at (\S+)\n`)
)

// A site is a log, three witnesses of which two are a quorum, a monitor, a guard and a strict guard.
type site struct {
	*testing.T
	dir      string
	mayMount bool

	parties, witnesses, guards []*party
	log, monitor, strict       *party

	policy         *policy.Policy
	logURL, ingest string
	conn           *grpc.ClientConn
	seen           *seen
}

func newSite(t *testing.T, mayMount bool) *site {
	s := &site{T: t, dir: t.TempDir(), mayMount: mayMount, seen: newSeen(t)}
	s.addLog(s.addWitnesses())
	s.addMonitor()
	s.addGuard("guard", false)
	s.strict = s.addGuard("strict-guard", true)
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, format string, args ...any) (path string) {
	check(s.T, os.WriteFile(s.path(name), fmt.Appendf(nil, format, args...), 0o600))
	return s.path(name)
}

func (s *site) serve(handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	s.Cleanup(server.Close)
	return server.URL
}

func (s *site) add(name, disk, command string, args ...string) *party {
	p := &party{name: name, disk: disk, command: append([]string{program(command)}, args...), serving: servesHTTP}
	s.parties = append(s.parties, p)
	s.Cleanup(func() {
		if p.kill(0); s.Failed() && len(p.lives) > 0 {
			s.Logf("the last words of %s:\n%s", name, p.life.Load().stderr.tail())
		}
	})
	return p
}

func (s *site) addWitnesses() (logPolicy string) {
	text := "log " + logKey.VerifierKey + "\n"
	logs := s.write("logs.policy", "%squorum none\n", text)
	for _, name := range []string{"witness-1", "witness-2", "witness-3"} {
		key, disk := testkit.NewKey(name+".example"), s.newDisk()
		p := s.add(name, disk, "rollcall", "witness", "--key", key.Save(s), "--logs", logs, "--dir", disk, "--listen", "127.0.0.1:0")
		s.witnesses = append(s.witnesses, p)
		text += fmt.Sprintf("witness %s %s %s\n", name, key.WitnessKey, s.serve(s.seen.witness(p)))
	}
	return s.write("log.policy", "%sgroup most 2 witness-1 witness-2 witness-3\nquorum most\n", text)
}

func (s *site) addLog(logPolicy string) {
	disk := s.newDisk()
	s.log = s.add("log", disk, "rollcall", "serve", "--config", s.write("serve.yaml", `version: 1
dir: %q
key: %q
log_policy: %q
http: 127.0.0.1:0
grpc: 127.0.0.1:0
services: [{name: %s, providers: [%s]}]
verifiers: [%s]
`, disk, logKey.Save(s), logPolicy, service, provider.Key.VerifierKey, testkit.Verifier.VerifierKey))
	s.logURL, s.ingest = "http://"+s.front(s.log, servesHTTP), s.front(s.log, servesIngest)
	s.conn = testkit.Must(dial.Ingest(s.ingest))
	s.Cleanup(func() { s.conn.Close() })
}

func (s *site) addMonitor() {
	measurement := testkit.Must(exec.Command(program("rollcall-guard"), "--measurement").Output())
	file := s.write("policy.yaml", `version: 1
log: {url: %q, ingest: %q, policy: log.policy}
grace: 4s
logging_delay: 1s
allow_simulated: true
verifiers: [%s]
services:
  - name: %s
    providers: [%s]
    declarations: any
    measurements:
      - release: built
        platform: simulated
        digest: %s`, s.logURL, s.ingest, testkit.Verifier.VerifierKey, service, provider.Key.VerifierKey, measurement)
	s.policy = testkit.Must(policy.Load(file))
	disk := s.newDisk()
	s.monitor = s.add("monitor", disk, "rollcall", "monitor", "--json", "--policy", file, "--key", testkit.Verifier.Save(s), "--dir", disk,
		"--listen", "127.0.0.1:0", "--webhook", s.serve(http.HandlerFunc(s.seen.alert)), "--every", "400ms", "--poll", "200ms", "--hold", "1s", "--max-age", "1h")
}

func (s *site) addGuard(name string, strict bool) *party {
	file := s.write(name+".yaml", `version: 1
service: %s
tee: simulated
listen: 127.0.0.1:0
ingest: %s
log_policy: log.policy
enrolment_key: %q
declaration: %s.declaration
upstream: %s
model: {name: canned, aliases: "*"}
safeguards: [{name: deny-rules, type: rules, action: block, deny: [nerve agent]}]
window: %d
strict: %t
longest_request: 1s
answer_interval: 250ms
drain: %v
`, service, s.ingest, provider.EnrolmentKey.Save(s), name, s.serve(s.seen.model()), window, strict, patience)
	config := testkit.Must(guard.LoadConfig(file))
	declared := testkit.Must(config.Declare(provider.Key.Private, uint64(1+len(s.guards)), time.Now().Add(24*time.Hour)))
	s.until("the log serves", func() bool { return s.log.address() != "" })
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	_, err := client.New(s.conn).Submit(ctx, declared.Entry.Leaf)
	check(s.T, err)
	check(s.T, declared.Save(config.DeclarationFile))
	p := s.add(name, "", "rollcall-guard", "--config", file)
	s.guards = append(s.guards, p)
	return p
}
