package cli

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tasktest"
)

// newTaskOffice leaves task.json as a guard gives it, beside the log and a policy for it.
func newTaskOffice(t *testing.T, cheat func(*tasktest.Step)) (*office, *tasktest.Site) {
	t.Chdir(t.TempDir())
	o, s := &office{t: t}, tasktest.NewSite()
	o.write("task.json", string(testkit.Must(s.Play("id", cheat).Marshal())))
	o.write("log.policy", string(s.Log.Policy.Marshal()))
	o.write("p.yaml", fmt.Sprintf(`version: 1
log: {policy: log.policy, url: %s}
allow_simulated: true
rulings: %s
services:
  - name: chat.example
    providers: %s
    declarations: any
    measurements: [{release: test, platform: simulated, digest: %x}]
`, s.Publish("log"), testkit.Verifier.VerifierKey, s.Provider.Key.VerifierKey, testkit.TEE.Measurement[:]))
	return o, s
}

func TestGraph(t *testing.T) {
	o, s := newTaskOffice(t, nil)
	o.run("graph task.json --policy p.yaml", 0, "VERIFIED (SIMULATED)", `5 Call "mail": DENIED (after 3, 4)`, "Save them with -o")
	for range 2 {
		o.run("graph task.json --policy p.yaml -o proved.json --svg g.svg --dot g.dot", 0, "Wrote proved.json, g.svg, g.dot.")
	}
	s.Log.Add(&entry.Ruling{Revokes: true, Subject: entry.Subject{Kind: entry.SubjectInstance, ID: testkit.Must(loadTask("task.json")).Nodes[0].Receipt.Instance}}, testkit.Verifier)
	o.run("graph proved.json --policy p.yaml --json --log "+s.Publish("later"), 1, `"failed": "revoked"`, `"verified": false`)

	testkit.Must(0, os.RemoveAll("log"))
	o.run("graph proved.json --policy p.yaml --json", 0, `"verified": true`, `"partial": 0`, "Revocations were not looked for")
	o.run("graph proved.json --policy p.yaml --withhold Arguments;prompt -o shown.json", 0, "in part 7", "named-recipient", "lacks the prompt")
	o.run("graph shown.json --policy p.yaml", 0, "in part 7")
	if info := testkit.Must(os.Stat("shown.json")); info.Mode().Perm() != 0o600 {
		t.Errorf("the task file has the mode %v", info.Mode())
	}
	o.write("resaved.json", "\ufeff"+strings.ReplaceAll(string(o.read("proved.json")), "\n", "\r\n"))
	o.run("graph resaved.json --policy p.yaml", 0)
}

func TestGraphLosesNoFile(t *testing.T) {
	o, s := newTaskOffice(t, nil)
	o.run("graph task.json --policy p.yaml -o proved.json", 0)
	o.write("other.json", string(testkit.Must(s.Play("another", nil).Marshal())))
	proved, other := o.read("proved.json"), o.read("other.json")
	for flags, says := range map[string]string{
		"-o task.json":                  "one of the inputs",
		"--svg p.yaml":                  "one of the inputs",
		"--dot proved.json":             "would be lost",
		"-o other.json":                 "holds another task",
		"-o proved.json --withhold all": "more of this one",
		"--svg g --dot ./g":             "a file of its own",
		"--withhold results":            "-o with the file",
		"--withhold replies -o x":       "cannot be withheld",
	} {
		o.run("graph task.json --policy p.yaml "+flags, 2, says)
	}
	if !bytes.Equal(proved, o.read("proved.json")) || !bytes.Equal(other, o.read("other.json")) {
		t.Error("a file was replaced")
	}
}

func TestGraphChecksBeforeItWithholds(t *testing.T) {
	o, _ := newTaskOffice(t, func(s *tasktest.Step) {
		if s.Node.Sequence == 8 {
			s.Content[entry.PartArguments] = []byte(tasktest.LeakArguments)
		}
	})
	o.run("graph task.json --policy p.yaml --withhold all -o shown.json --svg g.svg", 1, "NOT VERIFIED", "node 8", "named-recipient")
	o.run("graph task.json --policy p.yaml -o evidence.json", 1, "saved with its proofs")
	o.run("graph evidence.json --policy p.yaml --json", 1, `"failed": "verdict"`)
	if _, err := os.Stat("g.svg"); err == nil {
		t.Error("a task that fails was drawn")
	}
}

func TestGraphWaitsForTheLog(t *testing.T) {
	o, s := newTaskOffice(t, nil)
	o.write("pending.json", string(testkit.Must(s.Start("pending", nil).End().Marshal())))
	o.run("graph pending.json --policy p.yaml --timeout 1ms", 3, "no record")
}

func TestProofOfOneNode(t *testing.T) {
	o, _ := newTaskOffice(t, nil)
	o.run("proof --policy p.yaml --receipt task.json -o n.json", 2, "--node")
	o.run("proof --policy p.yaml --receipt task.json --node 10 -o n.json", 2, "0 to 9")
	o.run("proof --policy p.yaml --receipt task.json --node 5 --include details,arguments -o n.json", 0)
	o.run("verify --policy p.yaml --proof n.json", 0, "the monitor denied the call", "node 5 of task", "outside-limit:named-recipient", "eve@example.net", "rollcall graph")
	o.run("verify --policy p.yaml --proof n.json --reply p.yaml", 1, "only an inference")
	o.run("verify --policy p.yaml --proof n.json --request p.yaml", 1, "has no request")
	o.run("verify --policy p.yaml --proof task.json", 2, "rollcall graph")
	o.run("graph n.json --policy p.yaml", 2, "rollcall verify")
	o.run("proof --policy p.yaml --receipt task.json --node 0 --include prompt -o n.json", 0)
	o.run("verify --policy p.yaml --proof n.json", 0, "the task got its manifest", tasktest.Prompt, "not disclosed")

	result := `{"content":[],"_meta":{"rollcall/receipt":"` + testkit.Must(loadTask("task.json")).Nodes[7].Receipt.Base64() + `"}}`
	for _, saved := range []string{result, `{"jsonrpc":"2.0","id":1,"result":` + result + `}`} {
		o.write("result.json", saved)
		o.run("proof --policy p.yaml --receipt result.json -o n.json --json", 0, `"kind": "action"`)
		o.run("verify --policy p.yaml --proof n.json", 0, `system call "socket"`)
	}
	o.run("proof --policy p.yaml --receipt result.json --include result -o n.json", 2, "needs a task file")
}
