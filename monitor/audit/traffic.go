package audit

import (
	"errors"
	"sort"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// A Traffic counts what happened in a range of log time.
type Traffic struct {
	// Records and Outcomes are those of approved instances.
	Records           uint64   `json:"records"`
	Outcomes          Outcomes `json:"outcomes"`
	UnapprovedRecords uint64   `json:"unapproved_records"`
	// Arose is the part of U that the epochs which close the range's entries brought to light.
	Arose uint64 `json:"arose"`
}

func (t *Traffic) add(other Traffic) {
	t.Records += other.Records
	t.Outcomes.add(other.Outcomes)
	t.UnapprovedRecords += other.UnapprovedRecords
	t.Arose = sum(t.Arose, other.Arose)
}

// A Bucket is the traffic between two times.
type Bucket struct {
	From, Until time.Time
	Traffic
	// Declarations has the share of each that has any.
	Declarations map[entry.Hash]Traffic
}

// Traffic returns a bucket for each two neighbours among the ascending bounds. Over all time, the buckets add up to
// the [Report]. A service of "" stands for all.
func (a *Auditor) Traffic(service string, bounds []time.Time) ([]Bucket, error) {
	if len(bounds) < 2 {
		return nil, errors.New("a range of time needs a start and an end")
	}
	members, cuts, err := a.survey(bounds...)
	if err != nil {
		return nil, err
	}
	t := &trafficTable{auditor: a, cuts: cuts, buckets: make([]Bucket, len(bounds)-1)}
	for i := range t.buckets {
		t.buckets[i] = Bucket{From: bounds[i], Until: bounds[i+1], Declarations: map[entry.Hash]Traffic{}}
	}
	seen := map[entry.Hash]bool{}
	for _, m := range members {
		if service != "" && m.Service != service {
			continue
		}
		if !seen[m.Declaration] {
			seen[m.Declaration] = true
			if err := t.addDeclaration(m.Declaration); err != nil {
				return nil, err
			}
		}
		if err := t.addMember(m); err != nil {
			return nil, err
		}
	}
	for i, b := range t.buckets {
		for _, share := range b.Declarations {
			t.buckets[i].add(share)
		}
	}
	return t.buckets, nil
}

type trafficTable struct {
	auditor *Auditor
	cuts    []cut
	buckets []Bucket
}

// bucketOf returns -1 or the number of buckets for an index outside them.
func (t *trafficTable) bucketOf(index uint64) int {
	return sort.Search(len(t.cuts), func(i int) bool { return t.cuts[i].index > index }) - 1
}

func (t *trafficTable) change(bucket int, declaration entry.Hash, change func(*Traffic)) {
	share := t.buckets[bucket].Declarations[declaration]
	change(&share)
	share.Records = share.Outcomes.Total()
	t.buckets[bucket].Declarations[declaration] = share
}

// spread visits what a series gained in each bucket, beyond its first records, which skip counts.
func (t *trafficTable) spread(s series, v volume, skip Outcomes, visit func(bucket int, gained Outcomes)) error {
	first, last := max(t.bucketOf(v.First), 0), min(t.bucketOf(v.Last), len(t.buckets)-1)
	var before Outcomes
	for i := first; first <= last && i <= last+1; i++ {
		total, err := t.auditor.totalBefore(s, v, t.cuts[i].index)
		if err != nil {
			return err
		}
		if total.Total() < skip.Total() {
			total = skip
		}
		if i > first && total != before {
			visit(i-1, total.minus(before))
		}
		before = total
	}
	return nil
}

// addDeclaration counts all its records as covered, since approval is known only at the end of the prefix.
func (t *trafficTable) addDeclaration(id entry.Hash) error {
	var v volume
	if found, err := t.auditor.db.load(volumeKey(id), &v); !found || err != nil {
		return err
	}
	return t.spread(declarationSeries(id), v, Outcomes{}, func(bucket int, gained Outcomes) {
		t.change(bucket, id, func(share *Traffic) { share.Outcomes.add(gained) })
	})
}

// addMember adds an instance's absences, and takes back its records that are not covered.
func (t *trafficTable) addMember(m *member) error {
	for _, o := range m.onsets {
		if bucket := t.bucketOf(o.after); bucket >= 0 && bucket < len(t.buckets) && o.count > 0 {
			t.change(bucket, m.Declaration, func(share *Traffic) { share.Arose = sum(share.Arose, o.count) })
		}
	}
	if m.UnapprovedRecords == 0 {
		return nil
	}
	return t.spread(seriesOf(m.Index), volume{m.logged, m.Index, m.last}, m.Outcomes, func(bucket int, gained Outcomes) {
		t.change(bucket, m.Declaration, func(share *Traffic) {
			share.Outcomes = share.Outcomes.minus(gained)
			share.UnapprovedRecords += gained.Total()
		})
	})
}
