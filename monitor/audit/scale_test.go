package audit_test

import (
	"flag"
	"runtime"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/kv"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

var days = flag.Int("days", 7, "how many days of one-minute epochs BenchmarkHistory has")

// A fleet feeds an auditor as it goes, and keeps no leaves.
type fleet struct {
	*testkit.Log
	b        *testing.B
	provider *testkit.Provider
	auditor  *audit.Auditor
	live     []*testkit.Instance
	tickets  uint64
}

// minute opens an epoch, which each live instance answers with one record.
func (f *fleet) minute(final bool) {
	f.Now = f.Now.Add(time.Minute)
	f.Add(f.Nonce(), testkit.Verifier)
	for _, inst := range f.live {
		batch := inst.Batch(f.Log, f.tickets+1, f.tickets)
		batch.Final = final
		f.Add(batch, inst.Key)
	}
	f.tickets++
}

func (f *fleet) replace(n int, declaration *entry.Entry) {
	f.live, f.tickets = nil, 0
	for range n {
		f.live = append(f.live, f.provider.Enrol(f.Log, declaration))
	}
}

func (f *fleet) flush() {
	if err := f.auditor.Append(f.b.Context(), f.Log, f.Leaves); err != nil {
		f.b.Fatal(err)
	}
	f.Leaves = nil
}

// BenchmarkHistory has a declaration a day, an instance every ten minutes, and in the end 1,000 live ones.
func BenchmarkHistory(b *testing.B) {
	store := testkit.Must(kv.Open(b.TempDir()))
	defer store.Close()
	f := &fleet{Log: testkit.NewLog(1), b: b, provider: testkit.NewProvider("provider.example", "chat.example")}
	p := f.Trust(f.provider)
	f.auditor = testkit.Must(audit.New(p, store))
	for range *days {
		declaration := f.Add(f.provider.Declaration(f.Log), f.provider.Key)
		for range 144 {
			f.replace(1, declaration)
			for n := range 10 {
				f.minute(n == 9)
			}
		}
		f.flush()
	}
	f.replace(1000, f.Add(f.provider.Declaration(f.Log), f.provider.Key))
	for range 4 {
		f.minute(false)
	}
	f.flush()

	a, view := f.auditor, audit.View{Tree: f.Log, Checkpoint: &policy.Checkpoint{Head: f.Head()}}
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc) / 1e6
	}
	before := heap()
	instances := len(testkit.Must(a.Lives("", open, open)))
	b.Logf("%d epochs, %d instances, %.1f MB for the history", a.Timeline().Epochs, instances, heap()-before)
	var bounds []time.Time
	for i := range time.Duration(201) {
		bounds = append(bounds, dawn.Add(f.Now.Sub(dawn)/200*i))
	}
	for _, c := range []struct {
		name  string
		query func()
	}{
		{"first query", func() { testkit.Must(testkit.Must(audit.New(p, store)).Lives("", f.Now, open)) }},
		{"lives of all time", func() { testkit.Must(a.Lives("", open, open)) }},
		{"spells of an hour", func() {
			for _, life := range testkit.Must(a.Lives("", f.Now.Add(-time.Hour), open)) {
				testkit.Must(a.Spells(life))
			}
		}},
		{"traffic in 200 buckets", func() { testkit.Must(a.Traffic("", bounds)) }},
		{"time of an index", func() { testkit.Must(a.TimeAt(a.Size() / 2)) }},
		{"period of 30 days", func() { testkit.Must(a.Period(b.Context(), view, "chat.example", f.Now.AddDate(0, 0, -30), open)) }},
		{"whole report", func() { testkit.Must(a.Report(b.Context(), view)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				c.query()
			}
		})
	}
	b.Run("first query of an epoch", func(b *testing.B) {
		for range b.N {
			b.StopTimer()
			f.minute(false)
			f.flush()
			b.StartTimer()
			testkit.Must(a.Lives("", f.Now, open))
		}
	})
}
