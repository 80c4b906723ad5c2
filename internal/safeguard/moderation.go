package safeguard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// moderation asks a server with OpenAI's moderation API.
type moderation struct {
	server
	thresholds map[string]float64
	action     string
}

type moderationResult struct {
	Flagged    *bool               `json:"flagged"`
	Categories map[string]bool     `json:"categories"`
	Scores     map[string]*float64 `json:"category_scores"`
}

func newModeration(s server, thresholds map[string]float64, action string) (*moderation, error) {
	for category, threshold := range thresholds {
		if !label.MatchString(category) {
			return nil, fmt.Errorf("%.80q is not the name of a category, such as violence or hate/threatening", category)
		}
		if !(threshold > 0 && threshold <= 1) {
			return nil, fmt.Errorf("the threshold of %s is %v; it must be over 0, and at most 1", category, threshold)
		}
	}
	return &moderation{s, thresholds, action}, s.check()
}

func (s *moderation) Check(ctx context.Context, in Input) (Finding, error) {
	var answer struct {
		Results []moderationResult `json:"results"`
	}
	question := object{"model": s.Model, "input": transcript(in.Content)}
	if err := s.ask(ctx, s.URL.JoinPath("/v1/moderations"), question, &answer); err != nil {
		return Finding{}, err
	}
	if len(answer.Results) != 1 || answer.Results[0].Flagged == nil {
		return Finding{}, errors.New(`its server's answer does not have exactly one result with "flagged"`)
	}
	counted, err := s.counted(answer.Results[0])
	if err != nil {
		return Finding{}, err
	}
	return found(s.action, counted), nil
}

func (s *moderation) counted(result moderationResult) ([]string, error) {
	counted := map[string]bool{}
	explained := false
	for category, flagged := range result.Categories {
		if !label.MatchString(category) {
			return nil, errors.New("its server's answer has a category whose name is not a short label")
		}
		counted[category], explained = flagged, explained || flagged
	}
	if *result.Flagged && !explained {
		counted["flagged"] = true
	}
	for category, threshold := range s.thresholds {
		if result.Scores[category] == nil {
			return nil, fmt.Errorf("its server's answer has no score for %s; check the name under thresholds", category)
		}
		counted[category] = *result.Scores[category] >= threshold
	}
	maps.DeleteFunc(counted, func(_ string, counts bool) bool { return !counts })
	return slices.Sorted(maps.Keys(counted)), nil
}
