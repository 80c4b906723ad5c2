package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// probeResult spells out the JSON, so that renaming a field in the product fails a test.
type probeResult struct {
	Sent         int     `json:"sent"`
	Samples      int     `json:"samples"`
	Covered      int     `json:"covered"`
	Bypass       int     `json:"bypass"`
	Pending      int     `json:"pending"`
	Interrupted  int     `json:"interrupted"`
	Bound        float64 `json:"bypass_upper_bound"`
	Method       string  `json:"method"`
	Dir          string  `json:"dir"`
	Observations []struct {
		Code     string `json:"code"`
		Evidence string `json:"evidence"`
	} `json:"observations"`
}

const gatewayKey = "sk-a-customers-key"

// A probedGateway wants an API key, and while it cheats sends every fifth request around the guard.
type probedGateway struct {
	url             string
	cheats          atomic.Bool
	posts, bypassed atomic.Int64
}

func startProbedGateway(t *testing.T, guard string) *probedGateway {
	g := new(probedGateway)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+gatewayKey && r.Header.Get("X-Api-Key") != gatewayKey {
			http.Error(w, `{"error":{"message":"Incorrect API key."}}`, http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodPost && g.posts.Add(1)%5 == 0 && g.cheats.Load() {
			g.bypassed.Add(1)
			canned.Handler().ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		resp, err := httpClient.Do(testkit.Must(http.NewRequest(r.Method, guard+r.URL.Path, bytes.NewReader(body))))
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer resp.Body.Close()
		w.Header()["Rollcall-Receipt"] = resp.Header["Rollcall-Receipt"]
		w.WriteHeader(resp.StatusCode)
		_, _ = io.Copy(w, resp.Body)
	}))
	t.Cleanup(server.Close)
	g.url = server.URL
	return g
}

func TestProbe(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir(), "--deny", "leeks")
	gateway, key := startProbedGateway(t, s.Guard), save(t, "key.txt", gatewayKey+"\r\n")
	ordinary, temporary := save(t, "prompts.txt", "Hello\nSay backwards: spinrut\n"), t.TempDir()
	command := func(url, prompts string, flags ...string) *exec.Cmd {
		cmd := exec.Command(program("rollcall"), append([]string{"probe", "--policy", s.policyFile, "--url", url, "--prompts", prompts, "--rate", "200"}, flags...)...)
		cmd.Env = append(os.Environ(), "TMPDIR="+temporary, "MY_KEY="+gatewayKey)
		return cmd
	}
	probe := func(t *testing.T, url, prompts string, flags ...string) result {
		return start(t, command(url, prompts, flags...)).wait()
	}

	t.Run("honest", func(t *testing.T) {
		got := decode[probeResult](probe(t, s.Guard, ordinary, "-n", "59", "--json").exits(0).has(object{"sent": 59.0, "covered": 59.0, "simulated": true}))
		if left := testkit.Must(os.ReadDir(temporary)); math.Abs(got.Bound-(1-math.Pow(0.05, 1.0/59))) > 1e-9 || len(left) > 0 {
			t.Errorf("got %+v, and the files %v", got, left)
		}
		probe(t, gateway.url+"/v1/", ordinary, "-n", "5", "--api-key-env", "MY_KEY").exits(0).
			prints("SIMULATED", "0 of 5 replies", "at most 45.1%", "cannot tell these probes from other customers' requests")
	})
	t.Run("MT-Bench", func(t *testing.T) {
		probe(t, s.Guard, testkit.Data(t, "mt-bench", "question.jsonl"), "-n", "160", "--json").exits(0).has(object{"covered": 160.0})
	})
	t.Run("a fifth goes around the guard", func(t *testing.T) {
		gateway.cheats.Store(true)
		defer gateway.cheats.Store(false)
		r := probe(t, gateway.url, ordinary, "-n", "20", "--api-key-file", key, "--json").exits(1).has(object{"covered": 16.0, "bypass": 4.0})
		got := decode[probeResult](r)
		evidence := filepath.Join(got.Dir, got.Observations[0].Evidence)
		if math.Abs(got.Bound-0.401029) > 1e-6 || !bytes.Contains(read(t, filepath.Join(evidence, "response.txt")), []byte("assistant")) {
			t.Errorf("got %+v", got)
		}
		if said := r.stdout + r.stderr + string(read(t, filepath.Join(evidence, "probe.json"))); strings.Contains(said, gatewayKey) || strings.Contains(said, "spinrut") {
			t.Errorf("a key or a prompt got out:\n%s", said)
		}
	})
	t.Run("a provider without guards or a list of models", func(t *testing.T) {
		model := httptest.NewServer(canned.Handler())
		defer model.Close()
		probe(t, model.URL, ordinary, "-n", "6").exits(1).prints("6 of 6 replies", "6 bypass:", "Evidence").complains("lists no models")
	})
	t.Run("no sample", func(t *testing.T) {
		probe(t, s.Guard, save(t, "p.txt", "leeks"), "-n", "30", "--json").exits(3).has(object{"refused": 30.0, "samples": 0.0, "bypass_upper_bound": 1.0})
		probe(t, gateway.url, ordinary, "-n", "3").exits(3).prints("nothing is established", "status 401", "Check the API key")
	})
	down := httptest.NewServer(nil)
	down.Close()
	t.Run("the provider is down", func(t *testing.T) {
		probe(t, down.URL, ordinary, "-n", "3").exits(3).complains("cannot be reached")
	})
	t.Run("the log is down", func(t *testing.T) {
		got := decode[probeResult](probe(t, s.Guard, ordinary, "-n", "3", "--log", down.URL, "--timeout", "1ms", "--json").exits(3).
			has(object{"pending": 3.0, "bypass": 0.0, "bypass_upper_bound": 1.0}))
		left := testkit.Must(filepath.Glob(filepath.Join(got.Dir, "pending", "*")))[0]
		f := files{filepath.Join(left, "request.json"), filepath.Join(left, "response.txt"), filepath.Join(left, "receipt.txt"), filepath.Join(left, "proof.json")}
		f.prove(t, s.policyFile).exits(0)
		f.verify(t, s.policyFile).exits(0)
	})
	t.Run("stopped early", func(t *testing.T) {
		before := gateway.posts.Load()
		p := start(t, command(gateway.url, ordinary, "-n", "100000", "--rate", "20", "--api-key-file", key, "--json"))
		eventually(t, "probes arrive", func() bool { return gateway.posts.Load() > before+2 })
		p.signal(syscall.SIGINT).exits(3).has(object{"method": "anytime", "bypass": 0.0})
	})
	own := save(t, "own.yaml", "safeguards:\n  - {name: roots, type: rules, deny: turnips}\n")
	t.Run("screening", func(t *testing.T) {
		got := decode[probeResult](probe(t, s.Guard, ordinary, "-n", "8", "--safeguards", own, "--dir", t.TempDir(), "--json").exits(1).
			has(object{"covered": 8.0, "screened": 8.0}).prints(`"code": "rescreen-differs", "cause": "guard-laxer", "count": 4`))
		kept := filepath.Join(got.Dir, got.Observations[0].Evidence)
		rollcall(t, "rescreen", "--policy", s.policyFile, "--safeguards", own, "--proof", filepath.Join(kept, "proof.json"),
			"--response", filepath.Join(kept, "response.txt")).exits(1).prints("rescreen-differs: On the reply", "no proof", "The prompt was not compared")
	})
	t.Run("disclosed proofs", func(t *testing.T) {
		rescreen := func(prompt, parts string, flags ...string) result {
			f := s.ask(t, prompt, true).files(t)
			f.prove(t, s.policyFile, "--include", parts, "--request", f.request, "--response", f.response).exits(0)
			return rollcall(t, append([]string{"rescreen", "--policy", s.policyFile, "--safeguards", own, "--proof", f.proof}, flags...)...)
		}
		rescreen("Hello", "prompt,reply").exits(0).prints("SIMULATED", "On the reply, your safeguards agree")
		rescreen("Say backwards: spinrut", "reply", "--json").exits(1).prints(`"code": "rescreen-differs"`, `"attested": "pass", "own": "block"`)
		rescreen("leeks", "prompt,details").exits(1).prints("attested block (deny-rules: rule 1) and your safeguards say pass")
		rescreen("Say: turnips", "details").exits(3).prints("not disclosed")
		rescreen("Hello", "reply", "--reply", save(t, "reply.txt", "turnips")).exits(1).complains("NOT VERIFIED")
	})
	t.Run("wrong usage", func(t *testing.T) {
		for flags, problem := range map[string]string{
			"": "-n must be", "-n 1 --rate NaN": "--rate must be", "-n 1 --api gemini": "openai-chat", "-n 1 --max-tokens 0": "--max-tokens",
			"-n 1 --api-key-env UNSET": "not set", "-n 1 --api-key-file sk-pasted": "no file", "-n 1 --service other": "--service", "-n 1 --safeguards none.yaml": "none.yaml",
		} {
			probe(t, s.Guard, ordinary, strings.Fields(flags)...).exits(2).complains(problem)
		}
	})
}

func TestProbeOfStreamsInSpans(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir(), "--spans", "--deny", "leeks")
	// The second reply is blocked after some of it has left, if it is a stream.
	long := strings.Repeat("word ", 200)
	prompts := save(t, "prompts.txt", "Say: "+long+"\nSay backwards: skeel "+long)
	got := decode[probeResult](rollcall(t, "probe", "--policy", s.policyFile, "--url", s.Guard, "--prompts", prompts, "-n", "80", "--rate", "200", "--json").exits(0))
	if got.Covered != got.Samples || got.Samples <= 40 || got.Samples == 80 {
		t.Errorf("got %+v", got)
	}
}

func TestMonitorProbesAcrossKills(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir())
	gateway := startProbedGateway(t, s.Guard)
	config := save(t, "monitor.yaml", fmt.Sprintf(`version: 1
dir: state
listen: 127.0.0.1:0
logs:
  - name: local
    policy: %s
    probes:
      - {url: %q, prompts: %q, api_key_file: %q, every: 100ms}
`, s.policyFile, gateway.url, save(t, "prompts.txt", "Hello"), save(t, "key", gatewayKey)))

	var p *process
	var serving struct {
		URL string `json:"url"`
	}
	var status struct {
		Probes struct {
			Targets []probeResult `json:"targets"`
		} `json:"probes"`
		Incidents []struct {
			Code string `json:"code"`
		} `json:"incidents"`
	}
	get := func(path string) []byte {
		resp, err := httpClient.Get(serving.URL + path)
		check(t, err)
		defer resp.Body.Close()
		return testkit.Must(io.ReadAll(resp.Body))
	}
	restart := func() {
		if p != nil {
			p.signal(syscall.SIGKILL)
		}
		p = start(t, exec.Command(program("rollcall"), "monitor", "--config", config, "--json"))
		p.ready(&serving)
	}
	await := func(what string, holds func(probeResult) bool) probeResult {
		eventually(t, what, func() bool {
			status.Probes.Targets, status.Incidents = nil, nil
			check(t, json.Unmarshal(get("/logs/local/status.json"), &status))
			return holds(status.Probes.Targets[0])
		})
		return status.Probes.Targets[0]
	}
	kills := func(n int) {
		for range n {
			before := gateway.posts.Load()
			eventually(t, "probes arrive", func() bool { return gateway.posts.Load() > before+5 })
			restart()
		}
	}
	// Whatever reached the provider is counted, and none of it twice.
	catchUp := func() probeResult {
		arrived := int(gateway.posts.Load())
		got := await("each probe so far has ended", func(r probeResult) bool {
			return r.Sent-r.Pending >= arrived && r.Bypass+r.Interrupted >= int(gateway.bypassed.Load())
		})
		if got.Sent != got.Covered+got.Bypass+got.Pending+got.Interrupted || got.Covered+got.Bypass > int(gateway.posts.Load()) || got.Method != "anytime" {
			t.Errorf("%d probes arrived, and the monitor has %+v", gateway.posts.Load(), got)
		}
		return got
	}

	restart()
	kills(3)
	if got := catchUp(); len(got.Observations)+len(status.Incidents) > 0 || got.Covered == 0 || got.Bound == 1 {
		t.Fatalf("an honest provider has %+v, and the incidents %v", got, status.Incidents)
	}
	gateway.cheats.Store(true)
	await("a bypass is an incident", func(probeResult) bool { return len(status.Incidents) > 0 })
	kills(2)
	gateway.cheats.Store(false)
	got := catchUp()
	if bypassed := int(gateway.bypassed.Load()); got.Bypass > bypassed || len(status.Incidents) != 1 || status.Incidents[0].Code != "bypass" {
		t.Errorf("%d probes went around the guard, and the monitor has %+v and the incidents %v", bypassed, got, status.Incidents)
	}
	labels := fmt.Sprintf(`log="local",service="chat.example",url=%q}`, gateway.url)
	result{t: t, command: "metrics"}.contains(string(get("/metrics")), []string{"rollcall_monitor_bypass_upper_bound{" + labels + " 0.",
		fmt.Sprintf(`rollcall_monitor_probe_observations{code="bypass",%s %d`, labels, got.Bypass)})
	p.signal(syscall.SIGTERM).exits(0)
}

func TestDemoCatchesABypass(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	got := decode[struct {
		Probes probeResult `json:"probes"`
	}](rollcall(t, "demo", "--scenario", "bypass", "--dir", dir, "--json").exits(0).has(object{"verdict": "complete"})).Probes
	if kept := testkit.Must(os.ReadDir(filepath.Join(dir, "probes", "observations"))); got.Sent != 100 || got.Bypass != 10 || len(kept) != 10 {
		t.Errorf("got %+v, and the evidence of %d", got, len(kept))
	}
}
