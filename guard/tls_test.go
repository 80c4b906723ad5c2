package guard_test

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/evidence"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tlstest"
)

var authority = tlstest.New()

func issue() (certificate, key string) {
	both := string(authority.Issue())
	i := strings.LastIndex(both, "-----BEGIN")
	return both[:i], both[i:]
}

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func padded(text string, size int) string { return text + strings.Repeat("\n", size-len(text)) }

func clientWith(config *tls.Config) *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: config}}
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
	s, client := newOperated(t, ""), clientWith(authority.Client())
	certificate, key := issue()
	f := folder(s.Dir)
	both := f.write("both.pem", "\ufeff"+strings.ReplaceAll(key+"Bag Attributes\n"+certificate, "\n", "\r\n"))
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
	f := newFolder(t)
	certificate, key := issue()
	_, otherKey := issue()
	for _, c := range []struct{ certificate, key, says string }{
		{certificate, otherKey, "does not match"},
		{key, certificate, "switched"},
		{certificate, asPEM("ENCRYPTED PRIVATE KEY", []byte("sealed")), "no passphrase"},
		{certificate + asPEM("CERTIFICATE", []byte{0x30, 0}), key, "certificate 2 of the chain"},
		{certificate + certificate[:200], key, "cut short, number 2"},
	} {
		f.write("chain.pem", c.certificate)
		f.write("key.pem", c.key)
		_, err := f.load(requiredKeys + "tls: {certificate: chain.pem, key: key.pem}\n")
		wantError(t, err, "line 16", c.says)
	}
}

func TestSizesOfTLSFiles(t *testing.T) {
	f := newFolder(t)
	certificate, key := issue()
	text := edit(t, requiredKeys, "ingest: ", "ingest: tls://") + "ingest_tls: {ca_file: ca.pem}\ntls: {certificate: chain.pem, key: key.pem}\n"
	files := map[string]string{
		"ca.pem": padded(string(authority.Root()), 512<<10), "chain.pem": padded(certificate, 64<<10), "key.pem": padded(key, 64<<10),
	}
	for name, content := range files {
		f.write(name, content)
	}
	_, err := f.load(text)
	check(t, err)
	for name, content := range files {
		f.write(name, content+"\n")
		_, err := f.load(text)
		wantError(t, err, fmt.Sprint("limit of ", len(content)))
		f.write(name, content)
	}
}

func TestTLSKeyMadeInsideIsAttested(t *testing.T) {
	s := newOperated(t, "tls: {names: [Chat.Example, '::1']}\n").serve()
	s.wantAdmin("/readyz", http.StatusOK, "ready")
	certificate := s.presented()
	check(t, certificate.VerifyHostname("::1"))
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	client := clientWith(&tls.Config{RootCAs: roots, ServerName: "chat.example"})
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

	certificate, client := string(authority.Certify(request.PublicKey)), clientWith(authority.Client())
	hosts, hostsKey := issue()
	for _, bad := range []string{"", hosts, hosts + hostsKey, padded(certificate, 64<<10+1)} {
		if status, text := s.admin(http.MethodPut, "/tls/certificate", bad); status != http.StatusBadRequest || !s.presented().Equal(selfSigned) {
			t.Errorf("got %d %s", status, text)
		}
	}
	s.wantAdmin("/readyz", http.StatusServiceUnavailable, "waits for its certificate")

	if status, text := s.admin(http.MethodPut, "/tls/certificate", padded(certificate, 64<<10)); status != http.StatusNoContent {
		t.Fatalf("got %d %s", status, text)
	}
	s.wantAdmin("/readyz", http.StatusOK, "ready")
	s.askSecurely(client)
	if !bytes.Equal(s.presented().RawSubjectPublicKeyInfo, selfSigned.RawSubjectPublicKeyInfo) {
		t.Error("the attested key is gone")
	}
}
