package probe

import (
	"math"
	"math/rand/v2"
	"testing"
)

const alpha = 1 - confidence

func TestFixedBoundMatchesPublishedValues(t *testing.T) {
	for _, tt := range []struct {
		source          string
		misses, samples uint64
		want, within    float64
	}{
		{"NIST/SEMATECH e-Handbook 7.2.4.1, upper limit", 4, 20, 0.401029, 1e-6},
		{"the same, lower limit", 16, 20, 1 - 0.071354, 1e-6},
		{"R's binom.test, as SciPy's tests quote it", 20, 100, 0.2772002496709138, 1e-12},
		{"SciPy's manual for binomtest, lower limit", 12, 15, 1 - 0.05684686759024681, 1e-11},
		{"the closed form for no miss", 0, 100_000, 1 - math.Pow(alpha, 1e-5), 1e-13},
		{"all missed", 7, 7, 1, 0},
		{"no sample", 0, 0, 1, 0},
	} {
		if got := fixedBound(tt.misses, tt.samples); !(math.Abs(got-tt.want) <= tt.within) {
			t.Errorf("%s: %d of %d gives %v, want %v", tt.source, tt.misses, tt.samples, got, tt.want)
		}
	}
}

func TestFixedBoundLeavesFivePercentInTheTail(t *testing.T) {
	logFactorial := func(n uint64) float64 { v, _ := math.Lgamma(float64(n + 1)); return v }
	for _, n := range []uint64{1, 2, 59, 299, 5000, MaxOpen} {
		for _, k := range []uint64{0, 1 % n, n / 10, n / 2, n - 1} {
			p, tail := fixedBound(k, n), 0.0
			for i := range k + 1 {
				tail += math.Exp(logFactorial(n) - logFactorial(i) - logFactorial(n-i) + float64(i)*math.Log(p) + float64(n-i)*math.Log1p(-p))
			}
			if !(math.Abs(tail-alpha) < 1e-6) {
				t.Errorf("%d of %d gives %v, which leaves %v", k, n, p, tail)
			}
		}
	}
}

func TestAnytimeBoundIsUsefulAndNeverFallsWithAMiss(t *testing.T) {
	for _, n := range []uint64{1, 10, 300, 10_000, 10_000_000} {
		for _, k := range []uint64{0, 1 % n, n / 100, n / 10, n / 2, n - 1} {
			bound := anytimeBound(k, n)
			if fixed := fixedBound(k, n); !(bound >= fixed && bound <= min(1, 2*fixed)) {
				t.Errorf("%d of %d gives %v, and the fixed bound is %v", k, n, bound, fixed)
			}
			if bound < 1 && math.Abs(evidenceAgainst(bound, k, n)+math.Log(alpha)) > 1e-3 {
				t.Errorf("%d of %d gives %v, which is not where the evidence suffices", k, n, bound)
			}
			if anytimeBound(k+1, n) < bound || anytimeBound(k+1, n+1) < bound {
				t.Errorf("%d of %d gives %v, and one more miss gives less", k, n, bound)
			}
		}
	}
	if anytimeBound(0, 0) != 1 || anytimeBound(9, 9) != 1 {
		t.Error("without a covered reply, the bound must be 1")
	}
}

const runs, runLength = 4000, 2000

// A world gives the chance that the next sample is a miss.
type world func(misses, samples int) float64

// A judge says whether a bound is below the truth.
type judge func(truth float64, misses, samples int) bool

// judgeAt works out once, for each number of samples, with how few misses the bound is below a steady share.
func judgeAt(share float64, bound func(misses, samples uint64) float64) judge {
	var enough [runLength + 1]uint64
	for n := uint64(1); n <= runLength; n++ {
		for enough[n] = enough[n-1]; bound(enough[n], n) < share; {
			enough[n]++
		}
	}
	return func(_ float64, misses, samples int) bool { return uint64(misses) < enough[samples] }
}

// anytimeIsBelow spares the search for the bound, and skips counts that are no evidence against the truth.
func anytimeIsBelow(truth float64, misses, samples int) bool {
	expected := truth * float64(samples)
	return float64(misses) < expected-math.Sqrt(expected*(1-truth)) && evidenceAgainst(truth, uint64(misses), uint64(samples)) > -math.Log(alpha)
}

// failures returns the share of runs in which the bound was below the truth at the end, and at any moment.
func failures(w world, isBelow judge) (atEnd, ever float64) {
	random := rand.New(rand.NewPCG(1, 2))
	for range runs {
		misses, chances, failed := 0, 0.0, false
		for n := 1; n <= runLength; n++ {
			chance := w(misses, n-1)
			if chances += chance; random.Float64() < chance {
				misses++
			}
			failed = failed || isBelow(chances/float64(n), misses, n)
		}
		atEnd += float64(oneIf(isBelow(chances/runLength, misses, runLength)))
		ever += float64(oneIf(failed))
	}
	return atEnd / runs, ever / runs
}

// noise is three standard errors of a rate of 5%.
var noise = 3 * math.Sqrt(alpha*confidence/runs)

func TestBoundsHoldInSimulation(t *testing.T) {
	t.Parallel()
	for _, share := range []float64{0.01, 0.1, 0.5} {
		steady := func(int, int) float64 { return share }
		fixedAtEnd, fixedEver := failures(steady, judgeAt(share, fixedBound))
		_, anytimeEver := failures(steady, judgeAt(share, anytimeBound))
		t.Logf("share %v: fixed, at the end %.4f; fixed, watched %.4f; anytime, watched %.4f", share, fixedAtEnd, fixedEver, anytimeEver)
		if fixedAtEnd > alpha+noise || fixedAtEnd < alpha/2 || anytimeEver > alpha || anytimeEver == 0 {
			t.Errorf("share %v: a bound fails too often, or so seldom that it is needlessly wide", share)
		}
		if fixedEver < 3*alpha {
			t.Errorf("share %v: the fixed bound should not survive being watched", share)
		}
	}
	for name, w := range map[string]world{
		"starts to cheat later": func(_, n int) float64 { return 0.2 * float64(oneIf(n >= 500)) },
		"cheats more while it is lucky": func(k, n int) float64 {
			return 0.02 + 0.1*float64(oneIf(float64(k) <= 0.05*float64(n)))
		},
	} {
		_, ever := failures(w, anytimeIsBelow)
		if t.Logf("a provider that %s: anytime, watched %.4f", name, ever); ever > alpha {
			t.Errorf("the bound fails too often for a provider that %s", name)
		}
	}
}

// Hits are known soon and misses late, as when a record is withheld. That is the order that flatters most.
func TestAnytimeBoundHoldsWhenSamplesEndLate(t *testing.T) {
	t.Parallel()
	const share, soon, late = 0.1, 5, 200
	random, isBelow := rand.New(rand.NewPCG(3, 4)), judgeAt(share, anytimeBound)
	var failed, failedIfLeftOut float64
	for range runs {
		var hitsAt, missesAt [runLength + late + 1]int
		var hits, misses int
		var wrong, wrongIfLeftOut bool
		for n := 1; n <= runLength; n++ {
			if random.Float64() < share {
				missesAt[n+random.IntN(late)]++
			} else {
				hitsAt[n+random.IntN(soon)]++
			}
			hits, misses = hits+hitsAt[n], misses+missesAt[n]
			wrong = wrong || isBelow(share, n-hits, n)
			wrongIfLeftOut = wrongIfLeftOut || isBelow(share, misses, hits+misses)
		}
		failed, failedIfLeftOut = failed+float64(oneIf(wrong)), failedIfLeftOut+float64(oneIf(wrongIfLeftOut))
	}
	t.Logf("with undecided samples counted as misses %.4f; with them left out %.4f", failed/runs, failedIfLeftOut/runs)
	if failed/runs > alpha || failedIfLeftOut/runs < 3*alpha {
		t.Error("the bound must hold only if undecided samples count as misses")
	}
}

func TestPercentRoundsUp(t *testing.T) {
	for share, want := range map[float64]string{1: "100%", 0.99991: "100%", 0.16372: "16.4%", 0.0099301: "0.994%", 0.00002991: "0.003%"} {
		if got := Percent(share); got != want {
			t.Errorf("%v is %s, want %s", share, got, want)
		}
	}
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}
