package safeguard

import (
	"math/rand/v2"
	"slices"
	"testing"
	"unicode"
)

func TestNeedles(t *testing.T) {
	for pattern, want := range map[string]needles{
		`(?i)\bpassword\b`:           {"PASSWORD"},
		`ignore (all )?instructions`: {"INSTRUCTIONS"},
		`(?i)cocaine|heroin`:         {"COCAINE", "HEROIN"},
		`(word){2,3}\d`:              {"WORD"},
		`(word){0,3}\d`:              nil,
		`word|\d+`:                   nil,
	} {
		if r, err := compileRule(pattern); err != nil || !slices.Equal(r.needles, want) {
			t.Errorf("%s has %q, want %q (%v)", pattern, r.needles, want, err)
		}
	}
}

func TestFoldJoinsEveryCaseOfALetter(t *testing.T) {
	for r := range unicode.MaxRune {
		if other := unicode.SimpleFold(r); other != r && fold(string(r)) != fold(string(other)) {
			t.Fatalf("%U and %U stay apart", r, other)
		}
	}
}

// spares reports whether the needles spare the text, and fails if they must not.
func spares(t *testing.T, pattern, text string) bool {
	r, err := compileRule(pattern)
	if err != nil || r.needles.mayMatch(fold(text)) {
		return false
	}
	if r.whole.MatchString(text) {
		t.Fatalf("%q matches %q, which has none of %q", pattern, text, r.needles)
	}
	return true
}

func TestNeedlesSpareNoMatch(t *testing.T) {
	random, spared := rand.New(rand.NewPCG(1, 2)), 0
	compose := func(pieces ...string) (text string) {
		for range 1 + random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 20_000 {
		pattern := compose("k", "S", "ſ", "σ", `\x{FFFD}`, `\x{D800}`, "(?i)", "(?i)", "|", "?", "*", "+", "{0,2}", "{2}", "(k|ss)", "(sk)", "[ks]", ".", `\b`, "$")
		if spares(t, pattern, compose("k", "K", "\u212a", "s", "S", "ſ", "Σ", "ς", "\xff", "\xe2\x84", " ")) {
			spared++
		}
	}
	if spared < 2000 {
		t.Errorf("only %d texts were spared", spared)
	}
}

func FuzzNeedles(f *testing.F) {
	f.Add(`(?i)(pipe|car) bomb`, "a CAR Bomb")
	f.Add(`(?i)\x{FFFD}k+`, "\xff\u212a")
	f.Fuzz(func(t *testing.T, pattern, text string) { spares(t, pattern, text) })
}
