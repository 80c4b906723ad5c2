package serve

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/rollcall-log/rollcall/log/storage/trillian"
)

func TestAnAddressTakesTurnsAtScarceReads(t *testing.T) {
	const asked = 100
	for path, want := range map[string]int64{"/proof/00": 16, "/tile/entries/000": 16, "/tile/0/000": asked, "/checkpoint": asked} {
		synctest.Test(t, func(t *testing.T) {
			var begun atomic.Int64
			proceed := make(chan struct{})
			slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { begun.Add(1); <-proceed })
			mux := readRoutes(slow, slow, Storage{Trillian: new(trillian.Config)}, defaultConnections)
			ask := func(from string, times int, want int64) {
				for range times {
					r := httptest.NewRequest(http.MethodGet, path, nil)
					r.RemoteAddr = from
					go mux.ServeHTTP(httptest.NewRecorder(), r)
				}
				if synctest.Wait(); begun.Load() != want {
					t.Errorf("%s: %d requests have begun, want %d", path, begun.Load(), want)
				}
			}
			ask("192.0.2.1:1", asked, want)
			ask("192.0.2.2:1", 1, want+1)
			close(proceed)
			ask("", 0, asked+1)
		})
	}
}
