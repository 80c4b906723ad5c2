package prompts

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestLoad(t *testing.T) {
	const question = `{"question_id": 81, "category": "writing", "turns": ["One\nline", "Two"]}` + "\n"
	conversation := []string{"One\nline", "Two"}
	longest := strings.Repeat("a", maxTurnSize)
	for _, tt := range []struct {
		name, file, text string
		want             Traffic
		problem          string
	}{
		{"lines", "p.txt", "a\n\n  b c \nd", Traffic{{"a"}, {"b c"}, {"d"}}, ""},
		{"BOM and CRLF", "p.txt", "\ufeffa\r\n\r\nb\r\n", Traffic{{"a"}, {"b"}}, ""},
		{"JSON as a later prompt", "p.txt", "a\n{\"b\": 1}", Traffic{{"a"}, {`{"b": 1}`}}, ""},
		{"a prompt in braces", "p.txt", "{name} is who?", Traffic{{"{name} is who?"}}, ""},
		{"MT-Bench", "q.jsonl", question + "\n" + question, Traffic{conversation, conversation}, ""},
		{"MT-Bench under another name", "q.txt", "\ufeff\r\n" + question, Traffic{conversation}, ""},
		{"longest prompt", "p.txt", longest, Traffic{{longest}}, ""},
		{"most prompts", "p.txt", strings.Repeat("a\n", maxTrafficTurns), slices.Repeat(Traffic{{"a"}}, maxTrafficTurns), ""},

		{"blank", "p.txt", " \n\r\n", nil, "no prompt"},
		{"plain lines called JSON", "q.JSONL", "a\n", nil, "line 1 is not a JSON object"},
		{"cut short", "q.txt", question + "\n" + question[:30], nil, "line 3 is not a JSON object"},
		{"indented JSON", "q.txt", "{\n  \"turns\": [\"a\"]\n}", nil, "line 1 is not a JSON object"},
		{"no turns", "q.jsonl", `{"prompt": "a"}`, nil, `"turns"`},
		{"long prompt", "p.txt", "a\n" + longest + "a", nil, "line 2 passes the limit"},
		{"many prompts", "p.txt", strings.Repeat("a\n", maxTrafficTurns+1), nil, "line 10001 passes the limit"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), tt.file)
			if err := os.WriteFile(path, []byte(tt.text), 0o600); err != nil {
				t.Fatal(err)
			}
			got, err := Load(path)
			if !reflect.DeepEqual(got, tt.want) || (err == nil) != (tt.problem == "") {
				t.Fatalf("got %.40q, %v", got, err)
			}
			if err != nil && (!strings.Contains(err.Error(), tt.problem) || !strings.Contains(err.Error(), path)) {
				t.Errorf("got %q, want the file's name and %q", err, tt.problem)
			}
		})
	}
}

func FuzzTraffic(f *testing.F) {
	f.Add([]byte("a\n\nb c\n"), false)
	f.Add([]byte(`{"turns": ["a", "b"]}`+"\n"+`{"turns": []}`), false)
	f.Add([]byte(`{ "turns": ["\u00e9"] }`), true)
	f.Fuzz(func(t *testing.T, text []byte, isJSON bool) {
		traffic, err := parseTraffic(text, isJSON)
		if (err == nil) != (len(traffic) > 0) {
			t.Fatalf("got %d conversations, and %v", len(traffic), err)
		}
		if slices.ContainsFunc(traffic, func(turns []string) bool { return len(turns) == 0 }) {
			t.Error("a conversation has no turn")
		}
		turns := slices.Concat(traffic...)
		if len(turns) > maxTrafficTurns || slices.ContainsFunc(turns, func(turn string) bool { return len(turn) > maxTurnSize }) {
			t.Error("the traffic is over a limit")
		}
	})
}
