package draft

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	defaultGrace = 5 * time.Minute
	// mostGrace is all that a provider gets by declaring it. Grace delays every finding of a missing record.
	mostGrace = time.Hour
)

// fitGrace gives half as much again as the slowest declaration needs. Once a provider is confirmed, strangers'
// declarations have no say.
func (d *Draft) fitGrace() {
	d.Policy.Grace = defaultGrace
	var all []*provider
	for _, s := range d.services {
		all = append(all, s.providers...)
	}
	if known := slices.DeleteFunc(slices.Clone(all), func(p *provider) bool { return !d.confirmed(p.key) }); len(known) > 0 {
		all = known
	}
	for _, p := range all {
		for _, declared := range p.declarations {
			if needs := declared.needs(d.Policy); needs >= mostGrace {
				d.warn("Declaration %s needs a grace of over %v, and the draft does not give that. If you accept it, raise \"grace\": a missing record then goes unreported for that long.",
					declared.id.Short(), needs)
			} else if d.slowest == nil || needs > d.slowest.needs(d.Policy) {
				d.slowest = declared
			}
		}
	}
	if d.slowest == nil {
		return
	}
	grace, unit := d.slowest.needs(d.Policy)*3/2, time.Second
	if grace > time.Minute {
		unit = time.Minute
	}
	d.Policy.Grace = min(mostGrace, (grace + unit - 1).Truncate(unit))
}

// QuorumWarning says what is weak about a log policy's quorum, or is "".
func QuorumWarning(l *policy.Log) string {
	switch l.Withstands() {
	case -1:
		return "The quorum is unsafe: two sets of witnesses with none in common can each meet it, so the log could show you " +
			"another history than it shows others, though every witness is honest. Require a majority."
	case 0:
		return "The quorum withstands no dishonest witness: with the help of one, the log could show you another history than it " +
			"shows others. Make sure that the provider runs none of them, or ask for 3 of 4."
	}
	return ""
}

func (d *Draft) review() {
	if warning := QuorumWarning(d.Policy.Logs[0].Value); warning != "" {
		d.warn("%s", warning)
	}
	if len(d.services) == 0 {
		d.warn("Nobody has declared a service in this log yet. Ask the provider for its service's name and its key, and write them in.")
	}
	var foreign []string
	for _, key := range d.Keys {
		if !isASCII(key.Name) && !slices.Contains(foreign, key.Name) {
			foreign = append(foreign, key.Name)
			d.warn("The name %s is not plain ASCII, and may be made to look like another.", quote(key.Name))
		}
	}
	for _, s := range d.services {
		switch len(s.providers) {
		case 0:
			d.warn("Nobody has declared the service %s in this log. Check its spelling, or write its provider's key in.", quote(s.name))
		case 1:
		default:
			d.warn("%d keys have declared the service %s. Anyone whom the log admits can use any name, so all but one may be strangers.", len(s.providers), quote(s.name))
		}
		for _, p := range s.providers {
			d.reviewProvider(fmt.Sprintf("%s (key %.9s)", quote(s.name), fingerprint.OfKey(p.key[:])), p)
		}
	}
}

func (d *Draft) reviewProvider(title string, p *provider) {
	if slices.ContainsFunc(p.builds, func(b *build) bool { return b.Simulated }) {
		d.warn("Guards of %s have SIMULATED evidence, which anyone can make. Accept it only for a trial.", title)
	}
	if p.unproven > 0 {
		d.warn("Enrolments of %s with no measurement to offer: %d. Their evidence is false or from a debug enclave, or other witnesses than the draft's cosigned their checkpoint.", title, p.unproven)
	}
	if i := slices.IndexFunc(p.declarations, func(declared *declaration) bool { return declared.refusal != nil }); i >= 0 {
		d.warn("Declaration %s of %s relies on another log key or other witnesses than the draft's, so an audit would call its guards unapproved. "+
			"If the log has changed them since, your policy needs the earlier log policy too.", p.declarations[i].id.Short(), title)
	}
}
