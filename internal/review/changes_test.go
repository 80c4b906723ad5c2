package review

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

var (
	provider = testkit.NewProvider("provider.example", "chat.example")
	base     = provider.Declaration(testkit.NewLog(3))
)

func declare(edit func(*entry.Declaration)) *entry.Entry {
	d := *base
	edit(&d)
	return testkit.Sign(&d, provider.Key)
}

func withConfig(config string) *entry.Entry {
	return declare(func(d *entry.Declaration) { d.Config = []byte(config) })
}

// eachChange calls try while each value under v in turn is changed.
func eachChange(path string, v reflect.Value, try func(path string)) {
	old := reflect.New(v.Type()).Elem()
	old.Set(v)
	switch date, isTime := v.Interface().(time.Time); {
	case isTime:
		v.Set(reflect.ValueOf(date.AddDate(0, 0, 1)))
	case v.CanUint():
		v.SetUint(v.Uint() + 1)
	case v.CanInt():
		v.SetInt(v.Int() + 1)
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Kind() == reflect.String:
		v.SetString(v.String() + "x")
	case v.Kind() == reflect.Pointer:
		eachChange(path, v.Elem(), try)
		return
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			eachChange(path+"."+v.Type().Field(i).Name, v.Field(i), try)
		}
		return
	default:
		eachChange(path, v.Index(0), try)
		return
	}
	try(path)
	v.Set(old)
}

// A field that is added to declarations fails this test until it is shown.
func TestEveryFieldIsShown(t *testing.T) {
	full := func() *entry.Entry {
		return declare(func(d *entry.Declaration) {
			d.Config, d.Approvers, d.Unchecked = bytes.Repeat([]byte("x"), 32), []entry.PublicKey{testkit.Verifier.Public}, []string{"images"}
			d.Models = []entry.Component{{Name: "model", Binding: entry.Asserted, Digest: entry.Hash{1}}}
			d.Evaluations = []entry.Evaluation{testkit.Auditor.Evaluation("refusals", entry.Hash{1})}
			d.Agents = &entry.Agents{Catalogue: entry.Hash{2}, Planner: entry.Component{Name: "rules", Binding: entry.Asserted}}
			d.Plan = provider.Plan(func(p *entry.Plan) {
				p.APIs, p.Models, p.Outcomes = []string{"openai-chat"}, []string{"model"}, []entry.Outcome{entry.Served}
			})
		})
	}
	before, after := full(), full()
	eachChange("", reflect.ValueOf(after.Body), func(path string) {
		// Only declarations of one service are compared, and signatures are checked instead of shown.
		if EntryChanges(before, after) == nil && path != ".Service" && !strings.HasSuffix(path, ".Signature") {
			t.Errorf("a change of %s is not shown", path)
		}
	})
	extended := testkit.Must(entry.SignExtended(testkit.Origin, before.Body, []entry.Extension{{ID: 1, Data: []byte("x")}}, provider.Key.Private))
	if EntryChanges(before, extended) == nil || EntryChanges(before, testkit.Sign(before.Body, testkit.Verifier)) == nil {
		t.Error("an extension or another signer is not shown")
	}
}

func TestConfigChanges(t *testing.T) {
	for _, tt := range []struct{ before, after, want string }{
		{`{"deny":["a","b","c"]}`, `{"deny":["b","c"]}`, `- config.deny[]: "a"`},
		{`{"deny":["a","a"]}`, `{"deny":["a"]}`, `- config.deny[]: "a"`},
		{`{"deny":["a","b"]}`, `{"deny":["b","a"]}`, `~ config.deny[]: the order is now "b", "a"`},
		{`{"deny":["a"]}`, `{"deny":"a"}`, "+ config.deny: \"a\"\n- config.deny[]: \"a\""},
		{`{"deny":["a"]}`, `{"deny":[]}`, "+ config.deny: []\n- config.deny[]: \"a\""},
		{`{"a":{"b":1}}`, `{"a.b":1}`, "+ config.\"a.b\": 1\n- config.a.b: 1"},
		{`{"a":1}`, `{"a":1,"x\n- window":2}`, `+ config."x\n- window": 2`},
		{`{"a":1}`, `{"a":1,"a":2}`, `+ config: not JSON: "{\"a\":1,\"a\":2}"` + "\n- config.a: 1"},
		{`{"a":1,"b":2}`, `{"b":2, "a":1}`, "~ config: the same values, with other spacing or another order of keys"},
		{`{"a":1}`, `{"a":1}`, ""},
	} {
		if got := strings.Join(EntryChanges(withConfig(tt.before), withConfig(tt.after)), "\n"); got != tt.want {
			t.Errorf("from %s to %s, got\n%s\nwant\n%s", tt.before, tt.after, got, tt.want)
		}
	}
}

func TestOrderOfSafeguardsIsShown(t *testing.T) {
	a, b := entry.Component{Name: "a", Binding: entry.Measured}, entry.Component{Name: "b", Binding: entry.Asserted}
	got := EntryChanges(declare(func(d *entry.Declaration) { d.Safeguards = []entry.Component{a, b} }),
		declare(func(d *entry.Declaration) { d.Safeguards = []entry.Component{b, a} }))
	if want := []string{`~ safeguard: the order is now "b" (asserted), "a" (measured)`}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestMeasurementChanges(t *testing.T) {
	release := func(name, platform string, second byte) policy.Measurement {
		return policy.Measurement{Release: name, Platform: platform, Registers: map[string][]byte{"a": {1}, "b": {second}}}
	}
	earlier := []policy.Measurement{release("v1", "tdx", 1), release("v2", "tdx", 2), release("v3", "nitro", 3)}
	if since, lines := MeasurementChanges(earlier, release("v4", "tdx", 4)); since != "v2" || !slices.Equal(lines, []string{"- b: 02", "+ b: 04"}) {
		t.Errorf("got %q, %q", since, lines)
	}
	if since, lines := MeasurementChanges(earlier, release("v4", "sev-snp", 4)); since != "" || !slices.Equal(lines, []string{"+ a: 01", "+ b: 04"}) {
		t.Errorf("got %q, %q", since, lines)
	}
}

func FuzzConfigChanges(f *testing.F) {
	f.Add([]byte(`{"a":[1,{"b":"\n"},[]]}`), []byte("[[[[[[[[[[1,\n2]]]]]]]]]]"))
	f.Add([]byte("\xff\n"), []byte(`{"":{}}`))
	f.Fuzz(func(t *testing.T, before, after []byte) {
		if max(len(before), len(after)) > 32<<10 {
			return
		}
		lines := EntryChanges(withConfig(string(before)), withConfig(string(after)))
		if bytes.Equal(before, after) != (lines == nil) || strings.ContainsAny(strings.Join(lines, ""), "\r\n") {
			t.Errorf("got %q", lines)
		}
	})
}
