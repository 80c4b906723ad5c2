package userfile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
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
	roots, err := Roots(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return roots, nil
}

// Roots is [ReadRoots] for a file's bytes. Its errors go on from the file's name.
func Roots(data []byte) (*x509.CertPool, error) {
	roots := x509.NewCertPool()
	if der, err := x509.ParseCertificate(data); err == nil {
		roots.AddCert(der)
		return roots, nil
	}
	text, err := Text(data)
	if text = tidyPEM(text); err != nil || !roots.AppendCertsFromPEM(text) {
		return nil, errors.New("holds no certificate, in PEM or DER")
	}
	if err := checkWhole(text); err != nil {
		return nil, err
	}
	return roots, nil
}

// tidyPEM undoes what copying and joining files does. Package pem would skip each block that is affected.
func tidyPEM(text []byte) []byte {
	return bytes.ReplaceAll(indent.ReplaceAll(text, nil), []byte("-----BEGIN "), []byte("\n-----BEGIN "))
}

// checkWhole finds a certificate that would be left out without a word. It looks only at the outer form, since a
// system's authorities may include one that package x509 refuses.
func checkWhole(text []byte) error {
	const begin = "-----BEGIN CERTIFICATE-----"
	parts := bytes.Split(text, []byte(begin))
	for i, part := range parts[1:] {
		if block, _ := pem.Decode(append([]byte(begin), part...)); block != nil && block.Type == "CERTIFICATE" {
			if rest, err := asn1.Unmarshal(block.Bytes, new(asn1.RawValue)); err == nil && len(rest) == 0 {
				continue
			}
		}
		return fmt.Errorf("has a certificate that is damaged or cut short, number %d; copy it again, or remove it", i+1)
	}
	if bytes.Count(text, []byte("-----END CERTIFICATE-----")) >= len(parts) {
		return errors.New("has a certificate without its BEGIN line; copy it again, or remove it")
	}
	return nil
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
		texts[i] = text
	}
	return KeyPair(texts[0], texts[1])
}

// KeyPair is [ReadKeyPair] for the files' text.
func KeyPair(chain, key []byte) (tls.Certificate, error) {
	chain = tidyPEM(chain)
	pair, err := tls.X509KeyPair(chain, tidyPEM(key))
	if err != nil {
		return pair, fmt.Errorf("%w; give PEM, with the key's own certificate first and a key that has no passphrase", err)
	}
	if err := checkWhole(chain); err != nil {
		return tls.Certificate{}, fmt.Errorf("the chain %w", err)
	}
	return pair, nil
}
