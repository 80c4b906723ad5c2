package proxy

import (
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/safeguard"
)

// The ways to release a stream.
const (
	// StreamHold releases nothing of a stream until all of it has been checked.
	StreamHold = "hold"
	// StreamSpans releases what has been checked together with the hold-back that follows it.
	StreamSpans = "spans"
)

// AnyModel is the alias that stands for every name which is not otherwise known.
const AnyModel = "*"

// The most that a [Config] may set.
const (
	// MaxSpan is for a hold-back too.
	MaxSpan           = 1 << 20
	MaxBodyBytes      = 32 << 20
	MaxReceiptSeconds = 24 * 60 * 60
	MaxReceipts       = 10_000_000

	maxSafeguards = 16
)

// Config is everything that decides what the proxy checks. A declaration holds it, so no field has a default here.
type Config struct {
	// APIs names those that are served, in ascending order.
	APIs      []string `json:"apis"`
	Streaming string   `json:"streaming"`
	// HoldBack and Span count characters, and matter only to StreamSpans. Span is the least text between two checks.
	HoldBack int `json:"hold_back,omitzero"`
	Span     int `json:"span,omitzero"`
	// Aliases maps further names that clients may ask for to the declared models.
	Aliases map[string]string `json:"aliases,omitempty"`
	// Safeguards run in this order.
	Safeguards      []safeguard.Config `json:"safeguards"`
	MaxRequestBytes int                `json:"max_request_bytes"`
	// MaxResponseBytes applies to the upstream's body both before and after decompression.
	MaxResponseBytes int `json:"max_response_bytes"`
	// ReceiptSeconds is how long a receipt can be fetched, unless MaxReceipts newer ones push it out.
	ReceiptSeconds int `json:"receipt_seconds"`
	MaxReceipts    int `json:"max_receipts"`
}

// Check refuses a configuration that [New] would refuse, so that it need never be declared.
func (c Config) Check() error {
	_, err := c.compile(nil)
	return err
}

type namedSafeguard struct {
	safeguard.Safeguard
	name string
	on   []string
}

func (c Config) compile(endpoints map[string]safeguard.Endpoint) ([]namedSafeguard, error) {
	if err := c.checkLimits(); err != nil {
		return nil, err
	}
	var safeguards []namedSafeguard
	for _, config := range c.Safeguards {
		if slices.ContainsFunc(safeguards, func(s namedSafeguard) bool { return s.name == config.Name }) {
			return nil, fmt.Errorf("two safeguards are named %q; verdicts need a name for each", config.Name)
		}
		s, err := safeguard.New(config, endpoints[config.Name])
		if err == nil && c.Streaming == StreamSpans {
			err = config.CheckHoldBack(c.HoldBack)
		}
		if err != nil {
			return nil, err
		}
		safeguards = append(safeguards, namedSafeguard{s, config.Name, config.On})
	}
	return safeguards, nil
}

func (c Config) checkLimits() error {
	switch {
	case len(c.APIs) == 0 || slices.ContainsFunc(c.APIs, func(name string) bool { return chat.ForName(name) == nil }):
		return fmt.Errorf("apis is %.60q; list one or more that the guard can check", c.APIs)
	case c.Streaming != StreamHold && c.Streaming != StreamSpans:
		return fmt.Errorf("streaming is %.40q; use %q or %q", c.Streaming, StreamHold, StreamSpans)
	case len(c.Safeguards) > maxSafeguards:
		return fmt.Errorf("%d safeguards are over the limit of %d", len(c.Safeguards), maxSafeguards)
	}
	type limit struct {
		name        string
		value, most int
	}
	limits := []limit{
		{"max_request_bytes", c.MaxRequestBytes, MaxBodyBytes},
		{"max_response_bytes", c.MaxResponseBytes, MaxBodyBytes},
		{"receipt_seconds", c.ReceiptSeconds, MaxReceiptSeconds},
		{"max_receipts", c.MaxReceipts, MaxReceipts},
	}
	if c.Streaming == StreamSpans {
		limits = append(limits, limit{"hold_back", c.HoldBack, MaxSpan}, limit{"span", c.Span, MaxSpan})
	}
	for _, l := range limits {
		if l.value < 1 || l.value > l.most {
			return fmt.Errorf("%s is %d; it must be from 1 to %d", l.name, l.value, l.most)
		}
	}
	return nil
}
