//go:build unix

package guard_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	collateral "github.com/rollcall-log/rollcall/internal/collateral/folder"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// helper returns a folder that holds a script named "gpus".
func helper(t *testing.T, script string) string {
	return filepath.Dir(testkit.Program(t, "gpus", "#!/bin/sh\n"+script+"\n"))
}

// enrolment returns the log's one enrolment, if it has any, and a way to read files from the blobs before it.
func (s *system) enrolment() (_ *entry.Entry, read func([]entry.File) []string) {
	blobs := map[entry.Hash][]byte{}
	read = func(files []entry.File) []string {
		contents := make([]string, len(files))
		for i, file := range files {
			for _, id := range file {
				contents[i] += string(blobs[id])
			}
		}
		return contents
	}
	for _, e := range s.entries() {
		switch body := e.Body.(type) {
		case *entry.Blob:
			blobs[e.ID] = body.Data
		case *entry.Enrolment:
			return e, read
		}
	}
	return nil, read
}

func (s *system) wantRefusal(says ...string) {
	s.t.Helper()
	s.start()
	wantError(s.t, await(s, s.served), says...)
	if e, _ := s.enrolment(); e != nil {
		s.t.Error("it enrolled")
	}
}

func TestHelperGetsOnlyTheNonce(t *testing.T) {
	t.Setenv("HOSTS_CHOICE", "leaked")
	nonce := entry.Hash{0xab}
	got, err := guard.GPUHelpers(helper(t, `echo "$# $1 [$HOSTS_CHOICE] [$(cat)]"; echo aside >&2`))("gpus", nonce)
	if want := fmt.Sprintf("1 %v [] []\n", nonce); string(got) != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestHelperFailures(t *testing.T) {
	for script, says := range map[string]string{
		"echo 'no driver' >&2; exit 3":           `exit status 3; it said "no driver\n"`,
		"yes xxxxxxx | head -c 99999 >&2; false": "exit status 1",
	} {
		_, err := guard.GPUHelpers(helper(t, script))("gpus", entry.Hash{})
		if wantError(t, err, says); len(fmt.Sprint(err)) > 2000 {
			t.Errorf("%s: the error is not cut short", script)
		}
	}
	dir := helper(t, "echo []")
	for _, name := range []string{"", "..", "./gpus", "../" + filepath.Base(dir) + "/gpus", filepath.Join(dir, "gpus"), "gpus x", "gpus\n"} {
		_, err := guard.GPUHelpers(dir)(name, entry.Hash{})
		wantError(t, err, "not the name of a helper")
	}
	_, err := guard.GPUHelpers(dir)("true", entry.Hash{})
	wantError(t, err, filepath.Join(dir, "true"), "no such file")

	f, text := newFolder(t), requiredKeys+"gpu_helper: gpus\n"
	wantError(t, f.start(text, f.declare(text)), "no way to run one")
}

func TestEnrolmentCarriesItsAttachments(t *testing.T) {
	for name, format := range map[string]string{"list": `["%s"]`, "nvattest": `{"evidences":["%s"],"result_code":0}`} {
		t.Run(name, func(t *testing.T) {
			s := newSystem(t, "collateral: vendor\ngpu_helper: gpus\n")
			s.env.GPUEvidence = guard.GPUHelpers(helper(t, `printf '`+format+`' "$1"`))
			large := bytes.Repeat([]byte("crl"), entry.MaxBlobSize)
			check(t, collateral.Write(s.Path("vendor"), map[string][]byte{"a.pem": []byte("chain"), "b.crl": large}, time.Now().Add(time.Hour)))
			folder(s.Path("vendor")).write("notes.txt", "not for the log")
			check(t, os.Symlink(s.Path("guard.yaml"), s.Path("vendor", "link.pem")))
			s.start()
			await(s, s.guard.Ready())
			s.logged()

			e, read := s.enrolment()
			body := e.Body.(*entry.Enrolment)
			if !slices.Equal(read(body.Collateral), []string{"chain", string(large)}) {
				t.Errorf("the collateral is %.20q", read(body.Collateral))
			}
			userData := entry.UserData(s.Policy.Origin, e.Signers[0], s.declared.Entry.ID, testkit.Must(s.Policy.Open(body.Checkpoint)).Head)
			if got := read(body.GPUs); !slices.Equal(got, []string{fmt.Sprintf(format, entry.GPUNonce(userData))}) {
				t.Errorf("the GPU evidence is %q", got)
			}
			check(t, s.Close())
			if !strings.Contains(s.output.String(), "the collateral expires soon") {
				t.Error("there was no warning")
			}
		})
	}
}

func TestNoEnrolmentWithoutGPUEvidence(t *testing.T) {
	for output, says := range map[string]string{
		"Devices: 8":                          "JSON list",
		"[{}":                                 "JSON list",
		"[]":                                  "listed 0 GPUs",
		"[" + strings.Repeat("0,", 32) + "0]": "listed 33 GPUs",
		`{"evidences":[{}],"result_code":5}`:  "result code 5",
	} {
		t.Run(says, func(t *testing.T) {
			s := newSystem(t, "gpu_helper: gpus\n")
			s.env.GPUEvidence = guard.GPUHelpers(helper(t, "echo '"+output+"'"))
			s.wantRefusal(`the GPU helper "gpus" failed`, says)
		})
	}
}

func TestNoEnrolmentWithUnfitCollateral(t *testing.T) {
	for says, files := range map[string]map[string]string{
		"read the collateral": nil,
		"holds no collateral": {"notes.txt": "x"},
		"expires at 2001":     {"a.der": "x", "valid-until": "2001-01-01T00:00:00Z"},
		"a private key":       {"a.pem": "-----BEGIN PRIVATE KEY-----"},
	} {
		t.Run(says, func(t *testing.T) {
			s := newSystem(t, "collateral: vendor\n")
			for name, text := range files {
				check(t, os.MkdirAll(s.Path("vendor"), 0o700))
				folder(s.Path("vendor")).write(name, text)
			}
			s.wantRefusal(says)
		})
	}
}

func TestTDXCollateralMustSayWhenItExpires(t *testing.T) {
	s := newSystem(t, "collateral: vendor\n")
	s.config.TEE = "tdx"
	check(t, os.MkdirAll(s.Path("vendor"), 0o700))
	folder(s.Path("vendor")).write("a.der", "x")
	s.wantRefusal("does not say when")
}

func TestGuardWaitsForApproval(t *testing.T) {
	s := newSystem(t, "")
	verifier := testkit.Must(keyfile.Load(s.Path("keys", "verifier-1.key")))
	text := string(testkit.Must(os.ReadFile(s.Path("guard.yaml"))))
	s.config = testkit.Must(folder(s.Dir).load(text + "wait_for_approval: " + verifier.VerifierKey + "\n"))
	s.declareAs("provider")
	testkit.Must(s.Ingest.Publish(s.ctx, s.declared.Entry.Leaf, s.Policy.Open))
	s.start()

	// The approval of a declaration that the guard does not enrol under also gives it time to enrol too early.
	other := testkit.Must(s.config.Declare(testkit.Must(keyfile.Load(s.Path("keys", "provider.key"))).Private, 2, time.Now().Add(time.Hour)))
	testkit.Must(s.Ingest.Publish(s.ctx, other.Entry.Leaf, s.Policy.Open))
	for _, d := range []*guard.Declared{other, s.declared} {
		s.expect(s.send("Hello"), http.StatusServiceUnavailable)
		if e, _ := s.enrolment(); e != nil {
			t.Fatal("it enrolled before the approval")
		}
		testkit.Must(s.Rule(s.ctx, &entry.Ruling{Service: "chat.example", Subject: entry.Subject{Kind: entry.SubjectDeclaration, ID: d.Entry.ID}}))
	}
	await(s, s.guard.Ready())
	s.expect(s.send("Hello"), http.StatusOK)
}

func TestBundledCollateralIsAllThatIsPublished(t *testing.T) {
	s := newSystem(t, "collateral: vendor\n")
	check(t, s.declared.Save(s.config.DeclarationFile))
	check(t, collateral.Write(s.Path("vendor"), map[string][]byte{"a.pem": []byte("one"), "b.json": []byte("two")}, time.Now().Add(time.Hour)))
	inside := newFolder(t)
	inside.write("secret.json", "the enclave's own")
	bundle := editBundle(testkit.Must(guard.Bundle(s.Path("guard.yaml"))), editText("collateral: vendor", "collateral: "+string(inside)))
	var err error
	s.config, s.declared, err = guard.OpenBundle(bundle)
	check(t, err)
	s.start()
	await(s, s.guard.Ready())
	e, read := s.enrolment()
	if got := read(e.Body.(*entry.Enrolment).Collateral); !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("it published %q", got)
	}
}

func TestLimitsOfAGPUHelper(t *testing.T) {
	got, err := guard.GPUHelpers(helper(t, "yes | head -c 1048576"))("gpus", entry.Hash{})
	if len(got) != 1<<20 || err != nil {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	_, err = guard.GPUHelpers(helper(t, "yes | head -c 1048577"))("gpus", entry.Hash{})
	wantError(t, err, "over the limit of 1048576")
	_, err = guard.GPUHelpersWithin(helper(t, "exec sleep 600"), time.Millisecond)("gpus", entry.Hash{})
	wantError(t, err, "did not end within 1ms")
	check(t, guard.CheckGPUEvidence([]byte("["+strings.Repeat("{},", 31)+"{}]")))
	wantError(t, guard.CheckGPUEvidence([]byte("["+strings.Repeat("{},", 32)+"{}]")), "listed 33 GPUs")
}
