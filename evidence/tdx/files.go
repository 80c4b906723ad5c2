package tdx

import (
	"encoding/json"

	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
)

// maxItems bounds the certificates, lists and signed documents taken from one file, and so the signatures to check.
const maxItems = 32

// A pile is what the collateral files hold, unverified. Being sets, its fields forget order and repetition.
type pile struct {
	// der holds what may be certificates and revocation lists.
	der                  map[string]bool
	tcbInfos, identities map[signedJSON]bool
}

// signedJSON is a JSON object exactly as it was signed, and the signature in hexadecimal.
type signedJSON struct{ body, signature string }

// readFiles skips whatever it does not recognise, which may be another platform's collateral.
func readFiles(files [][]byte) (*pile, error) {
	if err := unwrap.CheckLimits(files); err != nil {
		return nil, err
	}
	p := &pile{der: map[string]bool{}, tcbInfos: map[signedJSON]bool{}, identities: map[signedJSON]bool{}}
	for _, file := range files {
		values, object := unwrap.File(file)
		room := maxItems
		if object != nil {
			values = p.readJSON(object, &room)
		}
		for _, der := range values[:min(len(values), room)] {
			p.der[string(der)] = true
		}
	}
	return p, nil
}

// readJSON takes the signed documents of a response of Intel's service, or of a bundle in the form of the dcap-qvl
// library. It returns a bundle's certificates and revocation lists.
func (p *pile) readJSON(text []byte, room *int) (values [][]byte) {
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil {
		return nil
	}
	str := func(name string) (s string) {
		_ = json.Unmarshal(members[name], &s) // Anything but a string counts as absent.
		return s
	}
	add := func(set map[signedJSON]bool, body, signature string) {
		if body != "" {
			*room--
			set[signedJSON{body, signature}] = true
		}
	}
	add(p.tcbInfos, string(members["tcbInfo"]), str("signature"))
	add(p.identities, string(members["enclaveIdentity"]), str("signature"))
	add(p.tcbInfos, str("tcb_info"), str("tcb_info_signature"))
	add(p.identities, str("qe_identity"), str("qe_identity_signature"))
	for _, name := range []string{"root_ca_crl", "pck_crl", "tcb_info_issuer_chain", "qe_identity_issuer_chain"} {
		more, _ := unwrap.File([]byte(str(name)))
		values = append(values, more...)
	}
	return values
}
