package watch

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

const askTimeout = 10 * time.Second

// listOthers lists the peers, and the witnesses of every log policy: a retired one can still show a fork.
func (l *Log) listOthers() {
	s := &l.status
	s.Witnesses, s.Peers = []Other{}, []Other{}
	add := func(list *[]Other, o Other) {
		if !slices.ContainsFunc(*list, func(known Other) bool { return known.Name == o.Name }) {
			*list = append(*list, o)
		}
	}
	for _, logPolicy := range slices.Backward(l.policy.Logs) {
		for _, w := range logPolicy.Value.Witnesses() {
			add(&s.Witnesses, Other{Name: w.Name, Agreement: Unasked, url: w.URL, from: "the witness " + w.Name})
		}
	}
	for _, peer := range l.config.Peers {
		u, _ := url.Parse(peer) // The configuration was checked.
		add(&s.Peers, Other{Name: u.Host + u.Path, Agreement: Unasked, url: peer, from: "the monitor " + u.Host + u.Path})
	}
}

// others returns the entries of the status, which l.mu guards.
func (s *Snapshot) others() (all []*Other) {
	for _, list := range [][]Other{s.Witnesses, s.Peers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func (l *Log) runViews(ctx context.Context) error {
	return repeat(ctx, func() (time.Duration, error) {
		l.askOthers(ctx)
		return l.config.Poll, nil
	})
}

// askOthers fetches each one's checkpoint. It runs apart from the polls, so that a slow one delays no alert.
func (l *Log) askOthers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var all []*Other
	l.setStatus(func(s *Snapshot) { all = s.others() })
	var wg sync.WaitGroup
	for _, o := range all {
		if weburl.Check(o.url) != nil {
			continue
		}
		wg.Go(func() {
			c, err := l.ask(ctx, o.url)
			l.setStatus(func(*Snapshot) {
				if err == nil {
					o.Size, o.Answered, o.Problem = c.Size, l.now(), ""
				} else if o.Problem = err.Error(); o.Agreement != Conflicts {
					o.Agreement = Silent
				}
			})
			if err == nil {
				l.show(o.from, c)
			}
		})
	}
	wg.Wait()
}

func (l *Log) ask(ctx context.Context, address string) (*policy.Checkpoint, error) {
	other, err := l.reach(address)
	if err != nil {
		return nil, err
	}
	signed, err := other.ReadFile(ctx, l.hash+"/checkpoint", policy.MaxCheckpointSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it serves no checkpoint of this log")
	} else if err != nil {
		return nil, noAnswer(err)
	}
	return l.policy.OpenSigned(signed)
}

// noAnswer keeps another party's failure from reading as the log's.
func noAnswer(err error) error {
	return errors.New("it gave no usable answer: " + strings.TrimPrefix(err.Error(), log.ErrUnreachable.Error()+": "))
}

// show hands a checkpoint to the next poll. Of many from one party, the first and the last are kept.
func (l *Log) show(from string, c *policy.Checkpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiting := l.inbox[from]
	l.inbox[from] = append(waiting[:min(len(waiting), 1)], c)
}

func (l *Log) takeInbox() map[string][]*policy.Checkpoint {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.inbox
	l.inbox = map[string][]*policy.Checkpoint{}
	return taken
}
