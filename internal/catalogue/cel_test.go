package catalogue

import (
	"strings"
	"testing"
)

func TestExpressions(t *testing.T) {
	for _, test := range []struct {
		require, arguments string
		want               Code
	}{
		{`args.n <= 100 && args.i < 2.5`, `{"n":100,"i":2}`, Allowed},
		{`args.n <= 100`, `{"n":100.01}`, OutsideLimit},
		{`args.n <= 100`, `{}`, Undecidable},
		{`has(args.x)`, `{"x":null}`, OutsideLimit},
		{`args.o.all(o, !has(o.force))`, `{"o":[{"k":"a"}]}`, Allowed},
		{`args.o.all(o, !has(o.force))`, `{"o":[{"k":"a"},{"k":"b","force":false}]}`, OutsideLimit},
		{`args.s.matches("^[a-z]+$")`, `{"s":"abc\n"}`, OutsideLimit},
		{`int(args.s) > 0`, `{"s":"secret"}`, Undecidable},
		{`timestamp(args.s) < timestamp("2030-01-01T00:00:00Z")`, `{"s":"2029-01-01T00:00:00Z"}`, Allowed},
		{`pathWithin(args.s, prompt.paths)`, `{"s":"/a"}`, OutsideLimit},
	} {
		if got := manifestOf(t, allTypes, test.require).Judge(State{}, call("t", test.arguments)); got.Code != test.want {
			t.Errorf("%s on %s: got %q, want %q", test.require, test.arguments, got, test.want)
		}
	}
}

func numbers(count int) Call { return call("t", `{"l":[`+strings.Repeat("1,", count-1)+`1]}`) }

const quadratic = `args.l.all(a, args.l.all(b, a == b))`

// The figures pin the costs. If a newer CEL moves them, old verdicts would not replay.
func TestCostLimit(t *testing.T) {
	for _, test := range []struct {
		require string
		call    Call
		want    uint64
	}{
		{quadratic, numbers(10), 663},
		{`args.s.matches("^/[a-z]+$") && args.s.contains("b") && args.s in ["/ab"] && pathWithin(args.s, ["/x", "/"])`, call("t", `{"s":"/ab"}`), 73},
	} {
		args, _ := parseArguments(test.call.Arguments)
		var spent uint64
		if code := manifestOf(t, allTypes, test.require).Rules[0].programs["t"].run(map[string]any{"args": args}, &spent); code != Allowed || spent != test.want {
			t.Errorf("%s: %q at a cost of %d, want %d", test.require, code, spent, test.want)
		}
	}
	// Nothing absorbs the stop, as || would an error.
	if got := manifestOf(t, allTypes, quadratic+" || true").Judge(State{}, numbers(500)); got != (Verdict{TooCostly, "r"}) {
		t.Errorf("got %q", got)
	}
	// Two rules share one budget.
	two := manifestOf(t, allTypes, quadratic+"\n      - {id: second, require: '"+quadratic+"'}")
	if got := two.Judge(State{}, numbers(330)); got != (Verdict{TooCostly, "second"}) {
		t.Errorf("got %q", got)
	}
}

func BenchmarkCostLimit(b *testing.B) {
	m, c := manifestOf(b, allTypes, quadratic), numbers(8000)
	for b.Loop() {
		if v := m.Judge(State{}, c); v.Code != TooCostly {
			b.Fatal(v)
		}
	}
}
