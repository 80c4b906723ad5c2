// Package draft writes a first policy from what a log shows, for a person to finish.
//
// A log's word is no reason to trust anything. So a draft does not load until its "draft" line is deleted, and each
// key, declaration and measurement that only the log vouches for is written as a comment.
package draft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	flog "github.com/transparency-dev/formats/log"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/internal/scan"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// Options are what the person knows without the log. All are optional.
type Options struct {
	// Verifier is their own verifier key.
	Verifier string
	// Confirmed are fingerprints that they got from the keys' owners.
	Confirmed []fingerprint.Fingerprint
	// Services limits the draft to these.
	Services []string
	// LogPolicy and Ingest take the place of what the log says.
	LogPolicy *policy.Log
	Ingest    string

	// testRoots lets tests stand in for the hardware vendors.
	testRoots []entry.Hash
}

// ErrMismatch means that the log does not match what was said of it, so that no draft is made.
var ErrMismatch = errors.New("nothing was written")

// A Draft is what a log showed.
type Draft struct {
	// Policy trusts the log, the witnesses and the person's own key, and names no service. It serves to test the log.
	Policy *policy.Policy
	// IngestNamed is false if only the log named the ingest address, on a host that the person did not.
	IngestNamed bool
	// Keys are those to confirm.
	Keys []Key
	// Warnings are sentences. Whatever they quote from the log is escaped.
	Warnings []string

	options    Options
	checkpoint *policy.Checkpoint
	services   []*service
	verifiers  []*verifier
	// slowest is the declaration that needs the most grace.
	slowest *declaration
}

// A Key is one that a policy may trust.
type Key struct {
	// Role is such as "log", "witness", "provider" or "verifier".
	Role string `json:"role"`
	// Name is the key's own, or for a provider its service's.
	Name        string                  `json:"name"`
	Fingerprint fingerprint.Fingerprint `json:"fingerprint"`
	Confirmed   bool                    `json:"confirmed,omitzero"`
}

// LogKeys lists the keys of a log policy.
func LogKeys(l *policy.Log) (keys []Key) {
	add := func(role, text string) {
		name, _, _ := strings.Cut(text, "+")
		keys = append(keys, Key{Role: role, Name: name, Fingerprint: fingerprint.OfVerifierKey(text)})
	}
	for _, text := range l.Keys() {
		add("log", text)
	}
	for _, w := range l.Witnesses() {
		add("witness", w.Key)
	}
	return keys
}

// Read reads the whole log at a URL or in a folder.
func Read(ctx context.Context, location string, source log.Source, options Options) (*Draft, error) {
	d := &Draft{options: options, Policy: &policy.Policy{URL: location, LoggingDelay: time.Second, TestRoots: options.testRoots}}
	var host string
	if u, err := url.Parse(log.FrontEnds(location)[0]); err == nil && strings.Contains(location, "://") {
		host = u.Hostname()
	} else if d.Policy.URL, err = filepath.Abs(location); err != nil {
		return nil, err
	}
	signed, err := log.ReadCheckpoint(ctx, source)
	if err != nil {
		return nil, err
	}
	said, err := d.describe(ctx, source, signed)
	if err != nil {
		return nil, err
	}
	if err := d.setLog(said, host, signed); err != nil {
		return nil, err
	}
	d.setIngest(said.Ingest, host)
	if options.Verifier != "" {
		key, err := policy.ParseKey(options.Verifier)
		if err != nil {
			return nil, err
		}
		d.Policy.Verifiers = []policy.Ranged[entry.PublicKey]{{Value: key}}
	}
	if err := d.survey(ctx, log.NewTree(source, d.checkpoint.Head)); err != nil {
		return nil, err
	}
	if err := d.listKeys(); err != nil {
		return nil, err
	}
	d.fitGrace()
	d.review()
	return d, nil
}

func (d *Draft) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

func (d *Draft) confirmed(key entry.PublicKey) bool {
	return slices.Contains(d.options.Confirmed, fingerprint.OfKey(key[:]))
}

// describe returns the log policy and the ingest address, from the best source that there is.
func (d *Draft) describe(ctx context.Context, source log.Source, signed []byte) (*about.Log, error) {
	var said *about.Log
	data, err := source.ReadFile(ctx, about.Path, about.MaxSize)
	if err == nil {
		if said, err = about.Parse(data); err != nil {
			err = fmt.Errorf("the log's %s cannot be used, so ask its operator for the log policy and give --log-policy: %w", about.Path, err)
		}
	}
	switch given := d.options.LogPolicy; {
	case given != nil:
		return &about.Log{Policy: given, Ingest: cmp.Or(said, new(about.Log)).Ingest}, nil
	// A bucket may answer for a missing file with a refusal.
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, log.ErrUnreachable):
		declared, err := d.declaredPolicy(ctx, source, signed)
		return &about.Log{Policy: declared}, err
	}
	return said, err
}

// declaredPolicy returns the newest log policy in a declaration that the checkpoint meets. A confirmed provider's wins.
func (d *Draft) declaredPolicy(ctx context.Context, source log.Source, signed []byte) (*policy.Log, error) {
	var unverified flog.Checkpoint
	if _, err := unverified.Unmarshal(signed); err != nil || len(unverified.Hash) != len(entry.Hash{}) {
		return nil, errors.New("its checkpoint is not one, so this is not a log; give the address that has the log's checkpoint and tiles under it")
	}
	var best *policy.Log
	var from approval.Logged
	tree := log.NewTree(source, entry.Head{Size: unverified.Size, Root: entry.Hash(unverified.Hash)})
	if _, err := scan.Entries(ctx, unverified.Origin, tree, func(e approval.Logged) error {
		if best != nil && d.confirmed(from.Signers[0]) && !d.confirmed(e.Signers[0]) {
			return nil
		}
		if l, err := policy.ParseLog(e.Body.(*entry.Declaration).LogPolicy); err == nil && checkLog(l) == nil {
			if _, unmet := l.Open(signed); unmet == nil {
				best, from = l, e
			}
		}
		return nil
	}, entry.TypeDeclaration); err != nil {
		return nil, err
	}
	if best == nil {
		return nil, fmt.Errorf("the log has no %s, and no declaration whose witnesses have cosigned it; ask its operator for the log policy, and give --log-policy", about.Path)
	}
	d.warn("The log has no %s, so its key and witnesses are taken from the declaration at entry %d. Whoever signed that chose them.", about.Path, from.Index)
	return best, nil
}

// checkLog refuses a log policy that could not be shown to a person as it is, since its names cannot be escaped.
func checkLog(l *policy.Log) error {
	if text := string(l.Marshal()); !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		return errors.New("a name in the log policy holds a character that does not print, which could hide what the file says")
	}
	_, err := l.Origin()
	return err
}

func (d *Draft) setLog(said *about.Log, host string, signed []byte) (err error) {
	l := said.Policy
	if err := checkLog(l); err != nil {
		return fmt.Errorf("%w; %w", err, ErrMismatch)
	}
	if d.checkpoint, err = l.OpenSigned(signed); err != nil {
		return fmt.Errorf("the log is not the one that its log policy describes: %w; %w", err, ErrMismatch)
	}
	// A monitor asks the witnesses at these addresses, so a log must not point it at the verifier's own network.
	text := about.WithURLs(l, func(w policy.Witness, u *url.URL) bool {
		return isASCII(w.URL) && (d.options.LogPolicy != nil || strings.EqualFold(u.Hostname(), host) || (u.Scheme == "https" && isPublicName(u.Hostname())))
	})
	if l, err = policy.ParseLog([]byte(text)); err != nil {
		return err
	}
	d.Policy.Origin, d.Policy.Logs = d.checkpoint.Origin, []policy.Ranged[*policy.Log]{{Value: l}}
	return nil
}

func isPublicName(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return net.ParseIP(host) == nil && strings.Contains(host, ".") && !slices.Contains([]string{".localhost", ".local", ".internal"}, filepath.Ext(host))
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

func (d *Draft) setIngest(said, logHost string) {
	address, _ := yamlfile.CutTLS(said)
	host, port, _ := net.SplitHostPort(address)
	switch host = cmp.Or(host, logHost); {
	case d.options.Ingest != "":
		d.Policy.Ingest, d.IngestNamed = d.options.Ingest, true
	case said != "" && host != "":
		d.Policy.Ingest, d.IngestNamed = strings.TrimSuffix(said, address)+net.JoinHostPort(host, port), strings.EqualFold(host, logHost)
	}
}

// listKeys fails if a confirmed fingerprint is nobody's, since the log may have put another key in its place.
func (d *Draft) listKeys() error {
	d.Keys = LogKeys(d.Policy.Logs[0].Value)
	for _, s := range d.services {
		for _, p := range s.providers {
			d.Keys = append(d.Keys, Key{Role: "provider", Name: s.name, Fingerprint: fingerprint.OfKey(p.key[:])})
		}
	}
	for _, v := range d.verifiers {
		d.Keys = append(d.Keys, Key{Role: "verifier", Fingerprint: fingerprint.OfKey(v.key[:])})
	}
	for i, key := range d.Keys {
		d.Keys[i].Confirmed = slices.Contains(d.options.Confirmed, key.Fingerprint)
	}
	for _, given := range d.options.Confirmed {
		if !slices.ContainsFunc(d.Keys, func(k Key) bool { return k.Fingerprint == given }) && given != fingerprint.OfVerifierKey(d.options.Verifier) {
			return fmt.Errorf("no key in this log has the fingerprint %v: it was mistyped, or its owner has logged nothing here yet, "+
				"or this is not the log that they told you of; %w", given, ErrMismatch)
		}
	}
	return nil
}
