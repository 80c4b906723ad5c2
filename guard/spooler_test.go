package guard_test

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/spool"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func (s operated) spooled() (records []entry.Record, final bool) {
	paths, _, err := spool.Folder(s.Path("spool")).List()
	check(s.t, err)
	for _, path := range paths {
		batch := testkit.Must(spool.Read(path, s.Policy.Origin)).Body.(*entry.Batch)
		records, final = append(records, batch.Records...), final || batch.Final
	}
	return records, final
}

func TestSpoolHoldsWhatTheLogLacks(t *testing.T) {
	s := newOperated(t, "spool: spool\ndrain: 1s\n").serve()
	s.expect(s.send("Hello"), http.StatusOK)
	s.awaitMetrics("window_in_use 0")
	check(t, s.StopLog())
	receipt := s.expect(s.send("Hello"), http.StatusOK)
	s.stop()
	wantError(t, await(s.system, s.served), "rollcall resend")
	if records, final := s.spooled(); !final || !slices.Equal(records, []entry.Record{receipt.Record}) {
		t.Errorf("the spool has %+v, and a final batch: %v", records, final)
	}
}

func TestSpoolCatchesUpAndEndsEmpty(t *testing.T) {
	s := newOperated(t, "spool: spool\n")
	inTheWay := folder(s.Dir).write("spool", "")
	s.serve().withhold.Store(true)
	s.expect(s.send("Hello"), http.StatusOK)
	await(s.system, s.withheld)
	s.awaitMetrics("spool_errors_total [1-9].*", "unspooled_batches [1-9]")
	s.wantAdmin("/readyz", http.StatusOK, "ready")

	check(t, os.Remove(inTheWay))
	s.awaitMetrics("unspooled_batches 0")
	if records, _ := s.spooled(); len(records) != 1 {
		t.Errorf("the spool has %+v", records)
	}
	s.withhold.Store(false)
	s.logged()
	if left := testkit.Must(os.ReadDir(s.Path("spool"))); len(left) > 0 {
		t.Errorf("%v stayed", left)
	}
}

// A stuckSpool returns from no call until it is closed.
type stuckSpool chan struct{}

func (s stuckSpool) Put([]byte) error         { <-s; return errors.New("too late") }
func (s stuckSpool) Remove(leaf []byte) error { return s.Put(leaf) }

func TestStuckSpoolHoldsUpNothing(t *testing.T) {
	s, stuck := newOperated(t, "spool: spool\nstrict: true\n"), make(stuckSpool)
	defer close(stuck)
	s.env.Spool = stuck
	s.serve()
	for range 3 {
		s.expect(s.send("Hello"), http.StatusOK)
	}
	if got := s.logged(); len(got) != 3 {
		t.Errorf("the log has %+v", got)
	}
}

func TestBundleChoosesNoFolderInside(t *testing.T) {
	config, declared, err := guard.OpenBundle(testkit.Must(newFolder(t).bundle(requiredKeys + "spool: spool\n")))
	check(t, err)
	_, err = guard.New(config, declared, guard.Environment{TEE: testkit.TEE})
	wantError(t, err, "no way to the host's folder")
}
