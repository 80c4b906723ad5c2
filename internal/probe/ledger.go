package probe

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/verify"
)

const (
	countsFormat = "rollcall-probe-counts/1"
	recordFormat = "rollcall-probe/1"
	countsFile   = "counts.json"
	openDir      = "open"

	// maxFileSize has room for a request and a response in base64.
	maxFileSize = 4 * verify.MaxBodySize
	// The files hold prompts, and would show a provider what probes look like.
	privateFile, privateDir = 0o600, 0o700
)

// A ledger counts each probe exactly once, wherever the process is killed:
//
//	open/ID.json   a probe, from before it is sent until it is in the counts
//	counts.json    the sums over all others
//
// It is safe for concurrent use, if only one goroutine works on each probe and only one settles.
type ledger struct {
	dir string
	// pruning keeps a folder from being removed while it is written.
	pruning sync.RWMutex

	mu     sync.Mutex
	totals totals
	// open holds records without their bodies. One is replaced, and never changed.
	open map[string]*record
}

type totals struct {
	Format  string  `json:"format"`
	Subject subject `json:"subject"`
	Counts  Counts  `json:"counts"`
	Clock   clock   `json:"clock"`
	// Counted names the files under open/ that are in Counts, and that a kill may have left behind.
	Counted []string `json:"counted"`
}

// A subject is what the counts are about.
type subject struct {
	Log     string `json:"log"`
	Service string `json:"service"`
	URL     string `json:"url"`
}

func openLedger(dir string, about subject) (*ledger, error) {
	l := &ledger{dir: dir, totals: totals{Format: countsFormat, Subject: about}, open: map[string]*record{}}
	if err := durable.MkdirAll(l.path(openDir), privateDir); err != nil {
		return nil, err
	}
	err := readJSON(l.path(countsFile), countsFormat, &l.totals)
	if errors.Is(err, fs.ErrNotExist) {
		err = writeJSON(l.path(countsFile), l.totals)
	}
	if err != nil {
		return nil, err
	}
	if was := l.totals.Subject; was != about {
		return nil, fmt.Errorf("%s holds probes of %q at %s, in the log %q; use another folder", dir, was.Service, was.URL, was.Log)
	}
	if err := l.removeCounted(); err != nil {
		return nil, err
	}
	return l, l.load()
}

func (l *ledger) load() error {
	files, err := os.ReadDir(l.path(openDir))
	for _, file := range files {
		id, ok := strings.CutSuffix(file.Name(), ".json")
		if !ok || strings.HasPrefix(id, ".") {
			continue
		}
		r, err := l.read(id)
		if err != nil {
			return err
		}
		if r.Stage == asking {
			r.Stage = interrupted
		}
		if err := l.keepEvidence(r); err != nil {
			return err
		}
		l.note(r)
	}
	return err
}

func (l *ledger) path(elem ...string) string {
	return filepath.Join(l.dir, filepath.Join(elem...))
}

// read returns a probe with its bodies.
func (l *ledger) read(id string) (*record, error) {
	r, path := new(record), l.path(openDir, id+".json")
	if err := readJSON(path, recordFormat, r); err != nil {
		return nil, err
	}
	if r.ID != id {
		return nil, fmt.Errorf("%s holds another probe than its name says; move it away", path)
	}
	return r, nil
}

// write returns once a probe and any evidence from it are durable.
func (l *ledger) write(r *record) error {
	if err := writeJSON(l.path(openDir, r.ID+".json"), r); err != nil {
		return err
	}
	if err := l.keepEvidence(r); err != nil {
		return err
	}
	l.note(r)
	return nil
}

// note is enough for a change that the next start could find out again.
func (l *ledger) note(r *record) {
	light := *r
	light.Request, light.Answer.Body, light.Answer.Header, light.Proof = nil, nil, nil, nil
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[r.ID] = &light
}

func (l *ledger) snapshot() (totals, []*record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.totals
	t.Counts = t.Counts.clone()
	return t, slices.Collect(maps.Values(l.open))
}

// standing returns the clock's reading, and how many probes are not in the counts.
func (l *ledger) standing() (now int64, open int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals.Clock.Running, len(l.open)
}

func (l *ledger) counts() Counts {
	t, open := l.snapshot()
	slices.SortFunc(open, func(a, b *record) int { return a.Sent.Compare(b.Sent) })
	for _, r := range open {
		t.Counts.add(r)
	}
	return t.Counts
}

// settle sets the clock, and moves the probes that have ended into the counts.
func (l *ledger) settle(now clock) error {
	if err := l.removeCounted(); err != nil {
		return err
	}
	t, open := l.snapshot()
	open = slices.DeleteFunc(open, (*record).isOpen)
	if len(open) == 0 && now.Running == t.Clock.Running && now.Witnessed.Equal(t.Clock.Witnessed) {
		return nil
	}
	t.Clock = now
	for _, r := range open {
		t.Counts.add(r)
		t.Counted = append(t.Counted, r.ID+".json")
	}
	if err := writeJSON(l.path(countsFile), t); err != nil {
		return err
	}
	l.mu.Lock()
	l.totals = t
	for _, r := range open {
		delete(l.open, r.ID)
	}
	l.mu.Unlock()
	return errors.Join(l.removeCounted(), l.pruneErrors())
}

func (l *ledger) removeCounted() error {
	names := l.totals.Counted // Only the goroutine that settles writes it.
	if len(names) == 0 {
		return nil
	}
	if slices.ContainsFunc(names, func(name string) bool { return name != filepath.Base(name) }) {
		return fmt.Errorf("%s is damaged: it names a file outside its folder", l.path(countsFile))
	}
	if err := durable.Remove(l.path(openDir), names...); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Counted = nil
	return nil
}

func writeJSON(path string, v any) error {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'), privateFile)
}

func readJSON(path, format string, into any) error {
	data, err := userfile.Read(path, maxFileSize)
	if err != nil {
		return err
	}
	var head struct {
		Format string `json:"format"`
	}
	if json.Unmarshal(data, &head) != nil || head.Format != format || json.Unmarshal(data, into) != nil {
		return fmt.Errorf("%s is not in the format %s: it is damaged, or from a later release; restore it, or move it away and lose what it counts", path, format)
	}
	return nil
}
