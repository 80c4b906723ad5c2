package dashboard

import (
	"bytes"
	"crypto/sha256"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/nitro"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/clawguard"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/fleet"
	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

const attested = `{"answer": "<b>forty-two</b>"}`

// attest logs one response by a guard that does nothing else, and returns its proof's file.
func (w *world) attest() (*fleet.Guard, string) {
	declared := uint64(0)
	enrolled := w.log.Head().Size
	g := w.Boot()
	w.Guards = w.Guards[:len(w.Guards)-1]
	// Without a random salt, each process of a fuzzing run has the same log.
	opening := entry.Opening{Meta: entry.ResponseMeta{Status: http.StatusOK}.Marshal(), BodyHash: sha256.Sum256([]byte(attested))}
	parts := []entry.Part{opening.Part(entry.PartResponse)}
	receipt := testkit.Must(entry.SignReceipt(g.Key.Private, g.Enrolment.ID, entry.Record{Kind: entry.Inference, Outcome: entry.Served}, w.log.Head(), parts))
	batch := g.Batch(w.log, 1)
	batch.Records, batch.Final = []entry.Record{receipt.Record}, true
	w.log.Add(batch, g.Key)
	at := func(index uint64) *entry.Inclusion { return w.log.Inclusion(index, enrolled+2, w.log.Checkpoint()) }
	p := &entry.Proof{Receipt: receipt, Declaration: at(declared), Enrolment: at(enrolled), Batch: at(enrolled + 1),
		Content: map[string][]byte{entry.PartResponse: []byte(attested)}}
	return g, string(testkit.Must(p.Marshal()))
}

func form(files ...string) *http.Request {
	var body bytes.Buffer
	writer := multipart.NewWriter(&body)
	for i := 0; i < len(files); i += 2 {
		testkit.Must(testkit.Must(writer.CreateFormFile(files[i], "file")).Write([]byte(files[i+1])))
	}
	writer.Close()
	r := httptest.NewRequest(http.MethodPost, "/proof", &body)
	r.Header.Set("Content-Type", writer.FormDataContentType())
	return r
}

func TestAProofIsCheckedAndHeldAgainstTheAudit(t *testing.T) {
	w := newWorld(t, 0, "chat.example")
	w.settle()
	g, file := w.attest()
	w.send(form("proof", file)).hasTone(unknown).says("Verified", "has not seen the guard")
	w.settle()
	for _, saved := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n")} {
		w.send(form("proof", saved, "response", attested)).is(http.StatusOK).hasTone(good).
			says("Verified: this request was served (SIMULATED)", attested, "safeguards not reviewed", "no proof against the guard")
	}
	for _, other := range []string{attested + " ", ""} {
		w.send(form("proof", file, "response", other)).hasTone(bad).says("Not verified", "Response").omits("forty-two")
	}
	w.snapshot.Incidents = []alert.Incident{{Code: "equivocation", Class: audit.Proof, Instances: []entry.Hash{g.Enrolment.ID}}}
	w.send(form("proof", file)).hasTone(bad).says("The file verifies, but a guard signed two stories")
	w.snapshot.Incidents, w.snapshot.Condition = nil, watch.Unreachable
	w.send(form("proof", file)).hasTone(unknown).says("not fresh")

	w.revoke(g.Enrolment.ID)
	w.settle()
	w.send(form("proof", file)).hasTone(bad).says("The file verifies, but a guard ran without approval")
	w.get("proof").omits("forty-two", "Verified")

	w.config.Policy = testkit.NewLog(3).Trust(testkit.NewProvider("stranger.example", "chat.example"))
	w.send(form("proof", file)).hasTone(bad).says("Not verified")
}

func TestAProofFromAnotherHistoryIsNotGreen(t *testing.T) {
	w := newWorld(t, 0, "chat.example")
	_, file := w.attest()
	other := testkit.NewLog(3)
	for _, leaf := range w.log.Leaves {
		other.Append(leaf)
	}
	w.settle()
	for len(other.Leaves) <= len(w.log.Leaves) {
		other.Add(other.Nonce(), testkit.NewKey("stranger.example"))
	}
	p := testkit.Must(entry.ParseProof([]byte(file)))
	for _, in := range []*entry.Inclusion{p.Declaration, p.Enrolment, p.Batch} {
		*in = *other.Inclusion(in.Index, other.Head().Size, other.Checkpoint())
	}
	forked := string(testkit.Must(p.Marshal()))
	w.send(form("proof", forked)).hasTone(unknown).says("newer than this monitor's")
	w.settle()
	w.send(form("proof", forked)).hasTone(bad).says("the log kept two histories", "exhibit export --checkpoint")
	w.send(form("proof", file)).hasTone(good)
}

func TestDownloadedEvidenceChecks(t *testing.T) {
	w := newWorld(t, 1, "chat.example")
	w.Equivocate(w.Guards[0])
	w.settle()
	file := string(w.evidence[path.Base(w.get("findings").links("Download the evidence")[0])].Data)
	w.send(form("proof", file)).says("Proved: a guard signed two stories", "fingerprint")
	w.send(form("proof", strings.Replace(file, `"equivocation"`, `"invalid-entry"`, 1))).omits("Proved:")
}

func TestBadUploadsAreExplained(t *testing.T) {
	w := newWorld(t, 0, "chat.example")
	_, file := w.attest()
	cut := form("proof", file)
	cut.Body = io.NopCloser(io.LimitReader(cut.Body, int64(len(file))))
	for phrase, r := range map[string]*http.Request{
		"No proof file was chosen": form("response", attested),
		"does not start with":      form("proof", "a receipt"),
		"is not UTF-8":             form("proof", "\x00\xff"),
		"rollcall-proof/9":         form("proof", `{"format": "rollcall-proof/9"}`),
		"other fields":             form("proof", file, "extra", ""),
		"did not arrive whole":     cut,
		"Send them again":          httptest.NewRequest(http.MethodPost, "/proof", strings.NewReader(file)),
	} {
		w.send(r).is(http.StatusBadRequest).hasTone(unknown).says("could not be checked", phrase)
	}
}

func TestAFormThatIsCutAnywhereIsRefused(t *testing.T) {
	whole := int(form("proof", "a", "response", "b").ContentLength) - len("\r\n")
	for n := range whole + 1 {
		r := form("proof", "a", "response", "b")
		r.Body = io.NopCloser(io.LimitReader(r.Body, int64(n)))
		if uploads, err := readUploads(r); (err == nil) != (n == whole) {
			t.Errorf("%d of %d bytes gave %q, %v", n, whole, uploads, err)
		}
	}
}

func TestUploadLimit(t *testing.T) {
	w := newWorld(t, 0, "chat.example")
	_, file := w.attest()
	w.settle()
	padded := func(size int) *http.Request {
		return form("proof", file+strings.Repeat(" ", size-len(file)-len(attested)), "response", attested)
	}
	w.send(padded(maxUpload)).is(http.StatusOK).hasTone(good)
	undeclared := padded(maxUpload + formOverhead)
	undeclared.ContentLength = -1
	for _, r := range []*http.Request{padded(maxUpload + 1), padded(maxUpload + formOverhead), undeclared} {
		w.send(r).is(http.StatusRequestEntityTooLarge).says("could not be checked The files are over this page's limit of 16 MiB")
	}
}

func TestAnImportedAttestationIsNotGreenInALogThatLies(t *testing.T) {
	document := testkit.ReadData(t, "evidence", "nitro", "clawguard.cose")
	c := testkit.Must(nitro.Verify(document, claims.Options{}))
	w := newWorld(t, 0, "chat.example")
	w.config.Policy.Services[0].StandaloneMeasurements = []policy.Ranged[policy.Measurement]{{
		Value: policy.Measurement{Release: "real", Platform: c.Platform, Registers: c.Measurement}}}
	index := w.log.Head().Size
	w.log.Add(&entry.Standalone{Service: "chat.example", System: clawguard.System, Platform: c.Platform, Evidence: document}, w.Key)
	file := string(testkit.Must((&entry.Proof{Standalone: w.log.Inclusion(index, index+1, w.log.Checkpoint())}).Marshal()))
	w.settle()
	w.send(form("proof", file)).hasTone(good).says("Enclave's words")
	w.snapshot.Condition = watch.Lying
	w.send(form("proof", file)).hasTone(unknown).says("not fresh")
}
