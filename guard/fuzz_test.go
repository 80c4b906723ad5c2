package guard_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/internal/statement"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tlstest"
)

func FuzzConfig(f *testing.F) {
	dir, weights := string(newFolder(f)), &manifest.Manifest{Files: []manifest.File{{Name: manifest.Itself}}}
	named := map[string][]byte{
		"api.key": []byte(apiKey), "both.pem": tlstest.New().Issue(), "catalogue.yaml": []byte(notesCatalogue),
		"weights.json": testkit.Must(weights.Marshal()), "plan.yaml": statement.MarshalPlan(signedPlan()),
		"evaluation.yaml": statement.MarshalEvaluation(new(provider.Evaluation("safety", weights.Digest()))),
	}
	for _, seed := range []string{
		withDefaults,
		withAgent,
		requiredKeys + "  - {name: a, type: llama-guard, url: 'https://a.example', via: 'vsock:3:1', key_file: api.key, model: m, categories: S1}\n" +
			"  - {name: b, type: moderation, model: {name: m, files: /m, manifest: weights.json, server: s}, thresholds: {hate: 0.5}}\n" +
			"  - {name: c, type: hook, on: reply, url: 'http://a.example/?a', timeout: 1s}\nstreaming: spans\nhold_back: 20\nunchecked: images\n",
		strings.Replace(requiredKeys, "name: canned", "[a, {name: b, aliases: ['*'], manifest: weights.json}]", 1) +
			"evaluations: evaluation.yaml\nmonitoring: {plan: plan.yaml}\nupstream_key_file: api.key\nupstream_key_header: Api-Key\n",
		requiredKeys + "tls: {names: a.example}\nadmin: :0\nadmin_tls: {certificate: both.pem, key: both.pem}\nlogging: {level: warn}\n" +
			"hide_configuration: true\nwait_for_approval: " + provider.VerifierKey + "\n",
	} {
		testkit.Must(guard.ParseBundled([]byte(seed), dir, named))
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		config, err := guard.ParseBundled(text, dir, named)
		if err != nil {
			return
		}
		declared, err := config.Declare(provider.Private, 1, time.Unix(2e9, 0))
		if err != nil {
			return
		}
		// A guard reads the text anew.
		effective, _, err := testkit.Must(guard.ParseBundled(text, dir, named)).Opening(declared)
		check(t, err)
		if bytes.Contains(effective, []byte(apiKey)) && !bytes.Contains(text, []byte(apiKey)) {
			t.Errorf("a key is declared: %s", effective)
		}
	})
}

func FuzzDeclarationFile(f *testing.F) {
	dir, signed := newFolder(f), map[string]bool{}
	path := filepath.Join(string(dir), "guard.declaration")
	// The key is fixed, so that every process of a fuzzing run signs the same declaration.
	dir.write("enrolment.key", string(testkit.Must(os.ReadFile(testkit.NewKey("enrolment").Save(f)))))
	for _, text := range []string{requiredKeys, requiredKeys + "strict: true\n"} {
		d := dir.declare(text)
		check(f, d.Save(path))
		f.Add(testkit.Must(os.ReadFile(path)))
		signed[string(d.Entry.Leaf)] = true
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if d, err := guard.ParseDeclared("guard.declaration", text); err == nil && !signed[string(d.Entry.Leaf)] {
			t.Errorf("nobody signed %+v", d.Entry.Body)
		}
	})
}

// FuzzGPUHelperOutput reads what was accepted a second time, without types.
func FuzzGPUHelperOutput(f *testing.F) {
	f.Add([]byte(`[{"evidence":"AA=="}]`))
	f.Add([]byte(`{"evidences":[{},{}],"result_code":0}`))
	f.Fuzz(func(t *testing.T, output []byte) {
		var v any
		if guard.CheckGPUEvidence(output) != nil || json.Unmarshal(output, &v) != nil {
			return
		}
		if o, ok := v.(map[string]any); ok {
			if v = o["evidences"]; o["result_code"] != nil && o["result_code"] != 0.0 {
				t.Errorf("it took the code %v", o["result_code"])
			}
		}
		if gpus, _ := v.([]any); len(gpus) == 0 || len(gpus) > 32 {
			t.Errorf("it took %d GPUs", len(gpus))
		}
	})
}
