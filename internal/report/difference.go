package report

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const maxDifferences = 40

// A Difference is one value, in JSON, on which a report and its checker disagree.
type Difference struct {
	Path   string `json:"path"`
	Theirs string `json:"theirs"`
	Ours   string `json:"ours"`
}

// differences lists the first few, in order of their paths.
func differences(path string, theirs, ours any) (found []Difference, err error) {
	a, err := encode(theirs)
	if err != nil {
		return nil, err
	}
	b, err := encode(ours)
	compare(path, a, b, &found)
	return found, err
}

func compare(path string, theirs, ours jsontext.Value, found *[]Difference) {
	if bytes.Equal(theirs, ours) || len(*found) == maxDifferences {
		return
	}
	var members [2]map[string]jsontext.Value
	var items [2][]jsontext.Value
	switch {
	case theirs.Kind() == '{' && ours.Kind() == '{' && json.Unmarshal(theirs, &members[0]) == nil && json.Unmarshal(ours, &members[1]) == nil:
		names := slices.AppendSeq(slices.Collect(maps.Keys(members[0])), maps.Keys(members[1]))
		slices.Sort(names)
		// The plain values come first, since the verdict and the sums are among them.
		for _, nested := range []bool{false, true} {
			for _, name := range slices.Compact(slices.Clone(names)) {
				if kind := members[0][name].Kind(); (kind == '{' || kind == '[') == nested {
					compare(path+"."+name, members[0][name], members[1][name], found)
				}
			}
		}
	case theirs.Kind() == '[' && ours.Kind() == '[' && json.Unmarshal(theirs, &items[0]) == nil && json.Unmarshal(ours, &items[1]) == nil:
		n := max(len(items[0]), len(items[1]))
		padded := func(list []jsontext.Value) []jsontext.Value {
			return append(list, make([]jsontext.Value, n-len(list))...)
		}
		a, b := padded(items[0]), padded(items[1])
		for i := range n {
			compare(fmt.Sprintf("%s[%d]", path, i), a[i], b[i], found)
		}
	default:
		*found = append(*found, Difference{path, excerpt(theirs), excerpt(ours)})
	}
}

func excerpt(value jsontext.Value) string {
	const longest = 400
	if len(value) == 0 {
		return "nothing"
	}
	if text := []rune(string(value)); len(text) > longest {
		return string(text[:longest]) + "…"
	}
	return string(value)
}
