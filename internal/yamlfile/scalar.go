package yamlfile

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-log/rollcall/internal/userfile"
)

// Text returns the value as written, or "" if it is absent.
func (v Value) Text() string {
	if !v.Present() {
		return ""
	}
	if v.node.Kind != yaml.ScalarNode {
		v.Fail("must be a single value; put it in quotes if it holds brackets or \": \"")
	}
	return v.node.Value
}

// Path returns the value as a path, resolved against the document's folder.
func (v Value) Path() string { return userfile.Beside(v.doc.path, v.Text()) }

// OneOf returns the choice that the value spells, in any case. The first choice is the default.
func (v Value) OneOf(choices ...string) string {
	if !v.Present() {
		return choices[0]
	}
	i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, v.Text()) })
	if i < 0 {
		v.Fail("is %q; use one of: %s", v.Text(), strings.Join(choices, ", "))
		return ""
	}
	return choices[i]
}

// SomeOf returns the choices that a list spells, in any case, each once and in ascending order. Commas and spaces
// separate them too.
func (v Value) SomeOf(choices ...string) []string {
	var chosen []string
	for _, item := range v.List() {
		for word := range strings.FieldsFuncSeq(item.Text(), func(c rune) bool { return c == ',' || c == ' ' }) {
			item.node = &yaml.Node{Kind: yaml.ScalarNode, Value: word}
			chosen = append(chosen, item.OneOf(choices...))
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen)
}

// Subset returns the choices that are listed under key, or all of them if the key is absent.
func (v Value) Subset(key string, choices ...string) []string {
	if !v.Has(key) {
		return slices.Sorted(slices.Values(choices))
	}
	chosen := v.Get(key).SomeOf(choices...)
	if len(chosen) == 0 {
		v.Get(key).Fail("lists nothing; use one or more of: %s", strings.Join(choices, ", "))
	}
	return chosen
}

// Fraction returns the value as a number from 0 to 1.
func (v Value) Fraction() float64 {
	n, err := strconv.ParseFloat(v.Text(), 64)
	if err != nil || !(n >= 0 && n <= 1) {
		v.Fail("is %q; write a number from 0 to 1 with a decimal point, such as 0.8", v.Text())
	}
	return n
}

// Bool returns the value as a truth value, false by default.
func (v Value) Bool() bool {
	return slices.Contains([]string{"true", "yes", "on"}, v.OneOf("false", "true", "no", "yes", "off", "on"))
}

// Uint returns the value as a decimal number between least and most, or fallback if it is absent.
func (v Value) Uint(fallback, least, most uint64) uint64 {
	if !v.Present() {
		return fallback
	}
	n, err := strconv.ParseUint(v.Text(), 10, 64)
	if err != nil || n < least || n > most {
		v.Fail("is %q; write a whole number from %d to %d, without separators", v.Text(), least, most)
		return fallback
	}
	return n
}

// Duration returns the value as a duration between least and most, or fallback if it is absent.
func (v Value) Duration(fallback, least, most time.Duration) time.Duration {
	if !v.Present() {
		return fallback
	}
	d, err := ParseDuration(v.Text())
	if err != nil {
		v.Check(err)
		return fallback
	}
	if d < least || d > most {
		v.Fail("is %v; it must be from %v to %v", d, least, most)
		return fallback
	}
	return d
}

// WholeDuration is like [Value.Duration], and refuses one that would have to be rounded to the unit.
func (v Value) WholeDuration(unit, fallback, least, most time.Duration) time.Duration {
	d := v.Duration(fallback, least, most)
	if d%unit != 0 {
		v.Fail("is %v; use a multiple of %v", d, unit)
	}
	return d
}

// ParseDuration reads a duration as Go writes one, or a whole number of days such as "90d".
func ParseDuration(text string) (time.Duration, error) {
	compact := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if number, ok := strings.CutSuffix(compact, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return time.Duration(days) * 24 * time.Hour, nil
		}
	}
	d, err := time.ParseDuration(compact)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration; write a number and a unit, such as 500ms, 30s, 5m, 12h or 90d", text)
	}
	return d, nil
}

// Time returns the value as a date or a moment, or zero if it is absent.
func (v Value) Time() time.Time {
	if !v.Present() {
		return time.Time{}
	}
	t, err := ParseTime(v.Text())
	v.Check(err)
	return t
}

// ParseTime reads a date or a moment that starts with its year, which no country reads another way.
// Without a zone it is in UTC.
func ParseTime(text string) (time.Time, error) {
	spelled := strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text)), " UTC")
	spelled = strings.ReplaceAll(strings.Replace(strings.ReplaceAll(spelled, "/", "-"), " ", "T", 1), " ", "")
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, spelled); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write the year first, as in 2026-01-31 or 2026-01-31T22:56:57Z", text)
}

// Hex returns the value as exactly size bytes, written in hexadecimal of either case.
func (v Value) Hex(size int) []byte {
	data, err := userfile.Hex(v.Text())
	if err != nil || len(data) != size {
		v.Fail("must be %d hexadecimal digits; copy the whole value", 2*size)
		return make([]byte, size)
	}
	return data
}

// Address returns the value as HOST:PORT, or fallback if it is absent.
func (v Value) Address(fallback string) string {
	if !v.Present() {
		return fallback
	}
	_, port, err := net.SplitHostPort(v.Text())
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		v.Fail("is %q; write HOST:PORT with no scheme, such as 127.0.0.1:8081", v.Text())
	}
	return v.Text()
}
