package probe

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mathext"
)

const (
	// confidence is that of both bounds, which are one-sided.
	confidence = 0.95
	// Assumption is what both rest on.
	Assumption = "The bound assumes that the provider cannot tell these probes from other customers' requests, " +
		"by their account, address, timing or wording."
)

// fixedBound is the exact Clopper-Pearson bound on the share of misses. It holds only if the number of probes was
// chosen beforehand.
func fixedBound(misses, samples uint64) float64 {
	if misses >= samples {
		return 1
	}
	return mathext.InvRegIncBeta(float64(misses+1), float64(samples-misses), confidence)
}

// anytimeBound is a confidence sequence: with that confidence it is at no moment below the mean chance of a miss
// among the samples so far, however that chance changes.
//
// It never falls when a miss is added, or put in the place of a hit. So it stays valid if each probe whose end is
// not known yet counts as a miss, in whatever order they end.
func anytimeBound(misses, samples uint64) float64 {
	low, high := 0.0, 1.0
	for range 64 {
		if share := (low + high) / 2; evidenceAgainst(share, misses, samples) >= -math.Log(1-confidence) {
			high = share
		} else {
			low = share
		}
	}
	return high
}

// bets is enough for the last one to suit more misses than can be counted.
const bets = 36

// evidenceAgainst returns the logarithm of a gambler's wealth, who starts with 1 and bets that misses are rarer
// than share.
//
// For a fixed θ, the product over the samples of θ^miss / (1 - p(1-θ)) is a martingale, where p is that sample's
// chance of a miss. Putting the mean of the chances for each p can only lower it. So by Ville's inequality a weighted
// sum over several θ ever reaches 1/α, at the true mean, with a probability of at most α.
func evidenceAgainst(share float64, misses, samples uint64) float64 {
	k, n := float64(misses), float64(samples)
	wealth := make([]float64, 0, bets+1)
	if misses == 0 { // Half is staked on there being no miss at all, where θ is 0.
		wealth = append(wealth, -math.Ln2-n*math.Log1p(-share))
	}
	for j := 1; j <= bets; j++ {
		logTheta, weight := -math.Ldexp(4, -j), 1/float64((j+1)*(j+2))
		wealth = append(wealth, math.Log(weight)+k*logTheta-n*math.Log1p(share*math.Expm1(logTheta)))
	}
	return floats.LogSumExp(wealth)
}
