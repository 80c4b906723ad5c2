package serve

import (
	"net/http"

	"github.com/rollcall-log/rollcall/internal/quota"
)

// connectionsPerRead gives an address 16 reads at once by default.
const connectionsPerRead = 16

// readRoutes makes an address take turns where all readers draw on a few slots: for proofs, and for the bundles that are put
// together from Trillian. It could otherwise fill the queue for them, or hold them all by reading slowly.
func readRoutes(tiles, proofs http.Handler, storage Storage, connections int) *http.ServeMux {
	mux, each := http.NewServeMux(), max(connections/connectionsPerRead, 1)
	mux.Handle("/", tiles)
	mux.Handle("/proof/", quota.Handler(proofs, each))
	if storage.Trillian != nil {
		mux.Handle("/tile/entries/", quota.Handler(tiles, each))
	}
	return mux
}
