package cli

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/statement"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// An office is the current folder, with each party's key, and a policy.yaml that lists all but "stranger".
type office struct {
	t    *testing.T
	keys map[string]entry.PublicKey
}

func newOffice(t *testing.T) *office {
	t.Chdir(t.TempDir())
	o, written := &office{t, map[string]entry.PublicKey{}}, map[string]string{}
	for _, party := range []string{"auditor", "provider", "verifier", "retired", "stranger"} {
		o.run("keygen verifier "+party+" -o "+party+".key", 0)
		key := testkit.Must(keyfile.Load(party + ".key"))
		o.keys[party], written[party] = entry.PublicKeyOf(key.Private), key.VerifierKey
	}
	o.write("log.policy", fmt.Sprintf("log %s\nwitness w %s\nquorum w\n", testkit.NewKey("log").VerifierKey, testkit.NewKey("w").WitnessKey))
	o.write("policy.yaml", os.Expand(`version: 1
log: {policy: log.policy}
rulings: $verifier
auditors: [$auditor, {key: $retired, until: 9}]
plan_verifiers: $verifier
services: {name: chat.example, providers: $provider}
`, func(party string) string { return written[party] }))
	return o
}

func (o *office) read(name string) []byte { return testkit.Must(os.ReadFile(name)) }

func (o *office) write(name, text string) {
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		o.t.Fatal(err)
	}
}

func (o *office) edit(from, to string, replacements ...string) {
	o.write(to, strings.NewReplacer(replacements...).Replace(string(o.read(from))))
}

func (o *office) run(line string, want int, says ...string) {
	o.t.Helper()
	status, stdout, stderr := run(o.t, strings.Fields(line)...)
	if status != want {
		o.t.Fatalf("%s: status %d, want %d\n%s%s", line, status, want, stdout, stderr)
	}
	wantPhrases(o.t, stdout+stderr, says...)
}

// refuses also checks that the command wrote nothing.
func (o *office) refuses(line string, want int, says string) {
	o.t.Helper()
	o.run(line+" -o refused.yaml", want, says)
	if _, err := os.Stat("refused.yaml"); err == nil {
		o.t.Fatalf("%s wrote its file", line)
	}
}

// wantPhrases ignores how the text is wrapped.
func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

var evaluated = entry.Hash{0xab}

func evaluate(party string) string {
	return fmt.Sprintf("evaluation sign --key %s.key --model %v --name safety --result passed", party, evaluated)
}

func TestEvaluationIsSignedAndShown(t *testing.T) {
	o := newOffice(t)
	o.write("report.txt", "all of it\r\n")
	o.run(evaluate("auditor")+" --date 2026/03/01 --report report.txt -o e.yaml", 0, "auditor+")
	e := testkit.Must(statement.ParseEvaluation(o.read("e.yaml")))
	if e.Auditor != o.keys["auditor"] || e.Model != evaluated || e.Name != "safety" || e.Result != "passed" ||
		e.Date.Format(time.DateOnly) != "2026-03-01" || e.Report != sha256.Sum256([]byte("all of it\r\n")) {
		t.Errorf("signed %+v", e)
	}
	o.run("evaluation show e.yaml", 0, `"safety"`, `"passed"`, "2026-03-01", evaluated.String(), "was not checked")
	o.run("evaluation show e.yaml --json", 0, `"trusted": false`)
	o.run("evaluation show e.yaml --json --policy policy.yaml", 0, `"trusted": true`)
	o.run("evaluation show e.yaml --report report.txt --model "+strings.ToUpper(evaluated.String()), 0, "is its report", "that you named")

	o.run("evaluation show e.yaml --report policy.yaml", 1, "not the evaluation's report")
	o.run("evaluation show e.yaml --model "+entry.Hash{1}.String(), 1, "another model")
	o.edit("e.yaml", "changed.yaml", "passed", "excelled")
	o.run("evaluation show changed.yaml", 1, "was changed")
	for _, party := range []string{"stranger", "retired", "verifier"} {
		o.run(evaluate(party)+" -o "+party+".yaml", 0)
		o.run("evaluation show --policy policy.yaml "+party+".yaml", 1, `not under "auditors"`)
	}
	o.run("evaluation show stranger.yaml --report report.txt", 1, "names no report")
	for _, flag := range []string{"--policy=", "--report=", "--model="} {
		o.run("evaluation show e.yaml "+flag, 2)
	}
}

func TestEvaluationRefusals(t *testing.T) {
	o := newOffice(t)
	for flags, says := range map[string]string{
		"--model abcd":                         "64 hexadecimal digits",
		"--model " + entry.Hash{}.String():     "all zeros",
		"--date 01/02/2026":                    "year first",
		"--date 2026-01-02T10:00":              "must be a day",
		"--report absent.pdf":                  "absent.pdf",
		"--result " + strings.Repeat("a", 256): "255 bytes",
		"--key policy.yaml":                    "not a private key",
	} {
		o.refuses(evaluate("auditor")+" "+flags, 2, says)
	}
	o.run(evaluate("auditor")+" -o auditor.key", 2, "would be lost")
	o.run(evaluate("auditor")+" -o -", 2, "standard output")
	o.run("evaluation", 2, "one of sign, show")
	o.run("evaluation shwo e.yaml", 2, "one of sign, show")
	o.run("evaluation show", 2, "rollcall evaluation show FILE")
}

func (o *office) draft() {
	o.run("plan new --service chat.example -o empty.yaml", 0)
	o.edit("empty.yaml", "draft.yaml", "text: ''", `text: '\bcat\b'`)
}

func TestPlanIsSignedInEitherOrder(t *testing.T) {
	o := newOffice(t)
	o.draft()
	o.run("plan show draft.yaml", 0, "`\\bcat\\b`", "all APIs; all models; all outcomes", "the prompt and the reply", "steps of 100", "has not signed")
	o.run("plan sign draft.yaml --key provider.key -o offer.yaml", 0, "rollcall plan countersign", "was not checked")
	o.run("plan show offer.yaml --policy policy.yaml --json", 3, `"signed": false`, `"trusted": false`)
	o.run("plan countersign offer.yaml --key verifier.key --policy policy.yaml -o plan.yaml", 0, "Your policy lists")
	if err := testkit.Must(statement.ParsePlan(o.read("plan.yaml"))).Verify("chat.example", o.keys["provider"]); err != nil {
		t.Error(err)
	}
	o.run("plan show plan.yaml --json", 0, `"signed": true`, `"trusted": false`)
	o.run("plan show plan.yaml --json --policy policy.yaml", 0, `"trusted": true`)

	o.run("plan countersign draft.yaml --key verifier.key -o request.yaml", 0)
	o.run("plan sign request.yaml --key provider.key -o same.yaml", 0)
	if string(o.read("same.yaml")) != string(o.read("plan.yaml")) {
		t.Error("the order of signing changed the plan")
	}
}

func TestDraftWithItsCommentsTakenUp(t *testing.T) {
	o := newOffice(t)
	o.draft()
	o.edit("draft.yaml", "chat.yaml", "method: rules", "method: chat", "# classifier:", "classifier:", "# traffic:", "traffic:",
		"#   binding: measured", "  binding: asserted", "#   digest: ...", "#", "#   ", "  ")
	o.run("plan show chat.yaml", 0, `models "my-model"; outcomes "served", "flagged", "blocked"`, `"judge"`, "leaves the enclave")
}

func TestPlanRefusals(t *testing.T) {
	o := newOffice(t)
	o.draft()
	o.refuses("plan sign empty.yaml --key provider.key", 2, "text")
	o.refuses("plan sign draft.yaml --key stranger.key --policy policy.yaml", 1, `not under "providers"`)
	o.run("plan sign draft.yaml --key provider.key -o draft.yaml", 2, "would be lost")
	o.run("plan sign draft.yaml --key provider.key -o offer.yaml", 0)
	o.refuses("plan sign offer.yaml --key verifier.key", 2, "already signed")
	o.refuses("plan countersign offer.yaml --key provider.key", 2, "two parties")
	o.edit("offer.yaml", "changed.yaml", "group: 100", "group: 2")
	o.refuses("plan countersign changed.yaml --key verifier.key", 1, "was changed")
	o.run("plan show changed.yaml", 1, "was changed")
	o.run("plan countersign offer.yaml --key auditor.key -o other.yaml", 0)
	o.run("plan show other.yaml --policy policy.yaml", 1, `not under "plan_verifiers"`)
	o.edit("draft.yaml", "elsewhere.yaml", "chat.example", "mail.example")
	o.run("plan show elsewhere.yaml --policy policy.yaml", 1, "does not name")
}
