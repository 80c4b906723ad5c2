package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/review"
	"github.com/rollcall-log/rollcall/policy"
)

// rulingFlags are what approve and revoke share.
type rulingFlags struct {
	policyFlags
	key, service, reason     string
	declaration, measurement string
	from                     logIndex
	yes                      bool
	timeout                  *duration
	limit                    *readingLimit
}

// A logIndex flag is decimal, where the library's numbers would read 010 as 8.
type logIndex uint64

func (*logIndex) Type() string     { return "index" }
func (i *logIndex) String() string { return strconv.FormatUint(uint64(*i), 10) }

func (i *logIndex) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return errors.New("a log index is a plain decimal number")
	}
	*i = logIndex(n)
	return nil
}

func (f *rulingFlags) add(c *cobra.Command) {
	f.policyFlags.add(c)
	f.addLog(c)
	f.addIngest(c)
	required(c, &f.key, "key", "the verifier's private key `file`")
	c.Flags().StringVar(&f.declaration, "declaration", "", "a declaration's `identity`, its first 12 digits, or \"latest\"")
	c.Flags().StringVar(&f.measurement, "measurement", "", "`file` with a measurements list, as \"rollcall evidence --policy-lines\" prints")
	c.Flags().StringVar(&f.reason, "reason", "", "`text` to log with the ruling; it is public")
	c.Flags().BoolVar(&f.yes, "yes", false, "sign without asking")
	f.timeout = timeoutFlag(c)
	f.limit = readingFlag(c, scanTime)
}

// A proposal is rulings that are not signed yet, and what the verifier should see first.
type proposal struct {
	rulings []*entry.Ruling
	shown   []string
}

func (d *proposal) show(format string, args ...any) {
	d.shown = append(d.shown, fmt.Sprintf(format, args...))
}

// run reads the log, shows what prepare makes of it, and signs that once the verifier agrees.
func (f *rulingFlags) run(c *cobra.Command, out *output, prepare func(*policy.Policy, *review.Log) (*proposal, error)) error {
	p, err := f.load()
	if err != nil {
		return err
	}
	key, err := keyfile.Load(f.key)
	if err != nil {
		return err
	}
	// An empty variable in a script must not widen a revocation to every service.
	if c.Flags().Changed("service") && p.Service(f.service) == nil {
		return fmt.Errorf("the policy does not name the service %q", f.service)
	}
	source, err := logSource(p)
	if err != nil {
		return err
	}
	ingest, hangUp, err := connect(p)
	if err != nil {
		return err
	}
	defer hangUp()
	var l *review.Log
	if err := f.limit.within(c.Context(), func(ctx context.Context) (err error) {
		l, err = review.Read(ctx, p, source)
		return err
	}); err != nil {
		return err
	}
	if !p.HasRuler(entry.PublicKeyOf(key.Private), l.Size) {
		return errors.New(`the policy does not list this key under "rulings", so its audits would ignore the ruling`)
	}
	d, err := prepare(p, l)
	if err != nil {
		return err
	}
	if f.reason != "" {
		d.show("The reason, which will be public: %q", f.reason)
	}
	// Signing first finds what is wrong with a ruling before anyone is asked, or any of them is logged.
	var signed []*entry.Entry
	for _, r := range d.rulings {
		r.Reason = f.reason
		e, err := entry.Sign(p.Origin, r, key.Private)
		if err != nil {
			return err
		}
		signed = append(signed, e)
	}
	out.line("%s", strings.Join(d.shown, "\n"))
	out.onError = fields{"shown": d.shown}
	if err := f.confirm(c.Context(), c.InOrStdin(), out, d); err != nil {
		return err
	}
	return f.publish(c.Context(), out, p, ingest, signed, d)
}

func (f *rulingFlags) confirm(ctx context.Context, in io.Reader, out *output, d *proposal) error {
	if f.yes {
		return nil
	}
	if out.json {
		fmt.Fprintln(out.stderr, printable(strings.Join(d.shown, "\n")))
	}
	fmt.Fprint(out.stderr, "Sign this into the log, for good? [y/N] ")
	// Reading cannot be interrupted, and the question must be.
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(io.LimitReader(in, 100)).ReadString('\n') // Without a line end, what came counts.
		answered <- line
	}()
	var answer string
	select {
	case answer = <-answered:
	case <-ctx.Done():
	}
	switch word := strings.ToLower(strings.TrimSpace(answer)); {
	case word == "y" || word == "yes":
		return nil
	case answer == "":
		fmt.Fprintln(out.stderr)
		return errors.New("nobody answered, so nothing was logged; give --yes to sign without asking")
	}
	return failure(errors.New("nothing was logged"))
}

func (f *rulingFlags) publish(ctx context.Context, out *output, p *policy.Policy, ingest *client.Client, signed []*entry.Entry, d *proposal) error {
	ctx, cancel := context.WithTimeout(ctx, f.timeout.Duration)
	defer cancel()
	var logged []fields
	for i, e := range signed {
		inclusion, err := ingest.Publish(ctx, e.Leaf, p.Open)
		if err != nil {
			out.onError["rulings"] = logged
			if !isRefusal(err) {
				err = fmt.Errorf("%w; the ruling may be logged all the same, and sending it again does no harm", err)
			}
			return err
		}
		r := d.rulings[i]
		out.line("The ruling is entry %d of the log, and applies from index %d on.", inclusion.Index, r.From)
		logged = append(logged, fields{"id": e.ID, "index": inclusion.Index, "from": r.From, "subject": r.Subject.String()})
	}
	out.object(fields{"rulings": logged, "shown": d.shown})
	return nil
}
