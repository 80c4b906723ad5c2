package log_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
)

func TestListsOfFrontEnds(t *testing.T) {
	for location, want := range map[string][]string{
		"logs/a,b":                               {"logs/a,b"},
		"https://a.example/x,y":                  {"https://a.example/x,y"},
		"https://a.example/x,y,http://b.example": {"https://a.example/x,y", "http://b.example"},
		"https://a.example , HTTPS://b.example":  {"https://a.example", "HTTPS://b.example"},
	} {
		if got := log.FrontEnds(location); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", location, got)
		}
	}
	if _, err := log.NewSource("https://a.example,https://"); err == nil {
		t.Error("a URL without a host was accepted")
	}
}

func TestReadingFailsOver(t *testing.T) {
	var statuses, asked [2]atomic.Int64
	var urls []string
	for i := range 2 {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			asked[i].Add(1)
			w.WriteHeader(int(statuses[i].Load()))
			fmt.Fprint(w, i)
		}))
		t.Cleanup(server.Close)
		urls = append(urls, server.URL+"/"+t.Name())
	}
	for _, step := range []struct {
		name            string
		statuses, asked [2]int64
		from            string
		err             error
	}{
		{"the first is preferred", [2]int64{200, 200}, [2]int64{1, 0}, "0", nil},
		{"a missing file is not looked for elsewhere", [2]int64{404, 200}, [2]int64{1, 0}, "", fs.ErrNotExist},
		{"the first fails", [2]int64{503, 200}, [2]int64{1, 1}, "1", nil},
		{"a new source remembers that", [2]int64{200, 200}, [2]int64{0, 1}, "1", nil},
		{"the second fails", [2]int64{200, 500}, [2]int64{1, 1}, "0", nil},
		{"both fail", [2]int64{502, 503}, [2]int64{1, 1}, "", log.ErrUnreachable},
	} {
		statuses[0].Store(step.statuses[0])
		statuses[1].Store(step.statuses[1])
		data, err := log.ReadCheckpoint(t.Context(), testkit.Must(log.NewSource(strings.Join(urls, ","))))
		if got := [2]int64{asked[0].Swap(0), asked[1].Swap(0)}; string(data) != step.from || !errors.Is(err, step.err) || got != step.asked {
			t.Fatalf("%s: got %q and %v, after %v requests", step.name, data, err, got)
		}
	}
}
