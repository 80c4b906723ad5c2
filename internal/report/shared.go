package report

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	sharedFormat  = "rollcall-configuration/1"
	maxSharedSize = 4 << 20
)

// ErrFalseConfiguration means that a shared file does not hash to the digest in its declaration.
var ErrFalseConfiguration = errors.New("it is not the configuration that was declared")

// A Shared is a hidden configuration as its provider hands it to a verifier.
type Shared struct {
	Format      string     `json:"format"`
	Declaration entry.Hash `json:"declaration"`
	Salt        entry.Hash `json:"salt"`
	// Configuration is hashed in the form of RFC 8785, so its spacing does not matter.
	Configuration jsontext.Value `json:"configuration"`

	path string
}

// Share returns the file that opens a declaration's hidden configuration.
func Share(declaration, salt entry.Hash, configuration []byte) ([]byte, error) {
	data, err := encode(Shared{Format: sharedFormat, Declaration: declaration, Salt: salt, Configuration: configuration}, jsontext.WithIndent("  "))
	return append(data, '\n'), err
}

// LoadShared reads what [Share] made. Only a log can show that it is true.
func LoadShared(path string) (*Shared, error) {
	text, err := userfile.ReadText(path, maxSharedSize)
	if err != nil {
		return nil, err
	}
	s := &Shared{path: path}
	if err = json.Unmarshal(text, s, json.RejectUnknownMembers(true)); err == nil {
		err = s.Configuration.Canonicalize()
	}
	if err == nil && s.Format != sharedFormat {
		err = fmt.Errorf("its format is %.40q", s.Format)
	}
	if err != nil {
		return nil, fmt.Errorf(`%s is not a %s file (%w); ask the provider for the one that "rollcall declare" wrote`, path, sharedFormat, err)
	}
	return s, nil
}

// HiddenChanges are those between two configurations of which the log has only a digest of one or both.
type HiddenChanges struct {
	Declaration entry.Hash `json:"declaration"`
	Previous    entry.Hash `json:"previous"`
	Changes     []Change   `json:"changes"`
}

// Open compares the report's hidden configurations as far as the files allow. Each file must match the log.
func (r *Report) Open(a *audit.Auditor, files []*Shared) (opened []HiddenChanges, err error) {
	declared, err := declarationsOf(a, r.Service)
	if err != nil {
		return nil, err
	}
	configurations := map[entry.Hash][]byte{}
	for id, d := range declared {
		if !d.Body.ConfigHidden {
			configurations[id] = d.Body.Config
		}
	}
	for _, s := range files {
		d, ok := declared[s.Declaration]
		if !ok {
			return nil, fmt.Errorf("%s is of declaration %s, which the service %q does not have in the log's first %d entries; leave the file out",
				s.path, s.Declaration.Short(), r.Service, r.Head.Size)
		}
		if !d.Body.Declares(s.Configuration, s.Salt) {
			return nil, fmt.Errorf("%s: %w: it does not hash to the digest in declaration %s", s.path, ErrFalseConfiguration, s.Declaration.Short())
		}
		configurations[s.Declaration] = s.Configuration
	}
	for _, d := range r.Declarations {
		before, after := configurations[d.Previous], configurations[d.ID]
		if before != nil && after != nil && (d.Hidden || declared[d.Previous].Body.ConfigHidden) {
			var l changeList
			l.addConfiguration(before, after)
			opened = append(opened, HiddenChanges{d.ID, d.Previous, l.sorted()})
		}
	}
	return opened, nil
}
