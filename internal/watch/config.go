package watch

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/hostcheck"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/policy"
)

// The defaults, and the bounds of every duration.
const (
	DefaultListen = "127.0.0.1:8070"
	DefaultEvery  = time.Minute
	DefaultPoll   = 10 * time.Second
	DefaultHold   = 5 * time.Minute

	Shortest = 100 * time.Millisecond
	Longest  = 90 * 24 * time.Hour
)

const maxPeers = 64

// Config describes a monitor. docs/monitor.md lists the keys of its file.
type Config struct {
	// Dir holds all its state.
	Dir string
	// Listen and Access are for whoever serves [Monitor.Handler].
	Listen string
	Access secure.Settings
	// Hosts are the names that the handler answers to, besides localhost and IP addresses.
	Hosts hostcheck.Names
	// Webhook is a URL, or "". If SecretFile is "", a secret is made in Dir.
	Webhook, SecretFile string
	Logs                []LogConfig
	// Logger and Now are optional.
	Logger *slog.Logger
	Now    func() time.Time
}

// LogConfig describes how to watch one log. Only Policy is required.
type LogConfig struct {
	// Name is the log's part of a URL. By default it is made from the origin.
	Name   string
	Policy *policy.Policy
	// Key signs nonces and reports. Without one the monitor relies on other verifiers' nonces.
	Key *keyfile.Key
	// Every is the mean time between nonces, and Poll the time between readings of the log and of others' views.
	Every, Poll time.Duration
	// Hold is how long an absence or an outage must last to be an incident.
	Hold time.Duration
	// MaxAge is how far the audit's T may trail the clock.
	MaxAge time.Duration
	// Peers are the base URLs of other monitors.
	Peers []string
	// Publish is the file that Policy was loaded from, if users may adopt it, and otherwise "".
	Publish string
	Probes  []ProbeTarget
	Anchors AnchorConfig
}

// LoadConfig reads a configuration file, and the policies and keys that it names.
func LoadConfig(path string) (*Config, error) {
	doc, err := yamlfile.Load(path, "dir", "listen", "tls", "allow_plaintext", "allow_hosts", "webhook", "logs")
	if err != nil {
		return nil, err
	}
	c := &Config{Dir: doc.Need("dir").Path(), Access: secure.Load(doc)}
	c.Listen = c.Access.Address(doc.Get("listen"), DefaultListen)
	for _, item := range doc.Get("allow_hosts").List() {
		names, err := hostcheck.Parse([]string{item.Text()})
		if c.Hosts = append(c.Hosts, names...); err != nil {
			item.Fail("has %q; write a host's name alone, such as monitor.internal", item.Text())
		}
	}
	if doc.Has("webhook") {
		hook := doc.Need("webhook").Keys("url", "secret_file")
		c.Webhook, c.SecretFile = hook.Need("url").Text(), hook.Get("secret_file").Path()
		hook.Get("url").Check(weburl.Check(c.Webhook))
	}
	for _, item := range doc.Need("logs").List() {
		l := loadLog(item)
		if doc.Err() != nil {
			break
		}
		item.Check(l.complete(c.Logs))
		c.Logs = append(c.Logs, l)
	}
	return c, doc.Err()
}

func loadLog(v yamlfile.Value) (l LogConfig) {
	v.Keys("name", "policy", "key", "every", "poll", "hold", "max_age", "peers", "publish_policy", "probes", "anchors")
	duration := func(key string) time.Duration { return v.Get(key).Duration(0, Shortest, Longest) }
	l = LogConfig{Name: v.Get("name").Text(), Every: duration("every"), Poll: duration("poll"), Hold: duration("hold"), MaxAge: duration("max_age")}
	for _, peer := range v.Get("peers").List() {
		peer.Check(weburl.Check(peer.Text()))
		l.Peers = append(l.Peers, peer.Text())
	}
	file := v.Need("policy")
	if v.Get("publish_policy").Bool() {
		l.Publish = file.Path()
	}
	if v.Err() != nil {
		return l
	}
	var err error
	if l.Policy, err = policy.Load(file.Path()); err != nil {
		file.Check(err)
		return l
	}
	if v.Has("key") {
		l.Key, err = keyfile.Load(v.Need("key").Path())
		v.Get("key").Check(err)
	}
	if v.Has("anchors") {
		l.Anchors = loadAnchors(v.Need("anchors"))
	}
	l.Probes = loadProbes(v.Get("probes"), l.Policy)
	return l
}

var (
	validName  = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,99}$`)
	notForName = regexp.MustCompile(`[^a-zA-Z0-9.]+`)
)

// complete fills in the defaults, and checks the result beside the logs before it.
func (l *LogConfig) complete(earlier []LogConfig) error {
	p := l.Policy
	derived := strings.Trim(notForName.ReplaceAllString(p.Origin, "-"), "-.")
	l.Name = cmp.Or(l.Name, derived[:min(len(derived), 100)], "log")
	l.Every, l.Poll, l.Hold = cmp.Or(l.Every, DefaultEvery), cmp.Or(l.Poll, DefaultPoll), cmp.Or(l.Hold, DefaultHold)
	// T trails by the grace and up to three intervals between nonces, each up to half as long again as the mean.
	lag := p.Grace + 5*l.Every + l.Poll
	l.MaxAge = cmp.Or(l.MaxAge, lag+l.Hold)
	for _, peer := range l.Peers {
		if err := weburl.Check(peer); err != nil {
			return fmt.Errorf("a peer is another monitor's address: %w", err)
		}
	}
	if err := l.Anchors.check(); err != nil {
		return err
	}
	isOurs := func(k policy.Ranged[entry.PublicKey]) bool { return k.Value == entry.PublicKeyOf(l.Key.Private) }
	switch {
	case !validName.MatchString(l.Name):
		return fmt.Errorf("the name %.120q is part of a URL; use up to 100 letters, digits, dots and dashes, starting with a letter or digit", l.Name)
	case slices.ContainsFunc(earlier, func(o LogConfig) bool { return o.Policy.Origin == p.Origin }):
		return fmt.Errorf("the log %q is listed twice; put all its services in one policy, or run a second monitor", p.Origin)
	case slices.ContainsFunc(earlier, func(o LogConfig) bool { return o.Name == l.Name }):
		return fmt.Errorf(`two logs are called %q; give one another "name"`, l.Name)
	case len(l.Peers) > maxPeers:
		return fmt.Errorf("there are %d peers, over the limit of %d", len(l.Peers), maxPeers)
	case p.URL == "":
		return errors.New(`the policy does not say where the log is; add "url" under "log"`)
	case l.MaxAge <= p.Grace:
		return fmt.Errorf("a maximum age of %v would call an honest log stale; it must exceed the policy's grace of %v", l.MaxAge, p.Grace)
	case l.Key == nil:
		return nil
	case l.MaxAge < lag:
		return fmt.Errorf("a maximum age of %v would call an honest log stale; with this grace and a nonce every %v, allow at least %v", l.MaxAge, l.Every, lag)
	case !slices.ContainsFunc(p.Verifiers, isOurs):
		return monitor.ErrNotVerifier
	case p.Ingest == "":
		return errors.New(`the policy does not say where to submit nonces; add "ingest" under "log"`)
	}
	return nil
}
