package manifest

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	payloadType   = "application/vnd.in-toto+json"
	statementType = "https://in-toto.io/Statement/v1"
	predicateType = "https://model_signing/signature/v1.0"
	byFiles       = "files"
	algorithm     = "sha256"
)

type statement struct {
	Type          string    `json:"_type"`
	Subjects      []subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     struct {
		Serialization serialization `json:"serialization"`
		Resources     []resource    `json:"resources"`
	} `json:"predicate"`
}

type subject struct {
	Name    string            `json:"name"`
	Digests map[string]string `json:"digest"`
}

type serialization struct {
	Method        string   `json:"method"`
	HashType      string   `json:"hash_type"`
	AllowSymlinks bool     `json:"allow_symlinks"`
	IgnorePaths   []string `json:"ignore_paths,omitempty"`
}

type resource struct {
	Name      string `json:"name"`
	Algorithm string `json:"algorithm"`
	Digest    string `json:"digest"`
}

// Marshal returns the manifest as a bare in-toto statement.
func (m *Manifest) Marshal() ([]byte, error) {
	s := statement{Type: statementType, PredicateType: predicateType,
		Subjects: []subject{{m.Name, map[string]string{algorithm: m.Digest().String()}}}}
	s.Predicate.Serialization = serialization{byFiles, algorithm, m.AllowSymlinks, m.Ignore}
	for _, f := range m.Files {
		s.Predicate.Resources = append(s.Predicate.Resources, resource{f.Name, algorithm, f.Digest.String()})
	}
	data, err := json.Marshal(s, jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	} else if len(data) >= MaxSize {
		return nil, fmt.Errorf("the manifest would be over the limit of %d bytes; leave out files that the model does not need", MaxSize)
	}
	return append(data, '\n'), nil
}

// Load reads a manifest's file.
func Load(path string) (*Manifest, error) {
	data, err := userfile.Read(path, MaxSize)
	if err != nil {
		return nil, err
	}
	m, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Parse reads a Sigstore bundle, such as model.sig, or the bare statement that one holds.
func Parse(data []byte) (*Manifest, error) {
	m, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf(`not a usable model manifest: %w; make one with "rollcall manifest"`, err)
	}
	return m, nil
}

func parse(data []byte) (*Manifest, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is over the limit of %d bytes", MaxSize)
	}
	text, err := userfile.Text(data)
	if err != nil {
		return nil, err
	}
	var bundle struct {
		Envelope *struct {
			Payload     string `json:"payload"`
			PayloadType string `json:"payloadType"`
		} `json:"dsseEnvelope"`
	}
	if err := json.Unmarshal(text, &bundle); err != nil {
		return nil, fmt.Errorf("it is empty, cut short or not plain JSON (%w)", err)
	}
	if e := bundle.Envelope; e != nil {
		if e.PayloadType != payloadType {
			return nil, fmt.Errorf("its payload is of type %.100q, not %s", e.PayloadType, payloadType)
		}
		if text, err = userfile.Base64(e.Payload); err != nil {
			return nil, fmt.Errorf("its payload is %w", err)
		}
	}
	var s statement
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, err
	}
	m, err := s.manifest()
	if err != nil {
		return nil, err
	}
	m.Signed = bundle.Envelope != nil
	return m, nil
}

func (s *statement) manifest() (*Manifest, error) {
	how := s.Predicate.Serialization
	switch {
	case s.Type != statementType:
		return nil, errors.New("it is neither an in-toto statement of version 1 nor a Sigstore bundle with one")
	case s.PredicateType != predicateType:
		return nil, fmt.Errorf("its predicate is of type %.100q, not %s", s.PredicateType, predicateType)
	case how.Method != byFiles || how.HashType != algorithm:
		return nil, fmt.Errorf("it hashes %.20q with %.20q, and only whole files with SHA-256 are supported", how.Method, how.HashType)
	case len(s.Subjects) != 1:
		return nil, fmt.Errorf("it has %d subjects instead of one", len(s.Subjects))
	}
	m := &Manifest{Name: s.Subjects[0].Name, Options: Options{how.IgnorePaths, how.AllowSymlinks}}
	for _, r := range s.Predicate.Resources {
		digest, err := entry.ParseHash(r.Digest)
		if err != nil || r.Algorithm != algorithm {
			return nil, fmt.Errorf("%.100q has no SHA-256 digest", r.Name)
		}
		m.Files = append(m.Files, File{r.Name, digest})
	}
	if err := checkNames(m.names()); err != nil {
		return nil, err
	}
	if claimed, err := entry.ParseHash(s.Subjects[0].Digests[algorithm]); err != nil || claimed != m.Digest() {
		return nil, errors.New("its subject's digest is not that of the files that it lists")
	}
	return m, nil
}
