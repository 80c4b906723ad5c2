package demo

import (
	"strings"
	"testing"
)

func TestScripts(t *testing.T) {
	for input, want := range map[string]string{
		`{"script": "count one  two\nthree"}`: "3 words",
		`{"script": "count"}`:                 "0 words",
		`{"script": "send 65536 x"}`:          "a script is",
		`{"script": "sing 1 x"}`:              "a script is",
		`count one`:                           "standard input must be",
		`{"script": "count ` + strings.Repeat("a", maxScriptBytes) + `"}`: "at most 65536 bytes",
	} {
		var got strings.Builder
		if err := RunScript(strings.NewReader(input), &got); err != nil {
			got.WriteString(err.Error())
		}
		if !strings.Contains(got.String(), want) {
			t.Errorf("%.40s: got %q, want %q", input, &got, want)
		}
	}
}
