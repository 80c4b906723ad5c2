package log

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// A comma may be part of a URL, but not one that another scheme follows.
var nextURL = regexp.MustCompile(`(?i)\s*,\s*(https?://)`)

// failedAt has when each front end last could not be reached. It outlives a source, as pooled connections do, so
// that a front end which hangs costs one time-out and not one for each proof.
var failedAt, _ = lru.New[string, time.Time](256) // It fails only for a size below 1.

// FrontEnds splits a location that lists several URLs of one log, with commas between them, into the order in which
// to try them: as listed, but for those that have failed. Any other location is a list of one.
func FrontEnds(location string) []string {
	if !strings.Contains(location, "://") {
		return []string{location}
	}
	urls := strings.Split(nextURL.ReplaceAllString(location, "\x00$1"), "\x00")
	slices.SortStableFunc(urls, func(a, b string) int {
		first, _ := failedAt.Peek(a)
		second, _ := failedAt.Peek(b)
		return first.Compare(second)
	})
	return urls
}

// frontEnds reads from one site until it cannot be reached, and then from the next. A file that is missing or wrong
// is not looked for elsewhere: every front end has all that any has published.
type frontEnds struct {
	location string
	sites    map[string]website
}

func newFrontEnds(location string) (Source, error) {
	f := frontEnds{location, map[string]website{}}
	for _, address := range FrontEnds(location) {
		site, err := newWebsite(address)
		if err != nil {
			return nil, err
		}
		f.sites[address] = site
	}
	return &f, nil
}

func (f *frontEnds) ReadFile(ctx context.Context, path string, limit int) ([]byte, error) {
	return AskFrontEnds(ctx, f.location, func(address string) ([]byte, error) { return f.sites[address].ReadFile(ctx, path, limit) })
}

// AskFrontEnds calls ask with each of [FrontEnds] in turn, for as long as its error wraps [ErrUnreachable].
func AskFrontEnds(ctx context.Context, location string, ask func(address string) ([]byte, error)) ([]byte, error) {
	var failures []error
	for _, address := range FrontEnds(location) {
		data, err := ask(address)
		if !errors.Is(err, ErrUnreachable) || errors.Is(ctx.Err(), context.Canceled) {
			return data, err
		}
		failedAt.Add(address, time.Now())
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	if len(failures) == 1 {
		return nil, failures[0]
	}
	return nil, errors.Join(failures...)
}
