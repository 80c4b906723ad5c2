package policy

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	maxLogPolicySize = 256 << 10
	// maxLogPolicyItems limits logs, witnesses and groups, each.
	maxLogPolicyItems = 64
)

// A Log is a C2SP tlog-policy: the keys that may sign checkpoints, and the witnesses that must cosign them.
//
//	log example.com/log+33d7b496+AeHT…
//	witness a a.example+1f0c2e77+BJx1… https://a.example
//	witness b b.example+9a44d0c1+BPk0… https://b.example
//	group both all a b
//	quorum both
//
// It is safe for concurrent use.
type Log struct {
	keys      []vkey
	witnesses []Witness
	quorum    *member // nil for "quorum none"
	// lines is the policy less its comments and URLs.
	lines []string
}

// A Witness is one witness line of a [Log].
type Witness struct {
	// Name is local to the policy file.
	Name string
	// Key is the verifier key, as a policy writes it.
	Key string
	// URL is the submission prefix, or "" if the line has none.
	URL      string
	Verifier note.Verifier

	public string
}

// LoadLog reads a tlog-policy file, however its line ends were saved.
func LoadLog(path string) (*Log, error) {
	text, err := userfile.ReadText(path, maxLogPolicySize)
	if err != nil {
		return nil, err
	}
	l, err := ParseLog(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return l, nil
}

// ParseLog reads a tlog-policy. Errors name the line.
func ParseLog(text []byte) (*Log, error) {
	if len(text) > maxLogPolicySize {
		return nil, fmt.Errorf("the log policy is over the limit of %d bytes", maxLogPolicySize)
	}
	p := &logParser{log: &Log{}, names: map[string]*member{}, grouped: map[string]bool{}}
	for i, line := range bytes.Split(text, []byte("\n")) {
		if err := p.line(string(line)); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if !p.hasQuorum {
		return nil, errors.New(`there is no quorum line; end the file with "quorum NAME", or "quorum none" to need no witness`)
	}
	return p.log, nil
}

// Origins returns the origins that the log lines name, each once.
func (l *Log) Origins() []string {
	var origins []string
	for _, k := range l.keys {
		if name := k.verifier.Name(); !slices.Contains(origins, name) {
			origins = append(origins, name)
		}
	}
	return origins
}

// Origin returns the log's origin. It fails unless the policy names one log and needs witnesses, without
// which checkpoints have no time and a fork is never seen.
func (l *Log) Origin() (string, error) {
	origins := l.Origins()
	if len(origins) != 1 {
		return "", fmt.Errorf("the log policy must name exactly one log, and names %d", len(origins))
	}
	if l.quorum == nil {
		return "", errors.New(`the log policy has "quorum none", but Rollcall takes its time from witnesses; name at least one`)
	}
	return origins[0], nil
}

// Keys returns the verifier keys of the log lines.
func (l *Log) Keys() []string {
	var keys []string
	for _, k := range l.keys {
		keys = append(keys, k.text)
	}
	return keys
}

// Witnesses returns every witness, whether or not the quorum needs it.
func (l *Log) Witnesses() []Witness { return slices.Clone(l.witnesses) }

// Marshal returns the policy without comments and URLs, as a declaration holds it.
func (l *Log) Marshal() []byte { return []byte(strings.Join(l.lines, "\n") + "\n") }

type logParser struct {
	log       *Log
	names     map[string]*member
	grouped   map[string]bool
	hasQuorum bool
}

func (p *logParser) line(line string) error {
	if strings.ContainsFunc(line, func(r rune) bool { return (r < 0x20 && r != '\t') || r == 0x7f }) {
		return errors.New("it holds a control character; remove it")
	}
	fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
		return nil
	}
	var err error
	switch keyword, args := fields[0], fields[1:]; {
	case keyword == "log" && (len(args) == 1 || len(args) == 2):
		err = p.logKey(args[0])
	case keyword == "witness" && (len(args) == 2 || len(args) == 3):
		err = p.witness(args[0], args[1], strings.Join(args[2:], ""))
	case keyword == "group" && len(args) >= 3:
		err = p.group(args[0], args[1], args[2:])
	case keyword == "quorum" && len(args) == 1:
		err = p.quorum(args[0])
	default:
		err = errors.New(`a line is "log KEY [URL]", "witness NAME KEY [URL]", "group NAME THRESHOLD MEMBER…", "quorum NAME", or a # comment of its own`)
	}
	if err == nil && max(len(p.log.keys), len(p.log.witnesses), len(p.names)-len(p.log.witnesses)) > maxLogPolicyItems {
		return fmt.Errorf("a log policy has at most %d each of logs, witnesses and groups", maxLogPolicyItems)
	}
	return err
}

func (p *logParser) keep(fields ...string) {
	p.log.lines = append(p.log.lines, strings.Join(fields, " "))
}

func (p *logParser) logKey(text string) error {
	k, err := parseVkey(text)
	if err != nil {
		return err
	}
	if k.kind != typeEd25519 && k.kind != typeECDSA && k.kind != typeMLDSACosignature {
		return errors.New(`this key cannot sign checkpoints (is it a witness's?); use the one from "rollcall keygen log"`)
	}
	if slices.ContainsFunc(p.log.keys, func(o vkey) bool { return o.public == k.public }) {
		return errors.New("an earlier log line has the same public key; keep one")
	}
	p.log.keys = append(p.log.keys, k)
	p.keep("log", k.text)
	return nil
}

func (p *logParser) witness(name, text, url string) error {
	k, err := parseVkey(text)
	if err != nil {
		return err
	}
	if k.kind != typeEd25519Cosignature && k.kind != typeMLDSACosignature {
		return errors.New(`this is not a cosignature key; use the one from "rollcall keygen witness"`)
	}
	if slices.ContainsFunc(p.log.witnesses, func(o Witness) bool { return o.public == k.public }) {
		return errors.New("an earlier witness has the same public key, and would count twice; keep one")
	}
	p.log.witnesses = append(p.log.witnesses, Witness{Name: name, Key: k.text, URL: url, Verifier: k.verifier, public: k.public})
	p.keep("witness", name, k.text)
	return p.define(name, &member{witness: k.public})
}

func (p *logParser) group(name, threshold string, members []string) error {
	g := &member{}
	for _, memberName := range members {
		m := p.names[memberName]
		if m == nil {
			return fmt.Errorf("the member %.40q is not defined on an earlier line", memberName)
		}
		if p.grouped[memberName] {
			return fmt.Errorf("%q is already a member of a group, and would count twice", memberName)
		}
		p.grouped[memberName] = true
		g.members = append(g.members, m)
	}
	switch threshold {
	case "any":
		g.need = 1
	case "all":
		g.need = len(members)
	default:
		n, err := strconv.Atoi(threshold)
		if err != nil || strconv.Itoa(n) != threshold || n < 1 || n > len(members) {
			return fmt.Errorf("the threshold %.40q must be any, all, or a number from 1 to %d", threshold, len(members))
		}
		g.need = n
	}
	p.keep(append([]string{"group", name, threshold}, members...)...)
	return p.define(name, g)
}

func (p *logParser) define(name string, m *member) error {
	if name == "none" || p.names[name] != nil {
		return fmt.Errorf("the name %q is taken; choose another", name)
	}
	p.names[name] = m
	return nil
}

func (p *logParser) quorum(name string) error {
	if p.hasQuorum {
		return errors.New("this is a second quorum line; keep one")
	}
	p.hasQuorum, p.log.quorum = true, p.names[name]
	if p.log.quorum == nil && name != "none" {
		return fmt.Errorf("the quorum %.40q is not defined on an earlier line", name)
	}
	p.keep("quorum", name)
	return nil
}
