package userfile

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
)

const maxCertificatesSize = 4 << 20

// indent is what a certificate gains when it is copied out of a configuration file.
var indent = regexp.MustCompile(`(?m)^[ \t]+`)

// ReadRoots reads a file of certificates to trust, in PEM or DER.
func ReadRoots(path string) (*x509.CertPool, error) {
	data, err := Read(path, maxCertificatesSize)
	if err != nil {
		return nil, err
	}
	roots := Roots(data)
	if roots == nil {
		return nil, fmt.Errorf("%s holds no certificate, in PEM or DER", path)
	}
	return roots, nil
}

// Roots is [ReadRoots] for a file's bytes. It returns nil if they hold no certificate.
func Roots(data []byte) *x509.CertPool {
	roots := x509.NewCertPool()
	if der, err := x509.ParseCertificate(data); err == nil {
		roots.AddCert(der)
	} else if text, err := Text(data); err != nil || !roots.AppendCertsFromPEM(indent.ReplaceAll(text, nil)) {
		return nil
	}
	return roots
}

// ReadKeyPair reads a certificate chain and its private key, in PEM. If a file cannot be opened the error leaves out
// the path, since people paste the key in its place.
func ReadKeyPair(chainFile, keyFile string) (tls.Certificate, error) {
	var texts [2][]byte
	for i, file := range []struct{ what, path string }{{"certificate", chainFile}, {"key", keyFile}} {
		text, err := ReadText(file.path, maxCertificatesSize)
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
		if err != nil {
			return tls.Certificate{}, fmt.Errorf("the file of the %s: %w", file.what, err)
		}
		texts[i] = indent.ReplaceAll(text, nil)
	}
	pair, err := tls.X509KeyPair(texts[0], texts[1])
	if err != nil {
		return pair, fmt.Errorf("%w; give PEM, with the own certificate first and a key that has no passphrase", err)
	}
	return pair, nil
}
