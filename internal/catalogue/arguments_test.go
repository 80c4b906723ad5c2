package catalogue

import (
	stdjson "encoding/json"
	"reflect"
	"strings"
	"testing"
)

const allTypes = `{s: optional string, i: optional integer, n: optional number, b: optional boolean, x: optional any, ` +
	`l: optional list of integers, o: {type: optional list of objects, fields: {k: string, force: optional boolean}}}`

var argumentCases = map[Code][]string{
	Allowed: {
		``, " null\n", `{}`, "{\r\n\t\"s\" : \"é\\ud83d\\ude00\"}\n", `{"\u0073":""}`, `{"s":null}`, `{"b":false}`, `{"l":[]}`,
		`{"i":-9007199254740991}`, `{"i":-0}`, `{"n":3}`, `{"n":0.10}`, `{"n":1.5E+3}`, `{"n":0.30000000000000004}`, `{"n":0e9}`,
		`{"x":{"a":[1,null,{"A":2}]}}`, `{"o":[{"k":"a"},{"k":"b","force":true}]}`,
	},
	MalformedArguments: {
		`[]`, `"s"`, `1`, `{`, `{"s"}`, `{"s":}`, `{"s":"a",}`, `{"l":[1,]}`, `{"l":[1}`, `{} {}`, `{}x`, `{'s':1}`, `{1:2}`, `{"n":NaN}`,
		`{"i":01}`, "\ufeff{}", `{/**/}`, "{\"s\":\"a\nb\"}", `{"s":"\x41"}`,
	},
	AmbiguousArguments: {
		`{"s":"a","s":"a"}`, `{"s":"a","\u0073":"b"}`, `{"s":"a","S":"b"}`, `{"s":"a","ſ":"b"}`, `{"x":{"k":1,"\u212a":2}}`,
		`{"x":[{"a":1,"a":2}]}`, "{\"s\":\"\xff\"}", "{\"\xc0\xaf\":1}", `{"s":"\ud800"}`, `{"s":"a\u0000b"}`, `{"x":{"a\u0000":1}}`,
		`{"i":9007199254740992}`, `{"i":18446744073709551617}`, `{"n":1e400}`, `{"n":1e-400}`, `{"n":100.00000000000000001}`,
		`{"x":-1e16}`, `{"n":1.` + strings.Repeat("0", 50) + `}`,
	},
	OversizedArguments: {
		`{"s":"` + strings.Repeat("a", maxArgumentsSize) + `"}`,
		`{"x":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + `}`,
		`{"l":[` + strings.Repeat("1,", maxArgumentValues) + `1]}`,
	},
	UnexpectedArgument: {`{"z":1}`, `{"S":"a"}`, `{"z":null}`, `{"z":1,"s":1}`, `{"o":[{"k":"a","Force":true}]}`},
	MissingArgument:    {`{"o":[{}]}`, `{"o":[{"k":null}]}`},
	WrongType: {
		`{"s":1}`, `{"s":["a"]}`, `{"s":{}}`, `{"i":"1"}`, `{"i":1.0}`, `{"i":1e2}`, `{"n":"1"}`, `{"b":0}`, `{"l":1}`, `{"l":[null]}`,
		`{"l":[[1]]}`, `{"o":["a"]}`,
	},
}

func TestArguments(t *testing.T) {
	m := manifestOf(t, allTypes, "true")
	for want, cases := range argumentCases {
		for _, arguments := range cases {
			if got := m.Judge(State{}, call("t", arguments)); got != (Verdict{Code: want}) {
				t.Errorf("%.60q: got %q, want %q", arguments, got, want)
			}
		}
	}
}

// FuzzArguments holds what is allowed against a second parser.
func FuzzArguments(f *testing.F) {
	for code, cases := range argumentCases {
		for _, arguments := range cases {
			if code != OversizedArguments {
				f.Add([]byte(arguments))
			}
		}
	}
	m := manifestOf(f, allTypes, `!has(args.s) || !args.s.contains("secret")`)
	f.Fuzz(func(t *testing.T, data []byte) {
		v := m.Judge(State{}, Call{"t", data})
		if again := m.Judge(State{}, Call{"t", data}); again != v || meanings[v.Code] == "" {
			t.Fatalf("%q, then %q", v, again)
		}
		if !v.Allowed() || strings.TrimSpace(string(data)) == "" {
			return
		}
		var lax struct{ S string } // matches keys in any case, and keeps the last
		var ours, theirs map[string]any
		parsed, _ := parseArguments(data)
		for _, err := range []error{stdjson.Unmarshal(data, &lax), stdjson.Unmarshal(data, &theirs), stdjson.Unmarshal(must(stdjson.Marshal(parsed)), &ours)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if strings.Contains(lax.S, "secret") || (len(ours)+len(theirs) > 0 && !reflect.DeepEqual(ours, theirs)) {
			t.Fatalf("we read %v, and encoding/json %v", ours, theirs)
		}
	})
}
