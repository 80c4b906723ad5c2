package entry

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A fileKind is a JSON file that names its format: a proof or a task file.
type fileKind struct {
	noun string
	// prefix is the format without its version.
	prefix string
	// maxTokens is more than a valid file has. Millions of tiny values would each take memory.
	maxTokens int
	// advice says which file to give, and elsewhere what to do with one of this kind that was given for the other.
	advice, elsewhere string
}

var (
	proofKind = fileKind{"proof", "rollcall-proof/", 1024, `give the file that "rollcall proof" wrote, with nothing around it`,
		`this is the proof of one record, not a task file; check it with "rollcall verify"`}
	taskKind = fileKind{"task file", "rollcall-task/", 1 << 20, "give the file with nothing around it",
		`this is a task file, not the proof of one record; check it with "rollcall graph"`}
)

func (k fileKind) format() string { return k.prefix + "1" }

// read calls decode unless the file has too many tokens. That the file is of another kind or version explains
// more than decode's error would, so that comes first.
func (k fileKind) read(data []byte, decode func() (format string, err error)) error {
	if hasMoreTokens(data, k.maxTokens) {
		// It is read only to say what it is. Remembering all its names would take many times its size.
		if err := k.checkFormat(data, jsontext.AllowDuplicateNames(true)); err != nil {
			return err
		}
		return malformed("the %s is over the limit of %d JSON names and values", k.noun, k.maxTokens)
	}
	format, err := decode()
	if err == nil && format == k.format() {
		return nil
	}
	if err := k.checkFormat(data); err != nil {
		return err
	}
	return err
}

func (k fileKind) checkFormat(data []byte, options ...json.Options) error {
	var header struct {
		Format string `json:"format"`
	}
	switch err := json.Unmarshal(data, &header, options...); {
	case err != nil && !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")):
		return malformed(`a %s is a JSON object, and this does not start with "{"; %s`, k.noun, k.advice)
	case err != nil:
		return malformed("a %s is a JSON object, and this is not: %v", k.noun, err)
	case header.Format == k.format():
		return nil
	case strings.HasPrefix(header.Format, k.prefix):
		return unsupported("the %s format %.40q", k.noun, header.Format)
	}
	for _, other := range []fileKind{proofKind, taskKind} {
		if strings.HasPrefix(header.Format, other.prefix) {
			return malformed("%s", other.elsewhere)
		}
	}
	return malformed("this JSON is not a %s: it lacks \"format\": %q", k.noun, k.format())
}

func hasMoreTokens(data []byte, limit int) bool {
	// A token is a bracket, or is next before one of these marks, or is the last. That spares most files a reading.
	marks := 0
	for _, mark := range []byte("[]{},:") {
		marks += bytes.Count(data, []byte{mark})
	}
	if 2*marks+1 <= limit {
		return false
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data))
	for range limit + 1 {
		if _, err := tokens.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
