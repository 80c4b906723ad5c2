package serve

import (
	"net/http/httptest"
	"testing"
)

func TestAnyOriginMayReadTheDescription(t *testing.T) {
	w := httptest.NewRecorder()
	description("{}").ServeHTTP(w, nil)
	if w.Body.String() != "{}" || w.Header().Get("Access-Control-Allow-Origin") != "*" || w.Header().Get("Cache-Control") != "no-store" {
		t.Errorf("got %q with %v", w.Body, w.Header())
	}
}
