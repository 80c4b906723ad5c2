package dashboard

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/verify"
)

// maxDisclosed is how much of each disclosed part is shown. All of it is checked.
const maxDisclosed = 16 << 10

var proofAdvice = explain.Advice{Response: "Add yours below."}

type proofBody struct {
	Limit, MiB int
	TooLarge   string
	// Result is nil until a file has been sent.
	Result *checked
}

// checked is what came of one file.
type checked struct {
	Tone             tone
	Headline, Detail string
	Simulated        bool
	Facts, Disclosed []explain.Fact
	Notes            []string
	// Standing says what the monitor's own audit adds to a check that looked at the file alone.
	Standing, InstanceURL string
	// Picture is a task's graph.
	Picture template.HTML
}

func proof(v *visit) (any, error) {
	body := proofBody{Limit: maxUpload, MiB: maxUpload >> 20, TooLarge: errTooLarge.text}
	if v.request.Method != http.MethodPost {
		return body, nil
	}
	uploads, err := readUploads(v.request)
	if err == nil {
		body.Result, err = v.check(uploads)
	}
	if err != nil {
		v.status = http.StatusBadRequest
		if r, ok := errors.AsType[*refusal](err); ok {
			v.status = r.status
		}
		body.Result = &checked{Tone: unknown, Headline: "This file could not be checked", Detail: sentence(err.Error())}
	}
	return body, nil
}

func (v *visit) check(uploads map[string][]byte) (*checked, error) {
	data, ok := uploads["proof"]
	if !ok {
		return nil, errors.New("no proof file was chosen")
	}
	if exhibit.Is(data) {
		x, err := exhibit.Parse(data)
		if err != nil {
			return nil, err
		}
		return checkedExhibit(exhibit.Check(v.logOf([]byte(x.Checkpoint)).source.Config().Policy, x)), nil
	}
	text, err := userfile.Text(data)
	if err != nil {
		return nil, err
	}
	if isTask(text) {
		if len(uploads) > 1 {
			return nil, errors.New("a task's file holds its own content, so your copy of an exchange cannot be checked with it. Send the task alone")
		}
		return v.checkTask(text)
	}
	p, err := entry.ParseProof(text)
	if err != nil {
		return nil, err
	}
	return v.checkProof(p, verify.Bodies{Request: uploads["request"], Response: uploads["response"], Messages: uploads["messages"], Reply: uploads["reply"]})
}

// logOf returns a service of the log that a checkpoint names. If there is none, any policy will say so.
func (v *visit) logOf(checkpoint []byte) *service {
	for _, s := range v.Services {
		if bytes.HasPrefix(checkpoint, []byte(s.Log.Origin+"\n")) {
			return s
		}
	}
	return v.Service
}

// beside returns the service of that name in another's log. The policy that a file passed has it.
func (v *visit) beside(other *service, name string) *service {
	return v.Services[slices.IndexFunc(v.Services, func(s *service) bool { return s.Log == other.Log && s.Name == name })]
}

// notVerified does not call a file false that is only of a later release.
func notVerified(err error) (*checked, error) {
	if errors.Is(err, entry.ErrUnsupported) {
		return nil, err
	}
	return &checked{Tone: bad, Headline: "Not verified", Detail: sentence(err.Error())}, nil
}

func (v *visit) checkProof(p *entry.Proof, bodies verify.Bodies) (*checked, error) {
	checkpoint := cmp.Or(p.Batch, p.Standalone).Checkpoint
	of := v.logOf(checkpoint)
	r, err := verify.Check(of.source.Config().Policy, p, bodies)
	if err != nil {
		return notVerified(err)
	}
	c := &checked{Tone: good, Headline: "Verified", Simulated: r.Simulated, Facts: explain.Facts(r), Notes: explain.Caveats(of.source.Config().Policy, r, proofAdvice),
		Detail: "This attestation is in the log, and passes this monitor's policy."}
	if r.Imported != nil {
		for _, name := range slices.Sorted(maps.Keys(r.Imported.Signed)) {
			c.Facts = append(c.Facts, explain.Fact{Name: "Enclave's words", Text: fmt.Sprintf("%q: %q", name, r.Imported.Signed[name])})
		}
		if view := of.Standing.View; !view.Fresh() {
			c.Tone, c.Standing = unknown, "This monitor's view of the log is not fresh. "+view.Detail
		}
		return c, c.holdAgainstLog(v.request.Context(), of.source, checkpoint)
	}
	c.Headline += ": this request was " + r.Record.Outcome.String()
	c.Detail = "An approved guard attested it, and its record is in the log."
	for _, name := range slices.Sorted(maps.Keys(p.Content)) {
		text := string(p.Content[name])
		if name == entry.PartReply {
			text = cmp.Or(r.Record.Reply, text)
		}
		c.disclose("Disclosed "+name, text)
	}
	// A file can be read in several ways, so this says which one the guard attested.
	if bodies.Reply != nil && p.Content[entry.PartReply] == nil {
		c.disclose("Reply", r.Record.Reply)
	}
	c.holdAgainst(v.beside(of, r.Service), r.Record.Instance)
	return c, c.holdAgainstLog(v.request.Context(), of.source, checkpoint)
}

func (c *checked) disclose(name, text string) {
	if len(text) > maxDisclosed {
		name, text = fmt.Sprintf("%s (the first %s of %s)", name, count(maxDisclosed), plural(len(text), "byte")), text[:maxDisclosed]
	}
	c.Disclosed = append(c.Disclosed, explain.Fact{Name: name, Text: text})
}
