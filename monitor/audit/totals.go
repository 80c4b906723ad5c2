package audit

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
)

// A series holds the running totals of an instance or a declaration at the end of each epoch in which they grew,
// newest first. So the records between any two epochs take two look-ups.
type series string

// seriesOf names a series by the log index of the enrolment.
func seriesOf(instance uint64) series { return series(countPrefix + ordered(instance)) }

func declarationSeries(id entry.Hash) series { return series("audit/w/" + string(id[:])) }

// A volume is what all of a declaration's instances have logged, approved or not, from index First to Last.
type volume struct {
	Total       Outcomes
	First, Last uint64
}

// count adds the outcomes of the instance's newest batch to the running totals.
func (a *Auditor) count(inst *instance, added Outcomes) error {
	if added.Total() == 0 {
		return nil
	}
	v := a.volumes[inst.Declaration]
	if v == nil {
		v = &volume{First: inst.LastIndex}
		if _, err := a.db.load(volumeKey(inst.Declaration), v); err != nil {
			return err
		}
		a.volumes[inst.Declaration] = v
	}
	v.Last, inst.LastRecord = inst.LastIndex, a.state.Clock.Now
	v.Total.add(added)
	inst.Outcomes.add(added)

	// Slot 0 is the time before the first epoch.
	var slot uint64
	if pending := a.state.Clock.Pending; len(pending) > 0 {
		slot = pending[len(pending)-1].Index + 1
	}
	a.db.pending[string(seriesOf(inst.Index))+ordered(^slot)] = inst.Outcomes.encode()
	a.db.pending[string(declarationSeries(inst.Declaration))+ordered(^slot)] = v.Total.encode()
	return nil
}

// totalBefore returns a series' total below the index of an epoch.
func (a *Auditor) totalBefore(s series, v volume, index uint64) (Outcomes, error) {
	switch {
	case index <= v.First:
		return Outcomes{}, nil
	case index > v.Last:
		return v.Total, nil
	}
	value, err := a.db.seek(string(s), ordered(^index))
	if value == nil || err != nil {
		return Outcomes{}, err
	}
	return decodeOutcomes(value)
}

// encode does without JSON, since there are two rows for every batch.
func (o Outcomes) encode() []byte {
	value := make([]byte, 0, 16)
	for _, n := range o.counters() {
		value = binary.AppendUvarint(value, *n)
	}
	return value
}

func decodeOutcomes(value []byte) (o Outcomes, err error) {
	for _, field := range o.counters() {
		n, size := binary.Uvarint(value)
		if size <= 0 {
			return o, errDamaged
		}
		*field, value = n, value[size:]
	}
	return o, nil
}

// addCounts lists what each instance logged in each epoch, in the order of epochs and then of enrolment.
func (a *Auditor) addCounts(r *Report) error {
	type row struct {
		slot, instance uint64
		Count
	}
	var rows []row
	for _, s := range r.Services {
		for _, inst := range s.Instances {
			prefix, first := string(seriesOf(inst.Index)), len(rows)
			var failure error
			err := a.db.store.Scan(prefix, prefix, func(key string, value []byte) bool {
				next := row{^binary.BigEndian.Uint64([]byte(key[len(prefix):])), inst.Index,
					Count{Service: s.Name, Declaration: inst.Declaration, Instance: inst.ID}}
				next.Outcomes, failure = decodeOutcomes(value)
				if next.slot > 0 {
					next.Epoch = new(next.slot - 1)
				}
				if len(rows) > first {
					newer := &rows[len(rows)-1].Outcomes
					*newer = newer.minus(next.Outcomes)
				}
				rows = append(rows, next)
				return failure == nil
			})
			if err := cmp.Or(err, failure); err != nil {
				return err
			}
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.slot, b.slot), cmp.Compare(a.instance, b.instance)) })
	for _, row := range rows {
		r.Counts = append(r.Counts, row.Count)
	}
	return nil
}
