package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// A daemon is a server that keeps its addresses while it is started again on other ports.
type daemon struct {
	*process
	addresses []string
	targets   []atomic.Value
}

func newDaemon(t *testing.T, ports int) *daemon {
	d := &daemon{targets: make([]atomic.Value, ports)}
	for i := range ports {
		l := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { l.Close() })
		d.addresses = append(d.addresses, l.Addr().String())
		go func() {
			for in, err := l.Accept(); err == nil; in, err = l.Accept() {
				go splice(in, d.targets[i].Load())
			}
		}()
	}
	return d
}

func splice(in net.Conn, target any) {
	defer in.Close()
	if address, _ := target.(string); address != "" {
		if out, err := net.Dial("tcp", address); err == nil {
			go func() { _, _ = io.Copy(out, in); out.Close() }()
			_, _ = io.Copy(in, out)
		}
	}
}

func (d *daemon) halt() {
	for i := range d.targets {
		d.targets[i].Store("")
	}
	if d.process != nil && !d.exited() {
		d.signal(syscall.SIGTERM).exits(0)
	}
}

// restart runs a command that prints its addresses in these JSON fields.
func (d *daemon) restart(t *testing.T, fields []string, args ...string) {
	t.Helper()
	d.halt()
	d.process = start(t, exec.Command(program("rollcall"), append(args, "--json")...))
	var printed object
	d.ready(&printed)
	for i, field := range fields {
		d.targets[i].Store(strings.TrimPrefix(printed[field].(string), "http://"))
	}
}

// A trusted item is a key or a log policy in the regulator's policy, by its name in the test.
type trusted struct {
	name        string
	from, until uint64
}

// parties are a log, witnesses, a provider and a regulator. Each is a process with its own keys and files.
type parties struct {
	*system
	t                     *testing.T
	public                map[string]string
	upstream, measurement string
	witnesses             map[string]*daemon
	log                   *daemon
	monitor               *process
	monitorURL            string

	// The operator's settings.
	serve struct {
		keys, providers, verifiers, retired []string
		logPolicy                           string
	}
	// The regulator's.
	trust struct {
		logs, providers, verifiers []trusted
		key                        string
	}

	records int
	proofs  []keptProof
	// prefix is the audit of the log before any change, and signedReport is the regulator's report on that.
	prefix       object
	prefixSize   string
	signedReport string
}

// A keptProof has the policy that its user had then.
type keptProof struct {
	*exchange
	proof  *entry.Proof
	policy *policy.Policy
}

const rotatingOrigin = "log.example/rotating"

// startParties begins with 2 of the witnesses a, b and c, and a past with one request in it.
func startParties(t *testing.T) *parties {
	t.Parallel()
	model := httptest.NewServer(canned.Handler())
	t.Cleanup(model.Close)
	p := &parties{t: t, system: &system{dir: t.TempDir()}, public: map[string]string{}, witnesses: map[string]*daemon{},
		upstream: model.URL, log: newDaemon(t, 2)}
	p.Log, p.Ingest = "http://"+p.log.addresses[0], p.log.addresses[1]
	p.measurement = strings.TrimSpace(start(t, exec.Command(program("rollcall-guard"), "--measurement")).wait().exits(0).stdout)
	for _, role := range []string{"log", "provider", "enrolment", "verifier"} {
		p.keygen(role, role+"-1")
	}
	p.runWitnesses("log-1", "a b c")
	p.writeLogPolicy("first", "log-1", 2, "a b c")
	p.serve.keys, p.serve.providers, p.serve.verifiers, p.serve.logPolicy = []string{"log-1"}, []string{"provider-1"}, []string{"verifier-1"}, "first"
	p.restartLog()
	p.trust.logs, p.trust.providers, p.trust.verifiers = []trusted{{name: "first"}}, []trusted{{name: "provider-1"}}, []trusted{{name: "verifier-1"}}
	p.trust.key = "verifier-1"
	p.changePolicy()

	g := p.deploy("first", "provider-1", "enrolment-1")
	p.use(g)
	g.stop()
	settled := wantAudit(p.auditPast(t, time.Now()), 0, "complete")
	p.prefixSize, p.signedReport = strconv.FormatUint(settled.Head.Size, 10), p.path("report")
	p.prefix = p.auditPrefix()
	rollcall(t, "report", "--policy", p.policyFile, "--key", p.key("verifier-1"), "--size", p.prefixSize, "-o", p.signedReport).exits(0)
	return p
}

func (p *parties) key(name string) string { return p.path(name + ".key") }

func (p *parties) keygen(role, name string) {
	keyName := name + ".example"
	if role == "log" {
		keyName = rotatingOrigin
	}
	p.public[name] = strings.TrimSpace(rollcall(p.t, "keygen", role, keyName, "-o", p.key(name)).exits(0).stdout)
}

func (p *parties) write(name, format string, args ...any) string {
	check(p.t, os.WriteFile(p.path(name), fmt.Appendf(nil, format, args...), 0o600))
	return p.path(name)
}

func (p *parties) logLines(keys string) (text string) {
	for key := range strings.FieldsSeq(keys) {
		text += "log " + p.public[key] + "\n"
	}
	return text
}

// runWitnesses starts them, or starts them again, for these keys of the log.
func (p *parties) runWitnesses(logKeys, names string) {
	for name := range strings.FieldsSeq(names) {
		if p.witnesses[name] == nil {
			p.keygen("witness", name)
			p.witnesses[name] = newDaemon(p.t, 1)
		}
		p.witnesses[name].restart(p.t, []string{"url"}, "witness", "--key", p.key(name), "--dir", p.path("witness-"+name),
			"--logs", p.write("logs-"+name, "%squorum none\n", p.logLines(logKeys)), "--listen", "127.0.0.1:0")
	}
}

func (p *parties) writeLogPolicy(file, logKeys string, threshold int, witnesses string) {
	text := p.logLines(logKeys)
	for name := range strings.FieldsSeq(witnesses) {
		text += fmt.Sprintf("witness %s %s http://%s\n", name, p.public[name], p.witnesses[name].addresses[0])
	}
	p.write(file+".policy", "%sgroup enough %d %s\nquorum enough\n", text, threshold, witnesses)
}

func (p *parties) restartLog() {
	p.t.Helper()
	list := func(names []string) (keys []string) {
		for _, name := range names {
			keys = append(keys, p.public[name])
		}
		return keys
	}
	config := object{"version": 1, "dir": "data", "http": "127.0.0.1:0", "grpc": "127.0.0.1:0", "checkpoint_interval": "20ms", "idle_interval": "1s",
		"key": p.key(p.serve.keys[0]), "log_policy": p.serve.logPolicy + ".policy", "verifiers": list(p.serve.verifiers),
		"services": []object{{"name": "chat.example", "providers": list(p.serve.providers)}}}
	if len(p.serve.keys) > 1 {
		config["second_key"] = p.key(p.serve.keys[1])
	}
	if p.serve.retired != nil {
		config["retired_enrolment_keys"] = list(p.serve.retired)
	}
	p.log.restart(p.t, []string{"log", "ingest"}, "serve", "--config", p.write("serve.yaml", "%s", testkit.Must(json.Marshal(config))))
	own := testkit.Must(policy.LoadLog(p.path(p.serve.logPolicy + ".policy")))
	eventually(p.t, "the log is cosigned under its own policy", func() bool {
		_, signed := fetchPage(p.t, p.Log+"/checkpoint")
		_, err := own.Open(signed)
		return err == nil
	})
}

// size is the second line of the log's checkpoint.
func (p *parties) size() uint64 {
	return testkit.Must(strconv.ParseUint(strings.Split(string(p.checkpoint(p.t.Context())), "\n")[1], 10, 64))
}

// changePolicy writes the regulator's settings to a new file, and starts their monitor again in its folder.
func (p *parties) changePolicy() {
	p.t.Helper()
	ranges := func(field string, list []trusted) (items []object) {
		for _, t := range list {
			item := object{field: p.public[t.name], "from": t.from}
			if field == "file" {
				item[field] = p.path(t.name + ".policy")
			}
			if t.until > 0 {
				item["until"] = t.until
			}
			items = append(items, item)
		}
		return items
	}
	p.policyFile = save(p.t, "policy.yaml", testkit.Must(json.Marshal(object{
		"version": 1, "grace": "3s", "logging_delay": "100ms", "allow_simulated": true,
		"log":       object{"url": p.Log, "ingest": p.Ingest, "policy": ranges("file", p.trust.logs)},
		"verifiers": ranges("key", p.trust.verifiers), "rulings": ranges("key", p.trust.verifiers),
		"services": []object{{"name": "chat.example", "providers": ranges("key", p.trust.providers), "declarations": "any",
			"measurements": []object{{"release": "built", "platform": "simulated", "digest": p.measurement}}}},
	})))
	p.policy = testkit.Must(policy.Load(p.policyFile))
	if p.monitor != nil {
		p.monitor.signal(syscall.SIGTERM).exits(0)
	}
	// The long hold leaves only proofs as incidents, so that a busy machine causes none.
	p.monitor = start(p.t, exec.Command(program("rollcall"), "monitor", "--json", "--policy", p.policyFile, "--key", p.key(p.trust.key),
		"--dir", p.path("monitor"), "--listen", "127.0.0.1:0", "--every", "500ms", "--poll", "200ms", "--hold", "1h"))
	var announced struct {
		Logs []struct {
			Report string `json:"report"`
		} `json:"logs"`
	}
	p.monitor.ready(&announced)
	p.monitorURL = strings.TrimSuffix(announced.Logs[0].Report, "report.json")
}

// A rollout is a guard under a declaration of its own.
type rollout struct {
	*system
	config, declaration string
	index               uint64
}

func (p *parties) declare(logPolicy, provider, enrolment string) (*rollout, result) {
	config := save(p.t, "guard.yaml", testkit.Must(json.Marshal(object{"version": 1, "service": "chat.example", "tee": "simulated",
		"log_policy": p.path(logPolicy + ".policy"), "enrolment_key": p.key(enrolment), "declaration": "guard.declaration",
		"ingest": p.Ingest, "upstream": p.upstream, "listen": "127.0.0.1:0", "model": object{"name": canned.Model},
		"safeguards": []object{{"name": "rules", "type": "rules", "deny": []string{"nerve agent"}}},
		"window":     4, "answer_interval": "200ms", "longest_request": "2s", "drain": "30s"})))
	declared := rollcall(p.t, "declare", "--json", "--config", config, "--key", p.key(provider))
	g := &rollout{system: &system{dir: filepath.Dir(config)}, config: config}
	if fields := decode[object](declared); declared.status == 0 {
		g.declaration, g.index = fields["declaration"].(string), uint64(fields["index"].(float64))
	}
	return g, declared
}

func (p *parties) deploy(logPolicy, provider, enrolment string) *rollout {
	p.t.Helper()
	g, declared := p.declare(logPolicy, provider, enrolment)
	declared.exits(0)
	site{system: g.system}.runGuard(p.t)
	return g
}

// refused starts a guard that the log does not let enrol.
func (g *rollout) refused(t *testing.T, because string) {
	t.Helper()
	start(t, exec.Command(program("rollcall-guard"), "--config", g.config)).wait().exits(1).complains(because)
}

// use sends a request through each guard, and keeps its proof.
func (p *parties) use(guards ...*rollout) {
	p.t.Helper()
	for _, g := range guards {
		x := g.ask(p.t, "Hello", false)
		p.proofs, p.records = append(p.proofs, keptProof{x, p.prove(p.t, x), p.policy}), p.records+1
	}
}

// auditPrefix leaves out what describes the policy, and not the log.
func (p *parties) auditPrefix() object {
	p.t.Helper()
	got := decode[object](audit(p.t, p.policyFile, "--json", "--size", p.prefixSize).exits(0))
	delete(got, "policy")
	service := got["services"].([]any)[0].(object)
	service["notes"] = slices.DeleteFunc(service["notes"].([]any), func(note any) bool {
		return strings.Contains(note.(string), "earlier and later quorums")
	})
	return got
}

// wantPastIntact checks all that was issued before a change.
func (p *parties) wantPastIntact() {
	p.t.Helper()
	for i, kept := range p.proofs {
		for name, err := range map[string]error{
			"under the policy of its time": checkProof(kept.policy, kept.proof, kept.exchange),
			"under the new policy":         checkProof(p.policy, kept.proof, kept.exchange),
			"fetched again":                checkProof(p.policy, p.prove(p.t, kept.exchange), kept.exchange),
		} {
			if err != nil {
				p.t.Errorf("proof %d, %s: %v", i, name, err)
			}
		}
	}
	if got := p.auditPrefix(); !reflect.DeepEqual(got, p.prefix) {
		p.t.Errorf("the audit of the old prefix was\n%v\nand is\n%v", p.prefix, got)
	}
	rollcall(p.t, "report", "check", p.signedReport, "--policy", p.policyFile).exits(0)
}

func checkProof(p *policy.Policy, proof *entry.Proof, x *exchange) error {
	_, err := verify.Check(p, proof, x.Bodies)
	return err
}

type monitorStatus struct {
	Condition string `json:"condition"`
	Witnesses []struct {
		Name      string `json:"name"`
		Cosigning bool   `json:"cosigning"`
		Retired   bool   `json:"retired"`
	} `json:"witnesses"`
	Incidents []struct {
		Code     string    `json:"code"`
		Resolved time.Time `json:"resolved"`
	} `json:"incidents"`
}

func (p *parties) status() (s monitorStatus) {
	_, body := fetchPage(p.t, p.monitorURL+"status.json")
	check(p.t, json.Unmarshal(body, &s))
	return s
}

// wantWitnesses waits until the monitor shows just these as cosigning, and as retired.
func (p *parties) wantWitnesses(cosigning, retired string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("the monitor shows %q cosigning, and %q retired", cosigning, retired), func() bool {
		for _, w := range p.status().Witnesses {
			if w.Cosigning != strings.Contains(cosigning, w.Name) || w.Retired != strings.Contains(retired, w.Name) {
				return false
			}
		}
		return true
	})
}

// wantEnd takes a log whose guards have stopped. It checks the whole audit, that the monitor has come to the same,
// and every incident that the monitor ever had.
func (p *parties) wantEnd(status int, summary string, incidents ...string) {
	p.t.Helper()
	whole := wantAudit(p.auditPast(p.t, time.Now()), status, summary)
	if whole.Records != p.records {
		p.t.Errorf("the audit has %d records, want %d", whole.Records, p.records)
	}
	var served []byte
	var theirs report
	eventually(p.t, "the monitor has caught up", func() bool {
		_, served = fetchPage(p.t, p.monitorURL+"report.json")
		return json.Unmarshal(served, &theirs) == nil && theirs.Head.Size >= whole.Head.Size
	})
	if fresh := audit(p.t, p.policyFile, "--json", "--size", strconv.FormatUint(theirs.Head.Size, 10)); fresh.stdout != string(served) {
		p.t.Errorf("a fresh audit prints\n%s\nand the monitor serves\n%s", fresh.stdout, served)
	}
	var had []string
	for _, i := range p.status().Incidents {
		had = append(had, i.Code+map[bool]string{true: " open", false: " resolved"}[i.Resolved.IsZero()])
	}
	if !slices.Equal(had, incidents) {
		p.t.Errorf("the monitor's incidents are %q, want %q", had, incidents)
	}
}

// wantIncident waits until the monitor has had one.
func (p *parties) wantIncident() {
	p.t.Helper()
	eventually(p.t, "the monitor raises an incident", func() bool { return len(p.status().Incidents) > 0 })
}
