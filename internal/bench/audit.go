package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/policy"
)

// cleanUpTime bounds the wait for one more partial bundle to go. The log clears some every five seconds.
const cleanUpTime = 20 * time.Second

func (r *run) audit(ctx context.Context) error {
	r.progress("filling a log to audit")
	dir, records := filepath.Join(r.dir, "audited"), r.AuditBatches*entry.MaxRecords
	trusted, err := fill(ctx, dir, r.Guards, r.AuditBatches, entry.MaxRecords)
	if err != nil {
		return err
	}
	logSize, logErr := diskUsed(filepath.Join(dir, "log"))
	indexSize, indexErr := diskUsed(filepath.Join(dir, "index"))
	source, sourceErr := log.NewSource(filepath.Join(dir, "log"))
	if err := errors.Join(logErr, indexErr, sourceErr); err != nil {
		return err
	}
	r.note("bytes_per_record", float64(logSize+indexSize)/float64(records))

	// The first round starts with the audit, which tells the floor the size.
	var size uint64
	audit := func() error {
		report, err := monitor.Audit(ctx, trusted, source, monitor.AuditOptions{})
		if err != nil {
			return err
		}
		if size = report.Head.Size; report.Records != uint64(records) || len(report.Findings) > 0 {
			return fmt.Errorf("the audit counts %d of %d records, with %d findings", report.Records, records, len(report.Findings))
		}
		return nil
	}
	floor := func() error { return auditFloor(filepath.Join(dir, "log"), trusted.Origin, size) }
	for n := range r.Rounds {
		rates, err := r.round("audit", n,
			trial{"audit_records_per_second", func() (float64, error) { return perSecond(records, audit) }},
			trial{"floor_records_per_second", func() (float64, error) { return perSecond(records, floor) }})
		if err != nil {
			return err
		}
		r.note("audit_vs_floor", rates[0]/rates[1])
	}
	return os.RemoveAll(dir)
}

// fill leaves a stopped log in dir, cleaned up, and returns its policy.
func fill(ctx context.Context, dir string, guards, batches, records int) (trusted *policy.Policy, err error) {
	err = withFleet(ctx, options(dir), guards, func(f *fleet) error {
		trusted = f.Policy
		if err := f.grow(batches, records); err != nil {
			return err
		}
		f.StopNonces()
		return awaitCleanUp(ctx, filepath.Join(dir, "log", "tile", "entries"))
	})
	return trusted, err
}

// awaitCleanUp returns once only the newest bundle has partial files, or no more of them go.
func awaitCleanUp(ctx context.Context, bundles string) error {
	for last, since := -1, time.Now(); time.Since(since) < cleanUpTime; {
		partial := 0
		_ = filepath.WalkDir(bundles, func(path string, _ fs.DirEntry, _ error) error { // Folders vanish meanwhile.
			if filepath.Ext(path) == ".p" {
				partial++
			}
			return nil
		})
		if partial <= 1 {
			break
		} else if partial != last {
			last, since = partial, time.Now()
		}
		if !sleep.For(ctx, 200*time.Millisecond) {
			return ctx.Err()
		}
	}
	return nil
}

// diskUsed counts whole blocks, and no file as less than its size, in case the file system compresses.
func diskUsed(dir string) (total int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := d.Info()
		if err == nil {
			total += max(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
		}
		return err
	})
	return total, err
}
