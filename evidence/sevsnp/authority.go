package sevsnp

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-sev-guest/abi"
	"github.com/google/go-sev-guest/verify/trust"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/internal/certs"
	"github.com/rollcall-log/rollcall/evidence/internal/period"
	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
)

// amdRoots holds the SHA-256 of each DER root certificate (ARK).
var amdRoots = map[family]string{
	milan: "69d063b45344d26a2e94e1f4210de49ef555308287d4c174445c95639a540bcd",
	genoa: "4c6598d19c18719c5dfd4a7d335f674e5bfe1d8f800cea2cf270c10d103db2f1",
	turin: "1f084161a44bb6d93778a904877d4819cafa5d05ef4193b2ded9dd9c73dd3f6a",
}

// An authority is a trusted root and an intermediate that it signed: an ASK for VCEKs, or an ASVK for VLEKs.
type authority struct {
	root, intermediate *x509.Certificate
	family             family
	key                abi.ReportSigner
	simulated          bool
}

// amdAuthorities returns the chains that go-sev-guest embeds, having checked them against the pins.
var amdAuthorities = sync.OnceValues(func() ([]authority, error) {
	errAltered := errors.New("this build is faulty: the AMD certificates in it do not match the pinned fingerprints")
	var all []authority
	for _, file := range [][]byte{
		trust.AskArkMilanVcekBytes, trust.AskArkMilanVlekBytes,
		trust.AskArkGenoaVcekBytes, trust.AskArkGenoaVlekBytes,
		trust.AskArkTurinVcekBytes, trust.AskArkTurinVlekBytes,
	} {
		values, _ := unwrap.File(file)
		chain, err := x509.ParseCertificates(bytes.Join(values, nil))
		if err != nil || len(chain) != 2 {
			return nil, errAltered
		}
		a, ok := newAuthority(chain[1], chain[0])
		if fingerprint := sha256.Sum256(chain[1].Raw); !ok || hex.EncodeToString(fingerprint[:]) != amdRoots[a.family] {
			return nil, errAltered
		}
		all = append(all, a)
	}
	return all, nil
})

// newAuthority reads the family and the kind of key from the names, which are as trusted as the root is.
func newAuthority(root, intermediate *x509.Certificate) (authority, bool) {
	product := strings.TrimPrefix(root.Subject.CommonName, "ARK-")
	a := authority{root: root, intermediate: intermediate, family: family(strings.ToLower(product))}
	switch intermediate.Subject.CommonName {
	case "SEV-" + product:
		a.key = vcek
	case "SEV-VLEK-" + product:
		a.key = vlek
	default:
		return a, false
	}
	return a, amdRoots[a.family] != "" && certs.Issued(root, intermediate)
}

// furtherAuthorities finds among certificates the successors of AMD's intermediates, and the chains of test roots.
// A predecessor is left out: it may have been revoked, and a supplier can withhold the list that says so.
func furtherAuthorities(certificates []*x509.Certificate, builtIn []authority, testRoots []entry.Hash) []authority {
	var found []authority
	for _, c := range certificates {
		for _, old := range builtIn {
			if c.Subject.CommonName == old.intermediate.Subject.CommonName && c.NotBefore.After(old.intermediate.NotBefore) {
				if a, ok := newAuthority(old.root, c); ok {
					found = append(found, a)
				}
			}
		}
		isAMD := slices.ContainsFunc(builtIn, func(a authority) bool { return a.root.Equal(c) })
		if isAMD || !slices.Contains(testRoots, sha256.Sum256(c.Raw)) {
			continue
		}
		for _, intermediate := range certificates {
			if a, ok := newAuthority(c, intermediate); ok {
				a.simulated = true
				found = append(found, a)
			}
		}
	}
	return found
}

// revocation is what a root's lists say of an intermediate. They cannot name a VCEK or VLEK: every serial is 0.
type revocation struct {
	lists   int
	revoked bool
	since   time.Time
	// current is the validity of the longest-lasting list that is current, if any is.
	current *period.Period
}

// revocation believes a revocation on any list of the root's, however old or new, from the date that it gives.
func (a authority) revocation(lists []*x509.RevocationList, asked period.Period) revocation {
	var r revocation
	for _, list := range lists {
		if !bytes.Equal(list.RawIssuer, a.root.RawSubject) || list.CheckSignatureFrom(a.root) != nil {
			continue
		}
		r.lists++
		for _, e := range list.RevokedCertificateEntries {
			if e.SerialNumber.Cmp(a.intermediate.SerialNumber) == 0 && !e.RevocationTime.After(asked.Until) {
				r.revoked, r.since = true, e.RevocationTime
			}
		}
		valid := period.Between(list.ThisUpdate, list.NextUpdate)
		if !valid.Intersect(asked).Empty() && (r.current == nil || valid.Until.After(r.current.Until)) {
			r.current = &valid
		}
	}
	return r
}
