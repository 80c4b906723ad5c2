// Package statement reads and writes the files that hold an evaluation and a monitoring plan. Both are YAML.
//
// Signatures cover the values as package entry encodes them, and not the file's bytes. So what a person reads in
// the file is what was signed, and an editor that changes line ends does no harm.
package statement

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// The largest files, in bytes.
const (
	MaxEvaluationSize = 16 << 10
	MaxPlanSize       = 256 << 10
)

func parse(what string, data []byte, limit int, keys ...string) (yamlfile.Value, error) {
	if len(data) > limit {
		return yamlfile.Value{}, fmt.Errorf("%s is over the limit of %d bytes; check that it is the right file", what, limit)
	}
	text, err := userfile.Text(data)
	if err != nil {
		return yamlfile.Value{}, fmt.Errorf("%s: %w", what, err)
	}
	return yamlfile.Parse(what, text, keys...)
}

func name(v yamlfile.Value) string {
	v.Check(entry.CheckName(v.Text()))
	return v.Text()
}

// hash returns zero for an absent value.
func hash(v yamlfile.Value) (h entry.Hash) {
	if v.Present() {
		h = entry.Hash(v.Hex(len(h)))
	}
	return h
}

func signature(v yamlfile.Value) []byte {
	data, err := userfile.Base64(v.Text())
	if err != nil || len(data) != ed25519.SignatureSize {
		v.Fail("must be %d bytes in base64; get a whole copy of the file", ed25519.SignatureSize)
	}
	return data
}

type file []byte

func (f *file) line(format string, args ...any) { *f = fmt.Appendf(*f, format+"\n", args...) }

// quote writes text as YAML that reads back the same and hides nothing. Single quotes leave backslashes legible.
func quote(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text) // For UTF-8, Go's escapes are all YAML's too.
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

func encodeSignature(signature []byte) string { return base64.StdEncoding.EncodeToString(signature) }
