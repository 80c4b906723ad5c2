package report

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const jsonEnd = "\n}\n"

// The JSON file is the document, with the signature as its last member.
var jsonKind = &Kind{
	Name: "json", MediaType: "application/json",
	start: "{\n  \"format\": \"rollcall-report/", mark: ",\n  \"signature\": ",
	body: func(d *Document) ([]byte, error) {
		data, err := encode(d, jsontext.WithIndent("  "))
		return bytes.TrimSuffix(data, []byte("\n}")), err
	},
	data: func(body []byte) ([]byte, error) { return append(body, jsonEnd...), nil },
	seal: func(signed []byte) string {
		quoted, _ := encode(string(signed)) // Any string can be encoded.
		return string(quoted) + jsonEnd
	},
	unseal: func(rest string) ([]byte, error) {
		var signed string
		err := json.Unmarshal([]byte(strings.TrimSuffix(rest, jsonEnd)), &signed)
		return []byte(signed), err
	},
}

// countItems counts the items of all lists in valid JSON, and stops once they are over the limit.
func countItems(data []byte) (items int) {
	d := jsontext.NewDecoder(bytes.NewBuffer(data))
	for items <= maxItems {
		inside, _ := d.StackIndex(d.StackDepth())
		token, err := d.ReadToken()
		if err != nil {
			break
		}
		if inside == '[' && token.Kind() != ']' {
			items++
		}
	}
	return items
}
