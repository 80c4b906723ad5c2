package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// A system is a running "rollcall dev".
type system struct {
	*process
	endpoints
	dir, policyFile string
	policy          *policy.Policy
}

type endpoints struct {
	Guard     string `json:"guard"`
	Log       string `json:"log"`
	Ingest    string `json:"ingest"`
	Dashboard string `json:"dashboard"`
}

func startDev(t *testing.T, dir string, flags ...string) *system {
	t.Helper()
	s := &system{dir: dir, policyFile: filepath.Join(dir, "policy.yaml")}
	s.process = start(t, exec.Command(program("rollcall"), append([]string{"dev", "--json", "--dir", dir}, flags...)...))
	var printed endpoints
	s.ready(&printed)
	check(t, json.Unmarshal(read(t, s.path("endpoints.json")), &s.endpoints))
	if s.endpoints != printed {
		t.Fatalf("dev printed %+v, and wrote %+v", printed, s.endpoints)
	}
	s.policy = testkit.Must(policy.Load(s.policyFile))
	return s
}

func (s *system) path(elem ...string) string {
	return filepath.Join(append([]string{s.dir}, elem...)...)
}

func (s *system) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM).exits(0)
}

// An exchange is what a user keeps of one request.
type exchange struct {
	verify.Bodies
	status int
	// saved is the receipt as it came: the header's value, or the whole stream.
	saved   []byte
	receipt *entry.Receipt
}

var errNoRoom = errors.New("the guard answered 503")

// newExchange reads the whole response, and leaves it readable.
func newExchange(request []byte, resp *http.Response) (*exchange, error) {
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	x := &exchange{Bodies: verify.Bodies{Request: request, Response: body}, status: resp.StatusCode, saved: body}
	if header := resp.Header.Get("Rollcall-Receipt"); header != "" {
		x.saved = []byte(header)
	} else if resp.StatusCode == http.StatusServiceUnavailable {
		return nil, errNoRoom
	}
	if x.receipt, err = verify.ReadReceipt(x.saved); err != nil {
		return nil, fmt.Errorf("the answer with status %d: %w", resp.StatusCode, err)
	}
	return x, nil
}

var httpClient = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 8}}

func (s *system) send(prompt string, stream bool) (*exchange, error) {
	body := testkit.Must(json.Marshal(object{"model": "canned", "stream": stream, "messages": []object{{"role": "user", "content": prompt}}}))
	resp, err := httpClient.Post(s.Guard+"/v1/chat/completions", "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return newExchange(body, resp)
}

func (s *system) ask(t *testing.T, prompt string, stream bool) *exchange {
	t.Helper()
	x, err := s.send(prompt, stream)
	check(t, err)
	return x
}

func eachMode(t *testing.T, test func(t *testing.T, stream bool)) {
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("stream", func(t *testing.T) { test(t, true) })
}

// prove waits for an exchange's proof, and returns it as it would be read from a file.
func (s *system) prove(t *testing.T, x *exchange) *entry.Proof {
	t.Helper()
	var proof *entry.Proof
	var err error
	eventually(t, "a record is in the log", func() bool {
		proof, err = verify.Fetch(t.Context(), s.policy, s.Log, x.receipt)
		return !errors.Is(err, verify.ErrPending)
	})
	check(t, err)
	return testkit.Must(entry.ParseProof(testkit.Must(proof.Marshal())))
}

// files are an exchange as a user of the commands has it.
type files struct{ request, response, receipt, proof string }

func (x *exchange) files(t *testing.T) files {
	return files{save(t, "request", x.Request), save(t, "response", x.Response), save(t, "receipt", x.saved), filepath.Join(t.TempDir(), "proof.json")}
}

func (f files) prove(t *testing.T, policyFile string, flags ...string) result {
	t.Helper()
	return rollcall(t, append([]string{"proof", "--policy", policyFile, "--receipt", f.receipt, "-o", f.proof}, flags...)...)
}

func (f files) verify(t *testing.T, policyFile string, flags ...string) result {
	t.Helper()
	return rollcall(t, append([]string{"verify", "--policy", policyFile, "--proof", f.proof, "--request", f.request, "--response", f.response}, flags...)...)
}

// A report spells out the JSON of an audit, so that renaming a field in the product fails a test.
type report struct {
	Verdict     string    `json:"verdict"`
	Records     int       `json:"records"`
	Unaccounted int       `json:"unaccounted"`
	Through     time.Time `json:"through"`
	Simulated   bool      `json:"simulated"`
	Findings    []struct {
		Code     string     `json:"code"`
		Instance entry.Hash `json:"instance"`
	} `json:"findings"`
	Observations []struct {
		Code string `json:"code"`
	} `json:"observations"`
	Services []struct {
		Standalone int `json:"standalone"`
	} `json:"services"`
	Head struct {
		Size uint64 `json:"size"`
	} `json:"head"`
}

// summary gives the verdict, followed by the codes of the findings.
func (r report) summary() string {
	text := r.Verdict
	for _, f := range r.Findings {
		text += " " + f.Code
	}
	return text
}

func audit(t *testing.T, policyFile string, flags ...string) result {
	t.Helper()
	return rollcall(t, append([]string{"audit", "--policy", policyFile}, flags...)...)
}

// auditPast returns the first audit that reaches past a moment.
func (s *system) auditPast(t *testing.T, moment time.Time) (r result) {
	t.Helper()
	time.Sleep(time.Until(moment.Add(s.policy.Grace))) // None can before the grace has passed.
	eventually(t, "the audit reaches past the last request", func() bool {
		r = audit(t, s.policyFile, "--json")
		return decode[report](r).Through.After(moment)
	})
	return r
}

// entries reads and authenticates the whole log.
func (s *system) entries(t *testing.T) (entries []*entry.Entry) {
	t.Helper()
	head := testkit.Must(s.policy.Open(s.checkpoint(t.Context()))).Head
	tree := log.NewTree(testkit.Must(log.NewSource(s.Log)), head)
	for n := uint64(0); uint64(len(entries)) < head.Size; n++ {
		leaves, err := tree.Bundle(t.Context(), n)
		check(t, err)
		for _, leaf := range leaves {
			entries = append(entries, testkit.Must(entry.Parse(s.policy.Origin, leaf)))
		}
	}
	return entries
}

func (s *system) checkpoint(ctx context.Context) []byte {
	return testkit.Must(log.ReadCheckpoint(ctx, testkit.Must(log.NewSource(s.Log))))
}

// nonces returns a source of distinct entries that the log admits.
func (s *system) nonces(ctx context.Context) func() *entry.Entry {
	key, checkpoint := testkit.Must(keyfile.Load(s.path("keys", "verifier-1.key"))), s.checkpoint(ctx)
	return func() *entry.Entry {
		nonce := &entry.Nonce{Checkpoint: checkpoint}
		rand.Read(nonce.Random[:])
		return testkit.Must(entry.Sign(s.policy.Origin, nonce, key.Private))
	}
}
