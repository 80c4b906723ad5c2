package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/verify"
)

const (
	maxUpload = 16 << 20
	// formOverhead is room for the headers of the form's parts.
	formOverhead = 64 << 10
	// maxDisclosed is how much of each disclosed part is shown. All of it is checked.
	maxDisclosed = 16 << 10
)

var (
	uploadFields = []string{"proof", "request", "response", "messages", "reply"}
	proofAdvice  = explain.Advice{Response: "Add yours below."}
	errTooLarge  = &refusal{http.StatusRequestEntityTooLarge,
		fmt.Sprintf(`The files are over this page's limit of %d MiB. Check larger ones with "rollcall verify", or a task with "rollcall graph".`, maxUpload>>20)}
)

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

// readUploads holds the files in memory alone. [http.Request.ParseMultipartForm] could spill them to disk.
func readUploads(r *http.Request) (map[string][]byte, error) {
	if r.ContentLength > maxUpload+formOverhead {
		return nil, errTooLarge
	}
	r.Body = http.MaxBytesReader(nil, r.Body, maxUpload+formOverhead)
	form, err := r.MultipartReader()
	uploads := map[string][]byte{}
	for parts := 0; err == nil; parts++ {
		var part *multipart.Part
		// A form that is cut short wraps io.EOF, and a whole one ends with it bare.
		if part, err = form.NextPart(); err == io.EOF { //nolint:errorlint // See above.
			return uploads, nil
		} else if err != nil {
			break
		}
		if parts == len(uploadFields) || !slices.Contains(uploadFields, part.FormName()) {
			return nil, badRequest("The form has other fields than this page's. Load the page again.")
		}
		// An input without a file is sent without a name. An empty file is checked like any other.
		if part.FileName() != "" {
			uploads[part.FormName()], err = io.ReadAll(part)
		}
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, errTooLarge
	}
	return nil, badRequest("The files did not arrive whole (%v). Send them again.", err)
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

// holdAgainst adds what a proof cannot show: a later revocation, a copied key, or a log with two histories.
func (c *checked) holdAgainst(s *service, instance entry.Hash) {
	known := s.Audit != nil && slices.ContainsFunc(s.Audit.Instances, func(i audit.Instance) bool { return i.ID == instance })
	if known {
		c.InstanceURL = s.InstanceURL(instance)
	}
	at := slices.IndexFunc(s.Findings, func(f audit.Finding) bool {
		return f.Class == audit.Proof && (f.Instance == instance || (f.Code == audit.SplitView && f.Instance == entry.Hash{}))
	})
	// A probe's receipt proves what the log alone does not show.
	incidents := s.open(audit.Proof)
	raised := slices.IndexFunc(incidents, func(i alert.Incident) bool { return slices.Contains(i.Instances, instance) })
	switch {
	case at >= 0:
		c.overrule(s.Findings[at].Code, s.Findings[at].Message)
	case raised >= 0:
		c.overrule(audit.Code(incidents[raised].Code), incidents[raised].Message)
	case !known:
		c.Tone, c.Standing = unknown, "This monitor has not seen the guard in the log, so it cannot say whether it was revoked. Try again once it has caught up."
	case !s.Standing.View.Fresh():
		c.Tone, c.Standing = unknown, "This monitor knows of no proof against the guard, but its view of the log is not fresh. "+s.Standing.View.Detail
	default:
		c.Standing = "This monitor's audit of the log has no proof against the guard, and no revocation that strikes its records."
	}
}

func (c *checked) overrule(code audit.Code, message string) {
	c.Tone, c.Headline = bad, "The file verifies, but "+lowered(glossOf(code).Title)
	c.Detail, c.Standing = "Do not rely on it before you have read the finding.", message
}

// holdAgainstLog compares the proof's checkpoint with the audited log. A user's proof may be all that shows a second history.
func (c *checked) holdAgainstLog(ctx context.Context, l source, signed []byte) error {
	theirs, err := l.Config().Policy.OpenSigned(signed)
	if err != nil {
		return err
	}
	var tree *log.Tree
	if err := l.Read(ctx, func(r monitor.Reading) error {
		tree = r.Tree
		return nil
	}); err != nil {
		return err
	}
	doubt := "The proof's checkpoint is newer than this monitor's, so the two could not be compared. Try again once it has caught up."
	if tree != nil && theirs.Size <= tree.Head().Size {
		root, unread := tree.RootAt(ctx, theirs.Size)
		switch {
		case unread != nil:
			doubt = "The log cannot be read, so the proof's checkpoint could not be compared with this monitor's. Try again later."
		case root == theirs.Root:
			return nil
		default:
			c.overrule(audit.SplitView, `The log signed this file's checkpoint, and it is not part of the history that this monitor audits. `+
				`This page keeps nothing and raises no alert. Keep the file, and give it at once to "rollcall exhibit export --checkpoint".`)
			return nil
		}
	}
	if c.Tone == good {
		c.Tone, c.Standing = unknown, doubt
	}
	return nil
}

var exhibitBadges = map[exhibit.Verdict]badge{
	exhibit.Proved:    {bad, "Proved"},
	exhibit.Unsettled: {warn, "Authentic, but unsettled"},
	exhibit.NotProved: {unknown, "Not proved"},
}

func checkedExhibit(r *exhibit.Result) *checked {
	verdict := exhibitBadges[r.Verdict]
	c := &checked{Tone: verdict.Tone, Headline: verdict.Text, Detail: r.Statement, Simulated: r.Simulated, Notes: slices.Concat(r.Open, r.Limits),
		Facts: []explain.Fact{{Name: "Finding", Text: string(r.Code)}, {Name: "Log", Text: r.Log}}}
	if r.Verdict == exhibit.Proved {
		c.Headline += ": " + lowered(glossOf(r.Code).Title)
	}
	for _, key := range r.Keys {
		c.Facts = append(c.Facts, explain.Fact{Name: "Signed by", Text: fmt.Sprintf("the %s key with the fingerprint %v", key.Role, key.Fingerprint)})
	}
	if len(r.Entries) > 0 {
		c.Facts = append(c.Facts, explain.Fact{Name: "Log entries", Text: listed(r.Entries, index)})
	}
	return c
}
