package audit

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/rollcall-log/rollcall/entry"
)

// Parsed is consecutive leaves, decoded and with their signatures checked, for [Auditor.AppendParsed].
type Parsed struct {
	origin string
	leaves []parsedLeaf
}

type parsedLeaf struct {
	entry *entry.Entry
	err   error
}

// Len returns the number of leaves, valid or not.
func (p Parsed) Len() int { return len(p.leaves) }

// Parse does the part of an audit that needs no state, which is most of its work, on every core.
func Parse(origin string, leaves [][]byte) Parsed {
	parsed := make([]parsedLeaf, len(leaves))
	// Fixed shares would leave a core idle whenever other work holds up another.
	var taken atomic.Int64
	var wg sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(leaves)) {
		wg.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(leaves)); i = taken.Add(1) - 1 {
				parsed[i].entry, parsed[i].err = entry.Parse(origin, leaves[i])
			}
		})
	}
	wg.Wait()
	return Parsed{origin, parsed}
}
