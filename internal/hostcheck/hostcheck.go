// Package hostcheck keeps other sites' web pages away from a local server. Such a page may post to loopback, or
// point its own name there (DNS rebinding) and then read the answers.
package hostcheck

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Names are the host names by which a server is reached, besides localhost and IP addresses.
type Names []string

// Parse reads the values of --allow-host. A port is dropped.
func Parse(values []string) (Names, error) {
	names := make(Names, len(values))
	for i, value := range values {
		if names[i] = hostOf(strings.TrimSpace(value)); names[i] == "" || strings.ContainsAny(value, "/*") {
			return nil, fmt.Errorf("--allow-host takes a host's name alone, such as rollcall.internal, and not %q", value)
		}
	}
	return names, nil
}

// Admit refuses a request that is addressed to another name, or that a page of another site sent.
func (n Names) Admit(r *http.Request) error {
	if !n.has(r.Host) && net.ParseIP(hostOf(r.Host)) == nil {
		return fmt.Errorf("the request is addressed to %.100q; if that is this machine, add it with --allow-host", r.Host)
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return nil
	}
	if u, err := url.Parse(origin); err != nil || (u.Host != r.Host && !n.has(u.Host) && !net.ParseIP(u.Hostname()).IsLoopback()) {
		return fmt.Errorf("the request comes from a web page at %.100q; to let it in, add its host with --allow-host", origin)
	}
	return nil
}

func (n Names) has(authority string) bool {
	host := hostOf(authority)
	return strings.EqualFold(host, "localhost") || slices.ContainsFunc(n, func(name string) bool { return strings.EqualFold(name, host) })
}

func hostOf(authority string) string {
	return strings.TrimSuffix((&url.URL{Host: authority}).Hostname(), ".")
}
