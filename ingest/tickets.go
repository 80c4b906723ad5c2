package ingest

import (
	"encoding/binary"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/kv"
)

// blockSize groups tickets. A batch gets a key for each block that it touches, mostly one, and a lookup reads
// only one block's keys, however long the instance has lived.
const blockSize = 1024

func blockPrefix(instance entry.Hash, ticket uint64) string {
	return "t" + string(instance[:]) + string(number(ticket/blockSize))
}

// A run is consecutive tickets of one block.
type run struct{ first, length uint64 }

func runsOf(records []entry.Record) (runs []run) {
	for i := range records {
		if ticket, n := records[i].Ticket, len(runs); n > 0 && ticket == runs[n-1].first+runs[n-1].length && ticket%blockSize != 0 {
			runs[n-1].length++
		} else {
			runs = append(runs, run{ticket, 1})
		}
	}
	return runs
}

// putTickets adds the keys of the batch at index. A run is two varints: its start within the block, and its length.
func putTickets(values map[string][]byte, instance entry.Hash, runs []run, index uint64) {
	for _, r := range runs {
		key := blockPrefix(instance, r.first) + string(number(index))
		values[key] = binary.AppendUvarint(binary.AppendUvarint(values[key], r.first%blockSize), r.length)
	}
}

func runsHold(runs []byte, offset uint64) bool {
	for {
		start, n := binary.Uvarint(runs)
		if n <= 0 {
			return false
		}
		length, m := binary.Uvarint(runs[n:])
		if m <= 0 {
			return false
		}
		if offset >= start && offset-start < length {
			return true
		}
		runs = runs[n+m:]
	}
}

// batchOf returns the index of the first batch that records a ticket.
func (x *index) batchOf(instance entry.Hash, ticket uint64) (at uint64, found bool, err error) {
	prefix := blockPrefix(instance, ticket)
	var suffix string
	err = x.use(func(store *kv.Store) error {
		return store.Scan(prefix, "", func(key string, runs []byte) bool {
			suffix, found = key[len(prefix):], runsHold(runs, ticket%blockSize)
			return !found
		})
	})
	if err != nil || !found {
		return 0, false, err
	}
	at, err = parseFixed[uint64]([]byte(suffix))
	return at, err == nil, err
}

// neverIssued reports whether the instance's final batch is logged, and does not count the ticket.
func (x *index) neverIssued(instance entry.Hash, ticket uint64) (bool, error) {
	data, err := x.get(finalKey(instance))
	if data == nil {
		return false, err
	}
	admitted, err := parseFixed[uint64](data)
	return err == nil && ticket >= admitted, err
}
