package watch

import (
	"flag"
	"runtime"
	"testing"
	"time"
)

var instances = flag.Int("instances", 0, "measure polls of a log with this many instances")

func TestCostOfAPoll(t *testing.T) {
	if *instances == 0 {
		t.Skip("give -instances")
	}
	w := newWorld(t)
	for range *instances {
		w.retire(w.boot())
	}
	measure := func(what string) {
		w.publish()
		started := time.Now()
		w.poll()
		elapsed := time.Since(started)
		t.Logf("%s: %v", what, elapsed.Round(time.Millisecond))
	}
	measure("the first poll")
	measure("a poll that finds nothing new")
	w.answer()
	measure("a poll that makes a report")
	if got := len(w.snapshot().Report.Services[0].Instances); got != *instances+1 {
		t.Fatalf("the report has %d instances", got)
	}

	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	with := heap()
	check(t, w.monitor.Close())
	w.monitor, w.watch = nil, nil
	t.Logf("the monitor holds %.1f MiB between polls", float64(with-heap())/(1<<20))
	w.restart()
}
