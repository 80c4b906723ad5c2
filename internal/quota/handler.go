package quota

import (
	"net"
	"net/http"
	"net/netip"
)

// Handler serves so many requests of each peer at once. Its others wait, behind its own alone.
func Handler(next http.Handler, each int) http.Handler {
	slots := New(each)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, _ := netip.ParseAddrPort(r.RemoteAddr) // All that have none are one peer.
		release, err := slots.Wait(r.Context(), net.TCPAddrFromAddrPort(address))
		if err != nil {
			panic(http.ErrAbortHandler) // Returning would send an empty 200.
		}
		defer release()
		next.ServeHTTP(w, r)
	})
}
