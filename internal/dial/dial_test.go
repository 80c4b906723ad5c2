package dial

import (
	"strings"
	"testing"
)

// No call is made, and so no connection.
func TestListsOfFrontEnds(t *testing.T) {
	most := "127.0.0.1:1" + strings.Repeat(", tls://[::1]:2", 15)
	for list, says := range map[string]string{
		most:                  "",
		most + ",127.0.0.1:3": "limit of 16",
		"localhost":           "must be HOST:PORT",
		"localhost:":          "must be HOST:PORT",
		"localhost:65536":     "must be HOST:PORT",
		"https://localhost":   "must be HOST:PORT",
		"127.0.0.1:1,":        "must be HOST:PORT",
		"vsock:3:8081":        "inside an enclave",
	} {
		conn, err := Dialer{}.FrontEnds(list)
		if err == nil {
			conn.Close()
		}
		if (err == nil) != (says == "") || (err != nil && !strings.Contains(err.Error(), says)) {
			t.Errorf("%s: got %v, want %q", list, err, says)
		}
	}
}
