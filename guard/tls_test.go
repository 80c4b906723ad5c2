package guard_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/evidence"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func newTLSKey() *ecdsa.PrivateKey {
	return testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func keyPEM(key *ecdsa.PrivateKey) string {
	return asPEM("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(key)))
}

// certify returns a certificate for chat.example from a new authority, and a client that trusts only that.
func certify(public any) (string, *http.Client) {
	key, expiry := newTLSKey(), time.Unix(4e9, 0)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "root"}, NotAfter: expiry, IsCA: true, BasicConstraintsValid: true}
	root = testkit.Must(x509.ParseCertificate(testkit.Must(x509.CreateCertificate(rand.Reader, root, root, key.Public(), key))))
	leaf := testkit.Must(x509.CreateCertificate(rand.Reader, &x509.Certificate{DNSNames: []string{"chat.example"}, NotAfter: expiry}, root, public, key))
	return asPEM("CERTIFICATE", leaf), trusting(root)
}

func trusting(root *x509.Certificate) *http.Client {
	roots := x509.NewCertPool()
	roots.AddCert(root)
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "chat.example"}}}
}

func (s operated) secure(path string) string {
	return "https" + strings.TrimPrefix(s.url, "http") + path
}

func (s operated) askSecurely(client *http.Client) {
	s.t.Helper()
	status, text := s.call(client, http.MethodPost, s.secure("/v1/chat/completions"),
		`{"model":"canned","stream":true,"messages":[{"role":"user","content":"Hello"}]}`)
	if status != http.StatusOK || !strings.Contains(text, ": rollcall-receipt ") {
		s.t.Errorf("got %d %s", status, text)
	}
}

func (s operated) presented() *x509.Certificate {
	conn := testkit.Must(tls.Dial("tcp", strings.TrimPrefix(s.url, "http://"), &tls.Config{InsecureSkipVerify: true}))
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0]
}

func TestTLSWithTheHostsKeyFromABundle(t *testing.T) {
	s, key := newOperated(t, ""), newTLSKey()
	certificate, client := certify(key.Public())
	f := folder(s.Dir)
	both := f.write("both.pem", "\ufeff"+strings.ReplaceAll(keyPEM(key)+"Bag Attributes\n"+certificate, "\n", "\r\n"))
	path := f.write("guard.yaml", string(testkit.Must(os.ReadFile(s.Path("guard.yaml"))))+"tls: {certificate: both.pem, key: both.pem}\n")
	check(t, s.declared.Save(s.config.DeclarationFile))
	bundle, err := guard.Bundle(path)
	check(t, err)
	check(t, os.Remove(both))
	s.config, s.declared, err = guard.OpenBundle(bundle)
	check(t, err)

	s.serve().askSecurely(client)
	s.awaitMetrics(`tls_certificate_expiry_timestamp_seconds 4e\+09`)
	if r := await(s.system, s.send("Hello")); r.status == http.StatusOK || len(s.asked) != 1 {
		t.Error("it served plain HTTP")
	}
	// Evidence would say that the host does not have this key.
	if status, _ := s.call(client, http.MethodGet, s.secure("/rollcall/tls-evidence"), ""); status != http.StatusNotFound {
		t.Errorf("asking for evidence gave %d", status)
	}
	s.wantAdmin("/tls/request", http.StatusNotFound, "")
}

func TestTLSFilesWithMistakes(t *testing.T) {
	f, key := newFolder(t), newTLSKey()
	certificate, _ := certify(key.Public())
	for _, c := range []struct{ certificate, key, says string }{
		{certificate, keyPEM(newTLSKey()), "does not match"},
		{keyPEM(key), certificate, "switched"},
		{certificate, asPEM("ENCRYPTED PRIVATE KEY", []byte("sealed")), "no passphrase"},
		{certificate + asPEM("CERTIFICATE", []byte{0x30, 0}), keyPEM(key), "certificate 2 of the chain"},
		{certificate + certificate[:200], keyPEM(key), "cut short, number 2"},
		{strings.Repeat(certificate, 200), keyPEM(key), "limit"},
	} {
		f.write("chain.pem", c.certificate)
		f.write("key.pem", c.key)
		_, err := f.load(requiredKeys + "tls: {certificate: chain.pem, key: key.pem}\n")
		wantError(t, err, "line 16", c.says)
	}
}

func TestTLSKeyMadeInsideIsAttested(t *testing.T) {
	s := newOperated(t, "tls: {names: [Chat.Example, '::1']}\n").serve()
	s.wantAdmin("/readyz", http.StatusOK, "ready")
	certificate := s.presented()
	check(t, certificate.VerifyHostname("::1"))
	client := trusting(certificate)
	s.askSecurely(client)

	_, document := s.call(client, http.MethodGet, s.secure("/rollcall/tls-evidence"), "")
	want := sha256.Sum256(fmt.Appendf(nil, "rollcall/tls-key/v1\n%x\n%x\n", s.declared.Entry.ID[:], sha256.Sum256(certificate.RawSubjectPublicKeyInfo)))
	if !testkit.Must(evidence.Parse([]byte(document))).Carries(want) {
		t.Errorf("the evidence is %q", document)
	}
	if got := s.logged(); len(got) != 1 {
		t.Errorf("the log has %+v", got)
	}
}

func TestCertificateForAKeyMadeInside(t *testing.T) {
	s := newOperated(t, "tls: {names: chat.example, wait_for_certificate: true}\n").serve()
	selfSigned := s.presented()
	_, text := s.admin(http.MethodGet, "/tls/request", "")
	block, rest := pem.Decode([]byte(text))
	request := testkit.Must(x509.ParseCertificateRequest(block.Bytes))
	if request.CheckSignature() != nil || len(rest) > 0 || fmt.Sprint(request.DNSNames) != "[chat.example]" {
		t.Errorf("the request is %s", text)
	}

	certificate, client := certify(request.PublicKey)
	hostsKey := newTLSKey()
	hosts, _ := certify(hostsKey.Public())
	for _, bad := range []string{"", hosts, hosts + keyPEM(hostsKey), strings.Repeat(certificate, 200)} {
		if status, text := s.admin(http.MethodPut, "/tls/certificate", bad); status != http.StatusBadRequest || !s.presented().Equal(selfSigned) {
			t.Errorf("got %d %s", status, text)
		}
	}
	s.wantAdmin("/readyz", http.StatusServiceUnavailable, "waits for its certificate")

	if status, text := s.admin(http.MethodPut, "/tls/certificate", certificate); status != http.StatusNoContent {
		t.Fatalf("got %d %s", status, text)
	}
	s.wantAdmin("/readyz", http.StatusOK, "ready")
	s.askSecurely(client)
	if !bytes.Equal(s.presented().RawSubjectPublicKeyInfo, selfSigned.RawSubjectPublicKeyInfo) {
		t.Error("the attested key is gone")
	}
}
