package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tlstest"
)

// A secured folder runs programs that trust one authority for servers. Another issues the clients' certificates.
type secured struct {
	t       *testing.T
	dir     string
	servers *tlstest.Authority
}

func (s secured) write(name, format string, args ...any) {
	check(s.t, os.WriteFile(filepath.Join(s.dir, name), fmt.Appendf(nil, format, args...), 0o600))
}

func (s secured) start(line string) *process {
	words := strings.Fields(line)
	cmd := exec.Command(program(words[0]), words[1:]...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "SSL_CERT_FILE=servers.pem")
	return start(s.t, cmd)
}

func (s secured) run(line string) result { return s.start(line).wait() }

func (s secured) serve(line string) (at object) {
	s.start(line + " --json").ready(&at)
	return at
}

// call posts the body, if there is one.
func (s secured) call(url any, path, body string) (status int, text string) {
	s.t.Helper()
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	request := testkit.Must(http.NewRequestWithContext(bounded(s.t), method, url.(string)+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Transport{TLSClientConfig: s.servers.Client(), DisableKeepAlives: true}).RoundTrip(request)
	check(s.t, err)
	defer resp.Body.Close()
	if resp.TLS == nil {
		s.t.Errorf("%s has no TLS", url)
	}
	return resp.StatusCode, string(testkit.Must(io.ReadAll(resp.Body)))
}

func TestEveryListenerWithTLS(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the programs are given the test's authority in SSL_CERT_FILE")
	}
	t.Parallel()
	s, clients := secured{t, t.TempDir(), tlstest.New()}, tlstest.New()
	for name, data := range map[string][]byte{"servers.pem": s.servers.Root(), "server.pem": s.servers.Issue(), "clients.pem": clients.Root(), "client.pem": clients.Issue()} {
		s.write(name, "%s", data)
	}
	const listen, pair = " --listen 127.0.0.1:0 --tls-certificate server.pem --tls-key server.pem", "{certificate: server.pem, key: server.pem}"
	const submitter = "{ca_file: servers.pem, certificate: client.pem, key: client.pem}"
	keys := map[string]string{}
	for _, role := range []string{"log", "witness", "provider", "verifier", "enrolment"} {
		keys[role] = strings.TrimSpace(s.run(fmt.Sprintf("rollcall keygen %s %[1]s.example -o %[1]s.key", role)).exits(0).stdout)
	}
	s.write("log.policy", "log %s\nquorum none\n", keys["log"])
	witness := s.serve("rollcall witness --key witness.key --logs log.policy --dir witness" + listen)
	s.write("log.policy", "log %s\nwitness w %s %s\nquorum w\n", keys["log"], keys["witness"], witness["url"])
	s.write("serve.yaml", `{version: 1, dir: data, key: log.key, log_policy: log.policy, http: "127.0.0.1:0", grpc: "127.0.0.1:0", admin: "127.0.0.1:0",
		tls: %s, client_ca: clients.pem, services: [{name: chat.example, providers: [%s]}], verifiers: [%s]}`, pair, keys["provider"], keys["verifier"])
	log := s.serve("rollcall serve --config serve.yaml")

	s.write("guard.yaml", `{version: 1, service: chat.example, log_policy: log.policy, enrolment_key: enrolment.key, declaration: guard.declaration,
		ingest: %q, ingest_tls: %s, listen: "127.0.0.1:0", tls: %s, admin: "127.0.0.1:0", admin_tls: %[3]s, tee: simulated, upstream: %q,
		model: {name: canned}, safeguards: [{name: weapons, type: rules, deny: [poison]}]}`, log["ingest"], submitter, pair, s.serve("rollcall canned-model" + listen)["url"])
	s.run("rollcall declare --config guard.yaml --key provider.key").exits(0)
	guard := s.start("rollcall-guard --config guard.yaml")
	var at []string
	eventually(t, "the guard serves", func() bool {
		at = guardAddresses.FindStringSubmatch(guard.stdout.String())
		return at != nil
	})

	policy := func(name, ingest string) {
		s.write(name, `{version: 1, log: {url: %q, policy: log.policy, %s}, allow_simulated: true, verifiers: [%s], services: [{name: chat.example,
			providers: [%s], declarations: any, measurements: [{release: trial, platform: simulated, digest: %s}]}]}`,
			log["log"], ingest, keys["verifier"], keys["provider"], strings.TrimSpace(s.run("rollcall-guard --measurement").stdout))
	}
	policy("policy.yaml", fmt.Sprintf("ingest: %q, ingest_tls: %s", log["ingest"], submitter))
	s.run("rollcall nonce --policy policy.yaml --key verifier.key").exits(0)
	client := s.serve("rollcall client --policy policy.yaml --dir proofs --wait-for-log --url " + at[2] + listen)
	monitor := s.serve("rollcall monitor --policy policy.yaml --dir monitor --key verifier.key --every 200ms" + listen)
	for _, c := range []struct {
		url              any
		path, body, want string
	}{
		{client["url"], "/v1/chat/completions", `{"model": "canned", "messages": [{"role": "user", "content": "Say: yes"}]}`, `"yes"`},
		{at[1], "/readyz", "", "ready"},
		{log["admin"], "/readyz", "", "ready"},
		{log["admin"], "/metrics", "", `rollcall_log_witness_cosigned{witness="w"} 1`},
		{log["log"], "/rollcall.json", "", `"ingest": "tls://:`},
		{monitor["url"], "/metrics", "", "rollcall_"},
	} {
		if status, text := s.call(c.url, c.path, c.body); status != http.StatusOK || !strings.Contains(text, c.want) {
			t.Errorf("%s%s gave %d without %q:\n%s", c.url, c.path, status, c.want, text)
		}
	}
	s.run(fmt.Sprintf("rollcall policy init %s --dir draft", log["log"]))
	if draft := string(read(t, filepath.Join(s.dir, "draft", "policy.yaml"))); !strings.Contains(draft, log["ingest"].(string)) {
		t.Errorf("the draft lacks %s:\n%s", log["ingest"], draft)
	}

	for _, ingest := range []string{
		fmt.Sprintf("ingest: %q", log["ingest"]),
		fmt.Sprintf("ingest: %q, ingest_tls: %s", log["ingest"], pair),
		fmt.Sprintf("ingest: %q, ingest_tls: {ca_file: clients.pem, certificate: client.pem, key: client.pem}", log["ingest"]),
		fmt.Sprintf("ingest: %q", strings.TrimPrefix(log["ingest"].(string), "tls://")),
	} {
		policy("shut-out.yaml", ingest)
		s.run("rollcall nonce --policy shut-out.yaml --key verifier.key --timeout 2s").exits(3).complains("ingest_tls")
	}
	guard.signal(syscall.SIGTERM).exits(0)
}

// Each of these ends before it opens a socket.
func TestPlaintextBeyondLoopbackNeedsItsFlag(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	for _, command := range [][]string{
		{"canned-model"},
		{"witness", "--key", s.path("keys", "verifier-1.key"), "--logs", s.path("log.policy"), "--dir", t.TempDir()},
		{"client", "--policy", s.policyFile, "--url", s.Log, "--dir", t.TempDir()},
		{"monitor", "--policy", s.policyFile, "--dir", t.TempDir()},
	} {
		rollcall(t, append(command, "--listen", "192.0.2.1:8000")...).exits(2).complains("beyond loopback", "--allow-plaintext")
		rollcall(t, append(command, "--tls-key", "key.pem")...).exits(2).complains("give both")
	}
}
