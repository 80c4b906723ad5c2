package draft

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/policy"
)

// The names of the two files.
const (
	PolicyFile    = "policy.yaml"
	LogPolicyFile = "log.policy"
)

// offerMark starts a line that holds if these two characters are deleted.
const offerMark = "#?"

// quote makes any name one YAML string on one line, in ASCII, so that it can neither break out nor pass for another.
func quote(name string) string { return strconv.QuoteToASCII(name) }

type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// offer writes a line that holds only if it is trusted.
func (p *page) offer(trusted bool, format string, args ...any) {
	if !trusted {
		p.WriteString(offerMark)
	}
	p.line(format, args...)
}

// comment wraps its text, which may quote the log. No line of it starts like an offer.
func (p *page) comment(indent int, format string, args ...any) {
	const width = 110
	lead := strings.Repeat(" ", indent) + "#"
	line := lead
	for word := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		if !isASCII(word) {
			word = strings.Trim(quote(word), `"`)
		}
		if line != lead && len(line)+1+len(word) > width {
			p.line("%s", line)
			line = lead
		}
		line += " " + word
	}
	p.line("%s", line)
}

// verifierKey gives a key a name, which a policy needs and an entry does not have.
func verifierKey(name string, key entry.PublicKey) string {
	text, _ := note.NewEd25519VerifierKey(name, key[:]) // It fails only for a key of another size.
	return text
}

// LogPolicy returns the text of [LogPolicyFile].
func (d *Draft) LogPolicy() []byte {
	var p page
	l := d.Policy.Logs[0].Value
	p.comment(0, "The log's key, and the witnesses who must have seen each state of the log before you believe it.")
	p.comment(0, "Witnesses keep the log from showing you one history and others another. That works only if they are independent "+
		"of the provider, so find out who runs each, and confirm its fingerprint with them and not with the log's operator.")
	p.line("#")
	for _, key := range d.Keys[:len(LogKeys(l))] {
		p.line("# %v  %s %s%s", key.Fingerprint, key.Role, quote(key.Name), map[bool]string{true: " (confirmed)"}[key.Confirmed])
	}
	p.line("#")
	if warning := QuorumWarning(l); warning != "" {
		p.comment(0, "WARNING: %s", warning)
	} else {
		p.comment(0, "The quorum withstands %d dishonest of its witnesses.", l.Withstands())
	}
	p.comment(0, "If you ask for more than the provider has declared, its guards count as unapproved; agree on a change first. "+
		"A monitor compares views with each witness that has a URL after its key.")
	p.WriteString(about.WithURLs(l, func(policy.Witness, *url.URL) bool { return true }))
	return []byte(p.String())
}

// YAML returns the text of [PolicyFile].
func (d *Draft) YAML() []byte {
	var p page
	p.comment(0, "A DRAFT of whom you trust, made from the first %d entries of the log %s.", d.checkpoint.Size, quote(d.Policy.Origin))
	p.comment(0, "The log's operator could have made all of it up, so nothing here is a reason to approve anything.")
	p.line("#")
	p.line("# 1. Confirm each fingerprint, here and in %s, with the key's owner: by telephone, letter or in person.", LogPolicyFile)
	p.line(`#    They print it with "rollcall policy fingerprint THEIR-KEY-FILE".`)
	p.line("# 2. A line that starts with %s is an offer. To accept it, delete those two characters and keep the spaces.", offerMark)
	p.line(`# 3. Delete the line below that marks this as a draft. No command uses the policy until then.`)
	p.line("version: 1\ndraft: true\n")

	p.line("log:\n  url: %s", quote(d.Policy.URL))
	switch {
	case d.Policy.Ingest == "":
		p.comment(2, `To publish nonces, add "ingest: HOST:PORT" here. The log's operator knows the address.`)
	case !d.IngestNamed:
		p.comment(2, "Where your nonces go. The log names another host than its own, so check that it is the operator's.")
		fallthrough
	default:
		p.offer(d.IngestNamed, "  ingest: %s", quote(d.Policy.Ingest))
	}
	p.line("  policy: %s\n", LogPolicyFile)

	p.comment(0, "How long a guard has to answer a roll call. Too short accuses honest guards; longer delays every finding.")
	if s := d.slowest; s != nil {
		p.comment(0, "Declaration %s needs more than %v: an answer every %v, requests of up to %v, and time to log both.",
			s.id.Short(), s.needs(d.Policy), s.AnswerInterval, s.LongestRequest)
	}
	p.line("grace: %v\n", d.Policy.Grace)
	d.renderSimulated(&p)
	d.renderVerifiers(&p)

	p.comment(0, "The services that you oversee. Delete each that is not yours, with all its lines.")
	p.line("services:")
	services := d.services
	if len(services) == 0 {
		services = []*service{{}}
	}
	for _, s := range services {
		d.renderService(&p, s)
	}
	return []byte(p.String())
}

func (d *Draft) renderSimulated(p *page) {
	for _, s := range d.services {
		for _, provider := range s.providers {
			if slices.ContainsFunc(provider.builds, func(b *build) bool { return b.Simulated }) {
				p.comment(0, "Some guards in this log have SIMULATED evidence: no hardware stands behind it, and anyone can make it. "+
					"Accept this line only for a trial.")
				p.offer(false, "allow_simulated: true\n")
				return
			}
		}
	}
}

func (d *Draft) renderVerifiers(p *page) {
	own := d.options.Verifier
	p.comment(0, "Whose roll calls count. Your own key is enough, and only it shows you that the log is up to date. Without any, "+
		"every audit is incomplete.")
	p.line("verifiers:")
	if own != "" {
		p.line("  - %s # yours", quote(own))
	} else {
		p.comment(2, `Make a key with "rollcall keygen verifier NAME -o FILE", list here what that prints, and send the same to the log's operator.`)
	}
	for _, v := range d.verifiers {
		if v.nonces > 0 || d.confirmed(v.key) {
			p.comment(2, "%s Roll calls: %d.", d.describeKey(v.key), v.nonces)
			p.offer(d.confirmed(v.key), "  - %s", verifierKey("verifier", v.key))
		}
	}
	p.line("")
	p.comment(0, "Who may approve and revoke in your name, through the log. Any one of them can then approve anything, so list "+
		"nobody unless you would let them decide for you, and never the provider.")
	p.line("rulings:")
	if own != "" {
		p.offer(false, "  - %s # yours", quote(own))
	}
	for _, v := range d.verifiers {
		if v.rulings > 0 {
			p.comment(2, "%s Rulings: %d.", d.describeKey(v.key), v.rulings)
			p.offer(false, "  - %s", verifierKey("verifier", v.key))
		}
	}
	p.line("")
}

func (d *Draft) describeKey(key entry.PublicKey) string {
	return fmt.Sprintf("Fingerprint %v, %s.", fingerprint.OfKey(key[:]), map[bool]string{true: "which you confirmed", false: "NOT confirmed"}[d.confirmed(key)])
}

// renderService leaves the keys of every list in force, or an accepted offer would fall under the list before.
func (d *Draft) renderService(p *page, s *service) {
	if s.name == "" {
		p.line("  - name: # as the provider declares it")
	} else {
		p.line("  - name: %s", quote(s.name))
	}
	p.comment(4, "Who speaks for it. Anyone whom the log admits can use this name, so accept only a key that the provider has confirmed.")
	p.line("    providers:")
	for _, provider := range s.providers {
		p.comment(6, "%s", d.describeKey(provider.key))
		p.offer(d.confirmed(provider.key), "      - %s", verifierKey("provider", provider.key))
	}

	// What a stranger declared or ran is not offered beside a confirmed provider's.
	offered := slices.DeleteFunc(slices.Clone(s.providers), func(provider *provider) bool { return !d.confirmed(provider.key) })
	if len(offered) == 0 {
		offered = s.providers
	}
	p.comment(4, `The setups whose safeguards you have reviewed. Guards under any other are reported as unapproved. `+
		`The word "any" in this list accepts them all, and results then say "safeguards not reviewed".`)
	p.line("    declarations:")
	for _, provider := range offered {
		for _, declared := range provider.declarations {
			p.comment(6, "%s", declared.summary())
			p.offer(false, "      - %v", declared.id)
		}
	}
	p.comment(4, "The programs that you accept as guards. A guard's measurement shows which program it is, and not that the program is "+
		"sound: accept only a value that you, or someone whom you trust, got by building the guard from its source.")
	p.line("    measurements:")
	for _, provider := range offered {
		for _, b := range provider.builds {
			p.comment(6, "%sFirst seen at entry %d, under key %.9s. Enrolments that claim it: %d.",
				map[bool]string{true: "SIMULATED. "}[b.Simulated], b.first, fingerprint.OfKey(provider.key[:]), b.guards)
			p.offer(false, "      %s", approval.PolicyLine(fmt.Sprint("seen-at-", b.first), b.Claims))
		}
	}
	p.comment(4, "How many requests may lack a record before an audit fails. Each guard that crashes adds its window.")
	p.line("    loss_budget: 0")
}

func (d *declaration) summary() string {
	text := fmt.Sprintf("Serial %d at entry %d, by key %.9s, valid until %s. Window %d. Safeguards: %s. Models: %s.", d.Serial, d.index,
		fingerprint.OfKey(d.provider.key[:]), d.Expiry.UTC().Format("2006-01-02"), d.Window, components(d.Safeguards), components(d.Models))
	if len(d.Unchecked) > 0 {
		text += " Some kinds of content pass unchecked."
	}
	if d.refusal != nil {
		text += " WARNING: it relies on another log key or other witnesses than " + LogPolicyFile + "."
	}
	return text
}

func components(list []entry.Component) string {
	const most, longest = 3, 48
	if len(list) == 0 {
		return "NONE"
	}
	var parts []string
	for _, c := range list[:min(len(list), most)] {
		name := quote(c.Name)
		if len(name) > longest {
			name = name[:longest] + `..."`
		}
		parts = append(parts, fmt.Sprintf("%s (%v)", name, c.Binding))
	}
	if len(list) > most {
		parts = append(parts, fmt.Sprint("and ", len(list)-most, " more"))
	}
	return strings.Join(parts, ", ")
}
