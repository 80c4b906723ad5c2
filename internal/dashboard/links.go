package dashboard

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
)

// A link is relative, so that the dashboard also works under a proxy's prefix.
type link struct {
	page  string
	query url.Values
}

// with returns the URL with some names set to values, or removed if the value is "".
func (l link) with(pairs ...string) string {
	query := maps.Clone(l.query)
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: l.page, RawQuery: query.Encode()}).String()
}

// A choice is a link among others of its kind. One without a URL is not available.
type choice struct {
	Label, URL string
	Current    bool
}

// A pager says which part of a long list a page has.
type pager struct {
	First, Last, Total int
	Moves              []choice
}

// paged returns the last page for a number beyond it, since a list may shrink while its page is open.
func paged[T any](v *visit, items []T, size int) ([]T, pager, error) {
	number, last := 1, max(1, (len(items)+size-1)/size)
	if text := v.Param("page"); text != "" {
		var err error
		if number, err = strconv.Atoi(text); err != nil || number < 1 {
			return nil, pager{}, badRequest("%.40q is not the number of a page. They start at 1.", text)
		}
	}
	number = min(number, last)
	p := pager{First: (number-1)*size + 1, Last: min(number*size, len(items)), Total: len(items)}
	move := func(label string, to int) choice {
		if to == number || to < 1 || to > last {
			return choice{Label: label}
		}
		return choice{Label: label, URL: v.here.with("page", strconv.Itoa(to))}
	}
	if last > 1 {
		p.Moves = []choice{move("First", 1), move("← Previous", number-1), move("Next →", number+1), move("Last", last)}
	}
	return items[p.First-1 : p.Last], p, nil
}
