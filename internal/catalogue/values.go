package catalogue

import (
	"errors"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Paths, mail addresses and URLs are taken only in spellings that tools agree on. Any other is an error and not
// merely "outside", so that a rule which negates a helper fails closed too.

var (
	errPath    = errors.New(`a path must have no "..", backslash, control character or escaped separator`)
	errRoot    = errors.New("a relative path cannot be compared with an absolute one")
	errAddress = errors.New("a mail address must be one bare name@domain in ASCII")
	errDomain  = errors.New("a domain must be ASCII letters, digits and hyphens between dots")
	errURL     = errors.New(`a URL must be http or https in ASCII, with a plain host and no user name or ".."`)
)

const (
	maxPathBytes    = 4096
	maxURLBytes     = 8192
	maxAddressBytes = 254
	maxDomainBytes  = 253
)

// escapedSeparator is what a tool that decodes once too often would turn into a dot, a slash, NUL or another escape.
var escapedSeparator = regexp.MustCompile(`(?i)%(2e|2f|5c|00|25|c0|c1|u[0-9a-f]{4})`)

func cleanPath(p string) (string, error) {
	invisible := func(r rune) bool { return !unicode.IsGraphic(r) }
	if p == "" || len(p) > maxPathBytes || strings.ContainsFunc(p, invisible) || p != strings.TrimSpace(p) {
		return "", errPath
	}
	// Some tools normalise, which turns full-width dots and slashes into real ones.
	folded := norm.NFKC.String(p)
	if strings.Count(folded, "/") != strings.Count(p, "/") || strings.Contains(folded, `\`) || escapedSeparator.MatchString(folded) {
		return "", errPath
	}
	for segment := range strings.SplitSeq(folded, "/") {
		// Servlet containers drop what follows a semicolon, and Windows drops spaces.
		if name, _, _ := strings.Cut(segment, ";"); strings.HasPrefix(name, "..") && strings.Trim(name, ". ") == "" {
			return "", errPath
		}
	}
	// A relative path must not pass for an option, a home folder, a variable, a drive or a URL.
	clean := path.Clean(p)
	if first, _, _ := strings.Cut(clean, "/"); strings.Contains(first, ":") || strings.IndexAny(first, "-~$") == 0 {
		return "", errPath
	}
	return clean, nil
}

// beneath reports whether a clean path is root, or inside it.
func beneath(p, root string) bool {
	return p == root || root == "." || strings.HasPrefix(p, strings.TrimSuffix(root, "/")+"/")
}

func pathWithin(p, root string) (bool, error) {
	if path.IsAbs(p) != path.IsAbs(root) {
		return false, errRoot
	}
	return beneath(p, root), nil
}

var (
	domainPattern = regexp.MustCompile(`^([A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?\.)*[A-Za-z]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?$`)
	// mailboxPattern leaves out % and !, by which some servers relay, and a leading hyphen, which sendmail takes for an option.
	mailboxPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_+'=-]*(\.[A-Za-z0-9_+'=-]+)*$`)
)

// cleanHost takes a domain, or an IP address in its one usual spelling. A domain's last label starts with a
// letter, since resolvers read 2130706433 and 0x7f.1 as addresses.
func cleanHost(host string) (string, error) {
	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" && !ip.Is4In6() {
		return ip.String(), nil
	}
	if len(host) > maxDomainBytes || !domainPattern.MatchString(host) {
		return "", errDomain
	}
	return strings.ToLower(host), nil
}

func domainWithin(host, domain string) (bool, error) {
	return host == domain || strings.HasSuffix(host, "."+domain), nil
}

func mailAddress(address string) (string, error) {
	mailbox, domain, _ := strings.Cut(address, "@")
	if len(address) > maxAddressBytes || !mailboxPattern.MatchString(mailbox) || !domainPattern.MatchString(domain) {
		return "", errAddress
	}
	return strings.ToLower(address), nil
}

func mailDomain(address string) (string, error) {
	address, err := mailAddress(address)
	_, domain, _ := strings.Cut(address, "@")
	return domain, err
}

// A webAddress is a URL without its fragment, which no client sends.
type webAddress struct {
	// origin has no default port.
	origin, host string
	// path is decoded and clean, and target is the path and the query as written.
	path, query, target string
}

func parseURL(text string) (webAddress, error) {
	unsafe := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("\\\"<>`", r) }
	if len(text) > maxURLBytes || strings.ContainsFunc(text, unsafe) {
		return webAddress{}, errURL
	}
	u, err := url.Parse(text)
	if err != nil || u.User != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return webAddress{}, errURL
	}
	// Parsers disagree on where the host ends in http://a.example#@b.example.
	if authority, _, _ := strings.Cut(strings.TrimPrefix(text[len(u.Scheme):], "://"), "/"); strings.ContainsAny(authority, "@%") {
		return webAddress{}, errURL
	}
	a := webAddress{query: u.RawQuery, target: u.RequestURI()}
	if a.host, err = cleanHost(u.Hostname()); err != nil || strings.Contains(a.host, ":") != strings.HasPrefix(u.Host, "[") {
		return webAddress{}, errURL
	}
	a.origin = u.Scheme + "://" + a.host
	if strings.Contains(a.host, ":") {
		a.origin = u.Scheme + "://[" + a.host + "]"
	}
	if port := u.Port(); port != "" {
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || port[0] == '0' {
			return webAddress{}, errURL
		}
		if given := u.Scheme + ":" + port; given != "http:80" && given != "https:443" {
			a.origin += ":" + port
		}
	}
	// Servers disagree on whether an escaped slash separates, and on what follows a semicolon.
	if a.path, err = cleanPath("/" + u.Path); err != nil || escapedSeparator.MatchString(u.EscapedPath()) || strings.Contains(u.Path, ";") {
		return webAddress{}, errURL
	}
	return a, nil
}

func cleanURL(text string) (string, error) {
	a, err := parseURL(text)
	return a.origin + a.target, err
}

func urlHost(text string) (string, error) {
	a, err := parseURL(text)
	return a.host, err
}

func urlQuery(text string) (string, error) {
	a, err := parseURL(text)
	return a.query, err
}

// urlWithin compares scheme, host, port and path, and no query.
func urlWithin(text, base string) (bool, error) {
	a, errA := parseURL(text)
	b, errB := parseURL(base)
	return a.origin == b.origin && beneath(a.path, b.path), errors.Join(errA, errB)
}
