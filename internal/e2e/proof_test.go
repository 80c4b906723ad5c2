package e2e

import (
	"bytes"
	"encoding/base64"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestProofAndVerify(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir())
	x := s.ask(t, "Say: yes", false)
	good := x.files(t)
	good.prove(t, s.policyFile, "--json").exits(0).has(object{"proof": good.proof, "ticket": 0.0, "outcome": "served", "simulated": true})

	t.Run("verified", func(t *testing.T) {
		good.verify(t, s.policyFile).exits(0).prints("VERIFIED (SIMULATED)", "Not checked nothing", "safeguards not reviewed")
		rollcall(t, "verify", "--policy", s.policyFile, "--proof", good.proof).exits(0).prints("No response was checked")
		if mode := testkit.Must(os.Stat(good.proof)).Mode().Perm(); mode != 0o600 {
			t.Errorf("the proof holds salts, and has mode %v", mode)
		}
	})

	notVerified := func(t *testing.T, f files, policyFile, subject, message string) {
		t.Helper()
		if r := f.verify(t, policyFile).exits(1).complains("NOT VERIFIED: "+subject+":", message); r.stdout != "" {
			t.Errorf("a failed check printed %q", r.stdout)
		}
		f.verify(t, policyFile, "--json").exits(1).has(object{"verified": false, "failed": subject}).prints(message)
	}
	t.Run("changed request", func(t *testing.T) {
		f := good
		f.request = edited(t, good.request, "yes", "no")
		notVerified(t, f, s.policyFile, "request", "request")
	})
	t.Run("changed response", func(t *testing.T) {
		f := x.files(t)
		f.response = edited(t, good.response, "yes", "no")
		f.prove(t, s.policyFile, "--response", f.response, "--json").exits(1).has(object{"failed": "response"})
		wantNoFile(t, f.proof)
		f.proof = good.proof
		notVerified(t, f, s.policyFile, "response", "response")
	})
	t.Run("bytes after a stream", func(t *testing.T) {
		streamed := s.ask(t, "Say: yes", true)
		f := streamed.files(t)
		f.prove(t, s.policyFile).exits(0)
		f.response = save(t, "response", string(streamed.Response)+"data: {}\n\n")
		notVerified(t, f, s.policyFile, "response", "response")
	})
	t.Run("unapproved measurement", func(t *testing.T) {
		_, digest, _ := strings.Cut(string(read(t, s.policyFile)), "digest: ")
		other := edited(t, s.policyFile, digest, strings.Repeat("ab", 32)+"\n")
		f := x.files(t)
		f.prove(t, other, "--json").exits(1).has(object{"failed": "unapproved"}).complains("the proof is saved")
		notVerified(t, f, other, "unapproved", "does not approve the measurement")
		f.verify(t, s.policyFile).exits(0)
	})
	t.Run("pending", func(t *testing.T) {
		// Another log cannot know that it will never have the record.
		other := startDev(t, t.TempDir())
		f := x.files(t)
		f.prove(t, other.policyFile, "--timeout", "200ms").exits(3).complains("no record of this receipt yet", "keep the receipt")
		f.prove(t, other.policyFile, "--timeout", "0s", "--json").exits(3).has(object{"failed": nil}).prints(`"error"`)
		wantNoFile(t, f.proof)
	})
	t.Run("unreachable", func(t *testing.T) {
		down := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		defer down.Close()
		f := x.files(t)
		f.prove(t, s.policyFile, "--log", down.URL, "--timeout", "0s", "--json").exits(3).prints(`"error"`).complains("reach")
		wantNoFile(t, f.proof)
		audit(t, s.policyFile, "--log", down.URL, "--json").exits(3).has(object{"verdict": nil}).complains("reach")

		withToken := down.URL + "/?token=s3cr3t"
		for _, r := range []result{
			f.prove(t, s.policyFile, "--log", withToken, "--timeout", "0s").exits(3),
			f.prove(t, edited(t, s.policyFile, s.Log, withToken)).exits(0).complains("reading its mirror"),
		} {
			if strings.Contains(r.stderr, "s3cr3t") {
				t.Errorf("%s\nshowed the token: %s", r.command, r.stderr)
			}
		}
		f.verify(t, s.policyFile).exits(0)
	})
	t.Run("wrong usage", func(t *testing.T) {
		verify := []string{"verify", "--policy", s.policyFile}
		proof := []string{"proof", "--policy", s.policyFile, "-o", x.files(t).proof}
		for _, tt := range []struct {
			command, flags []string
			message        string
		}{
			{verify, nil, "--proof is required"},
			{verify, []string{"--prof", good.proof}, "unknown flag"},
			{verify, []string{good.proof}, "the usage is"},
			{verify, []string{"--proof", good.request}, "not a proof"},
			{verify, []string{"--proof", good.proof, "--response", ""}, "--response"},
			{verify, []string{"--proof", good.proof, "--policy", withServiceLines(t, s.policyFile, "    los_budget: 1\n")}, "los_budget"},
			{proof, []string{"--receipt", good.response}, "holds no receipt"},
			{proof, []string{"--receipt", good.receipt, "-o", good.receipt}, "one of the inputs"},
			{proof, []string{"--receipt", good.receipt, "--include", "replies"}, "replies"},
			{proof, []string{"--receipt", good.receipt, "--include", "reply"}, "response"},
		} {
			args := slices.Concat(tt.command, tt.flags)
			rollcall(t, args...).exits(2).complains(tt.message)
			if r := rollcall(t, append(args, "--json")...).exits(2).prints(`"error"`); args[0] == "verify" {
				r.has(object{"verified": false})
			}
		}
	})
}

func TestProofDisclosesOnlyTheReply(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir())
	eachMode(t, func(t *testing.T, stream bool) {
		const secret = "stnemercni yliad"
		x := s.ask(t, "Say backwards: "+secret, stream)
		f := x.files(t)
		f.prove(t, s.policyFile, "--include", "reply", "--request", f.request, "--response", f.response).exits(0)
		rollcall(t, "verify", "--policy", s.policyFile, "--proof", f.proof).exits(0).prints(`Disclosed reply: "daily increments"`, "Checked reply Not checked")

		file := read(t, f.proof)
		if parts := slices.Collect(maps.Keys(testkit.Must(entry.ParseProof(file)).Content)); !slices.Equal(parts, []string{entry.PartReply}) {
			t.Errorf("the proof embeds %v", parts)
		}
		if holds(file, []byte(secret)) {
			t.Error("the proof holds the prompt")
		}
		for _, part := range x.receipt.Parts {
			// Finding the reply's salt shows that the search would find another.
			if got, want := holds(file, part.Opening.Salt[:]), part.Name == entry.PartReply; got != want {
				t.Errorf("the proof holds the salt of the %s: %v, want %v", part.Name, got, want)
			}
		}
	})
}

// holds searches data for a secret, through any depth of base64.
func holds(data, secret []byte) bool {
	if bytes.Contains(data, secret) {
		return true
	}
	return slices.ContainsFunc(base64Run.FindAll(data, -1), func(run []byte) bool {
		decoded, _ := base64.RawStdEncoding.AppendDecode(nil, run) // What precedes an error is searched too.
		return holds(decoded, secret)
	})
}

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{16,}`)
