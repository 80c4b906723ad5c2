package client

import (
	"crypto/tls"
	"net/http"

	"github.com/rollcall-log/rollcall/internal/userfile"
)

// maxHeaderBytes has room for the largest receipt.
const maxHeaderBytes = 128 << 10

// Network returns the transport that reaches the provider. Given a file of certificates, it trusts those alone.
func Network(caFile string) (*http.Transport, error) {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConnsPerHost, t.MaxResponseHeaderBytes = t.MaxIdleConns, maxHeaderBytes
	if caFile == "" {
		return t, nil
	}
	roots, err := userfile.ReadRoots(caFile)
	if err != nil {
		return nil, err
	}
	t.TLSClientConfig = &tls.Config{RootCAs: roots}
	return t, nil
}
