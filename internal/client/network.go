package client

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"regexp"

	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	maxCAFileSize = 4 << 20
	// maxHeaderBytes has room for the largest receipt.
	maxHeaderBytes = 128 << 10
)

// indent is what a certificate gains when it is copied out of a configuration file.
var indent = regexp.MustCompile(`(?m)^[ \t]+`)

// Network returns the transport that reaches the provider. Given a file of certificates, it trusts those alone.
func Network(caFile string) (*http.Transport, error) {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConnsPerHost, t.MaxResponseHeaderBytes = t.MaxIdleConns, maxHeaderBytes
	if caFile == "" {
		return t, nil
	}
	data, err := userfile.Read(caFile, maxCAFileSize)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if der, err := x509.ParseCertificate(data); err == nil {
		roots.AddCert(der)
	} else if text, err := userfile.Text(data); err != nil || !roots.AppendCertsFromPEM(indent.ReplaceAll(text, nil)) {
		return nil, fmt.Errorf("%s holds no certificate, in PEM or DER", caFile)
	}
	t.TLSClientConfig = &tls.Config{RootCAs: roots}
	return t, nil
}
