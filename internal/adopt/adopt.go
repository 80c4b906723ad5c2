// Package adopt publishes a monitor's policy, and fetches it for a user. Only a fingerprint that came by another
// channel makes it worth anything, so nothing is fetched without one.
package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	policyFile     = "policy.yaml"
	maxLogPolicies = 32
	maxStatusSize  = 16 << 20
)

// ErrRefused means that what was served is not the policy that was confirmed.
var ErrRefused = errors.New("nothing was saved")

// An Adopted policy is one that was confirmed.
type Adopted struct {
	Policy *policy.Policy
	// Files are to be saved in one folder. They have none of the served comments, which no fingerprint covers.
	Files map[string][]byte
	// Signed is when the confirmed key signed the policy, or zero if the fingerprint was the policy's own.
	Signed time.Time
}

// Fetch reads the policy at a URL or in a folder: that of the files, of a monitor's log, or of a monitor with one log.
// The fingerprint is the policy's, or that of the key that signed it.
func Fetch(ctx context.Context, location string, confirmed fingerprint.Fingerprint) (*Adopted, error) {
	source, err := log.NewSource(strings.TrimSuffix(location, policyFile))
	if err != nil {
		return nil, fmt.Errorf("give the monitor's URL, which starts with http:// or https://, or a folder with %s", policyFile)
	}
	site := &site{ctx: ctx, source: source}
	text, err := site.findPolicy()
	if err != nil {
		return nil, err
	}
	a := &Adopted{Files: map[string][]byte{}}
	if err := a.gather(site, text); errors.Is(err, log.ErrUnreachable) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("the published policy cannot be used: %w; %w", err, ErrRefused)
	}
	if fingerprint.OfDigest(a.Policy.Digest()) == confirmed {
		return a, nil
	}
	// The served fingerprint is not shown: pasting it into the command would confirm nothing.
	signed, err := site.read(signatureFile, maxSignatureSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = errors.New("no key has signed it")
	case errors.Is(err, log.ErrUnreachable):
		return nil, err
	case err == nil:
		a.Signed, err = checkSignature(signed, a.Policy, confirmed)
	}
	if err != nil {
		return nil, fmt.Errorf("the published policy has another fingerprint, and %w; ask the monitor's operator whether it has changed; %w", err, ErrRefused)
	}
	return a, nil
}

// gather checks where the policy points before loading it, since loading follows its paths.
func (a *Adopted) gather(s *site, served []byte) error {
	kept, names, err := screen(served)
	if err != nil {
		return err
	}
	for _, name := range names {
		if served, err = s.read(name, yamlfile.MaxSize); err != nil {
			return err
		}
		text, err := userfile.Text(served)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		l, err := policy.ParseLog(text)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		a.Files[name] = l.Marshal()
	}
	a.Files[policyFile] = kept
	a.Policy, err = load(a.Files)
	return err
}

// screen returns a served policy as it is to be saved, and the files that it names.
func screen(served []byte) (kept []byte, names []string, err error) {
	text, err := userfile.Text(served)
	if err != nil {
		return nil, nil, err
	}
	top, err := parseBare(text)
	if err != nil {
		return nil, nil, err
	}
	if kept, err = marshal("Adopted from a monitor. It is a copy, and does not follow the monitor's later changes.", top); err != nil {
		return nil, nil, err
	}
	var keys []string
	for pair := range slices.Chunk(top.Content, 2) {
		keys = append(keys, pair[0].Value)
	}
	names, err = logPolicies(kept, keys)
	return kept, names, err
}

// logPolicies returns the files that a policy names. It fails if the policy points anywhere else on this machine.
func logPolicies(text []byte, keys []string) (names []string, err error) {
	doc, err := yamlfile.Parse(policyFile, text, keys...)
	if err != nil {
		return nil, err
	}
	section := doc.Need("log")
	for _, key := range []string{"url", "mirror"} {
		if v := section.Get(key); v.Present() && !strings.Contains(v.Text(), "://") {
			v.Fail("is a folder, and a published policy may name only a URL")
		}
	}
	if section.Has("ingest_tls") {
		section.Fail(`has "ingest_tls", and a published policy may name no file of yours`)
	}
	for _, item := range section.Need("policy").List() {
		if item.IsMap() {
			item = item.Need("file")
		}
		if names = append(names, item.Text()); !plainName.MatchString(item.Text()) || filepath.Ext(item.Text()) != ".policy" || len(names) > maxLogPolicies {
			item.Fail("must name at most %d files that lie beside the policy, and end in .policy", maxLogPolicies)
		}
	}
	return names, doc.Err()
}
