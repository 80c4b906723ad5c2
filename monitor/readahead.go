package monitor

import (
	"cmp"
	"context"
	"iter"
	"sync"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// bundlesAhead are read, hashed and parsed while the rules work on an earlier one. Each has at most 16 MiB.
const bundlesAhead = 2

// leavesBetween yields the leaves from one index up to another in order, a bundle at a time.
func leavesBetween(ctx context.Context, origin string, tree *log.Tree, from, to uint64) iter.Seq2[audit.Parsed, error] {
	const width = layout.EntryBundleWidth
	type read struct {
		leaves audit.Parsed
		err    error
	}
	return func(yield func(audit.Parsed, error) bool) {
		var reading sync.WaitGroup
		defer reading.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var queue []chan read
		for next := from; next < to || len(queue) > 0; queue = queue[1:] {
			for ; next < to && len(queue) <= bundlesAhead; next += min(width-next%width, to-next) {
				first, result := next, make(chan read, 1)
				queue = append(queue, result)
				reading.Go(func() {
					leaves, err := tree.Bundle(ctx, first/width)
					if err == nil {
						leaves = leaves[first%width:]
						leaves = leaves[:min(uint64(len(leaves)), to-first)]
					}
					result <- read{audit.Parse(origin, leaves), err}
				})
			}
			// What was read ahead must not keep a caller who has given up.
			if r := <-queue[0]; !yield(r.leaves, cmp.Or(r.err, ctx.Err())) {
				return
			}
		}
	}
}
