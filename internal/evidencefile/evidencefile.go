// Package evidencefile reads hardware evidence and its collateral as people save them, and explains it.
package evidencefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/evidence"
	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/nvidia"
	"github.com/rollcall-log/rollcall/internal/clawguard"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	maxSize = 4 << 20
	// telltale is how many characters of encoded evidence tell its format.
	telltale = 96
)

var (
	errEmpty      = errors.New("the file is empty")
	errBrokenJSON = errors.New("its JSON is damaged or has other text around it; save it again as it came")
)

// A Document is one piece of evidence, and what it claims. Nothing has been verified.
type Document struct {
	Bytes []byte
	*claims.Claims
}

// Load reads a file of evidence. Only a list of GPUs has more than one document.
func Load(path string) ([]Document, error) {
	saved, err := userfile.Read(path, maxSize)
	if err != nil {
		return nil, err
	}
	documents, err := decode(saved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return documents, nil
}

// Find loads the first of the paths that holds evidence, and says which. So a shell's pattern may put a certificate first.
func Find(paths []string) (documents []Document, at int, err error) {
	for i, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			continue
		}
		documents, failure := Load(path)
		if !errors.Is(failure, claims.ErrForeign) {
			return documents, i, failure
		}
		err = cmp.Or(err, failure)
	}
	return nil, 0, cmp.Or(err, fmt.Errorf("%s is a folder; name the file that holds the evidence", paths[0]))
}

// decode tries each way in which the bytes may have been saved. A damaged document's own error is the most
// telling, so it is preferred to not recognising one.
func decode(saved []byte) ([]Document, error) {
	if len(bytes.TrimSpace(saved)) == 0 {
		return nil, errEmpty
	}
	candidates, damage := spellings(saved)
	var failure error
	for _, candidate := range candidates {
		documents, err := parse(candidate)
		if err == nil {
			return documents, nil
		}
		if failure == nil || errors.Is(failure, claims.ErrForeign) {
			failure = err
		}
	}
	if errors.Is(failure, claims.ErrForeign) {
		return nil, cmp.Or(damage, fmt.Errorf("%w, as raw bytes, base64 or hexadecimal", failure))
	}
	return nil, failure
}

// spellings returns what the bytes may stand for. It also says so if they are evidence in a broken wrapping.
func spellings(saved []byte) (candidates [][]byte, damage error) {
	candidates = [][]byte{saved, bytes.TrimSuffix(saved, []byte("\n")), bytes.TrimSuffix(saved, []byte("\r\n"))}
	text, err := userfile.Text(saved)
	if err != nil {
		return candidates, nil //nolint:nilerr // What is not text can only be raw bytes.
	}
	candidates = append(candidates, text)
	if bytes.Contains(text, []byte(`"attestation_document"`)) {
		document, err := clawguard.Document(text)
		return append(candidates, document), err
	}
	if brokenJSON(text, "certificate") {
		return candidates, errBrokenJSON
	}
	bare := strings.Trim(strings.Join(strings.Fields(string(text)), ""), `"'`)
	for _, encoding := range []struct {
		name   string
		decode func(string) ([]byte, error)
	}{{"hexadecimal", userfile.Hex}, {"base64", userfile.Base64}} {
		if decoded, err := encoding.decode(bare); err == nil {
			candidates = append(candidates, decoded)
		} else if start, err := encoding.decode(bare[:min(len(bare), telltale)]); err == nil && recognised(start) {
			damage = fmt.Errorf("the evidence's %s is cut short or has a stray character; copy it again", encoding.name)
		}
	}
	return candidates, damage
}

func recognised(start []byte) bool {
	_, err := evidence.Parse(start)
	return !errors.Is(err, claims.ErrForeign)
}

func parse(data []byte) (documents []Document, err error) {
	parts, err := nvidia.Split(data)
	if errors.Is(err, claims.ErrForeign) {
		parts = [][]byte{data}
	} else if err != nil {
		return nil, err
	}
	for _, part := range parts {
		c, err := evidence.Parse(part)
		if err != nil {
			return nil, err
		}
		documents = append(documents, Document{part, c})
	}
	return documents, nil
}

// brokenJSON reports whether text has one of these members of an object, and yet is not JSON.
func brokenJSON(text []byte, members ...string) bool {
	return slices.ContainsFunc(members, func(name string) bool { return bytes.Contains(text, []byte(`"`+name+`"`)) }) && !jsontext.Value(text).IsValid()
}
