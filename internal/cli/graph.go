package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/graph"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

var (
	taskOutput = outputKind{"a task file", `"rollcall-task/`}
	svgOutput  = outputKind{"a task's picture", graph.PictureMark}
	dotOutput  = outputKind{"a task's DOT file", graph.DOTMark}
)

type graphFlags struct {
	policyFlags
	output, svg, dot string
	withhold         []string
	timeout          *duration
	limit            *readingLimit
}

func graphCommand(out *output) *cobra.Command {
	var f graphFlags
	c := &cobra.Command{
		Use:   "graph TASK-FILE --policy FILE [-o FILE [--withhold WHAT]] [--svg FILE] [--dot FILE] [--log URL-or-DIR]",
		Short: "Check an agent's task, replay its verdicts and draw it",
		Long: `Checks that a task file holds the whole of one task, attested by approved guards and in the log, and judges
each tool call again by the task's manifest.

A file as the guard gave it has no proofs: they are fetched from the log, and -o saves the file with them.
A file with proofs is checked offline. To hand it on, use --withhold: what is printed and drawn is then what the
saved file shows.`,
		Args: arguments(1),
		RunE: func(c *cobra.Command, args []string) error { return f.run(c, out, args[0]) },
	}
	f.add(c)
	c.Flags().StringVar(&f.log, "log", "", "the log's `URL` or folder, for proofs that the file lacks, and to learn of revocations")
	c.Flags().StringVarP(&f.output, "output", "o", "", "write the task with its proofs to this `file`")
	c.Flags().StringSliceVar(&f.withhold, "withhold", nil, "`what` to leave out of that file: prompts, arguments, results or all, separated by commas")
	c.Flags().StringVar(&f.svg, "svg", "", "draw the graph in this SVG `file`")
	c.Flags().StringVar(&f.dot, "dot", "", "write the graph to this `file` for Graphviz")
	f.timeout = timeoutFlag(c)
	f.limit = readingFlag(c, userTime)
	return c
}

func (f *graphFlags) run(c *cobra.Command, out *output, file string) error {
	secrets, err := graph.ParseSecrets(partNames(f.withhold))
	if err != nil {
		return err
	}
	if c.Flags().Changed("withhold") && (f.output == "" || secrets == graph.Secrets{}) {
		return errors.New("--withhold needs something to withhold, and -o with the file to write")
	}
	p, err := f.load()
	if err != nil {
		return err
	}
	task, err := loadTask(file)
	if err == nil {
		err = f.checkOutputs(c, file)
	}
	if err != nil {
		return err
	}
	fetched := task.Proofs == nil
	if fetched {
		task.Proofs, err = awaitLog(c.Context(), out, p, f.timeout.Duration, f.limit, func(ctx context.Context, location string) (*entry.TaskProofs, error) {
			return verify.FetchTask(ctx, p, location, task)
		})
		if err != nil {
			return fmt.Errorf("NOT VERIFIED: %w", err)
		}
	}
	check, err := f.checker(c, p, fetched)
	if err != nil {
		return err
	}
	// The whole file comes first, or withholding could hide a verdict that is wrong.
	g, verdict := check(task)
	if shown := graph.Withhold(task, secrets); shown != task {
		if task = shown; verdict == nil {
			g, verdict = check(task)
		}
	}
	if verdict != nil {
		return f.refuse(task, fetched, fmt.Errorf("NOT VERIFIED: %w", verdict))
	}
	if err := errors.Join(f.saveTask(task), saveDrawing(f.svg, g.SVG), saveDrawing(f.dot, g.DOT)); err != nil {
		return err
	}
	f.print(out, g, g.Caveats(p, verifyAdvice.Revocations), fetched)
	return nil
}

func loadTask(file string) (*entry.TaskFile, error) {
	// What is signed sits inside JSON strings, which a change of line ends does not reach.
	text, err := userfile.ReadText(file, entry.MaxTaskFileSize)
	if err != nil {
		return nil, err
	}
	task, err := entry.ParseTaskFile(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return task, nil
}

func (f *graphFlags) checkOutputs(c *cobra.Command, file string) error {
	var paths []string
	for _, o := range []struct {
		flag, path string
		kind       outputKind
	}{{"output", f.output, taskOutput}, {"svg", f.svg, svgOutput}, {"dot", f.dot, dotOutput}} {
		if !c.Flags().Changed(o.flag) {
			continue
		}
		path, err := filepath.Abs(o.path)
		if o.path == "" || err != nil || slices.Contains(paths, path) {
			return fmt.Errorf("--%s needs a file of its own", o.flag)
		}
		paths = append(paths, path)
		if err := o.kind.check(o.path, file, f.file); err != nil {
			return err
		}
	}
	return nil
}

// checker stays offline unless it is given a log. One that was given for the proofs needs no rulings.
func (f *graphFlags) checker(c *cobra.Command, p *policy.Policy, fetched bool) (func(*entry.TaskFile) (*graph.Graph, error), error) {
	if !c.Flags().Changed("log") || (fetched && len(p.Rulers) == 0) {
		return func(task *entry.TaskFile) (*graph.Graph, error) { return graph.Check(p, task) }, nil
	}
	recent, err := f.readRecent(c.Context(), p, f.limit)
	return func(task *entry.TaskFile) (*graph.Graph, error) { return graph.CheckRecent(c.Context(), recent, task) }, err
}

// refuse keeps the proofs that it fetched, since a task that fails with them may be evidence.
func (f *graphFlags) refuse(task *entry.TaskFile, fetched bool, verdict error) error {
	if !fetched || f.output == "" {
		return verdict
	}
	if err := f.saveTask(task); err != nil {
		return errors.Join(verdict, err)
	}
	return fmt.Errorf("%w (the task is saved with its proofs in %s)", verdict, f.output)
}

// saveTask replaces no other task, nor content that the new file lacks: a guard keeps a task's file only for a while.
func (f *graphFlags) saveTask(task *entry.TaskFile) error {
	if f.output == "" {
		return nil
	}
	if earlier, err := loadTask(f.output); err == nil && !graph.Covers(task, earlier) {
		return fmt.Errorf("%s holds another task, or more of this one, which would be lost; write to another file, or remove it", f.output)
	}
	data, err := task.Marshal()
	if err != nil {
		return err
	}
	return durable.WriteFile(f.output, data, 0o600)
}

func saveDrawing(path string, draw func() []byte) error {
	const readable fs.FileMode = 0o644 // It holds no prompt, argument or result.
	if path == "" {
		return nil
	}
	return durable.WriteFile(path, draw(), readable)
}

func (f *graphFlags) print(out *output, g *graph.Graph, notes []string, fetched bool) {
	out.line("%s", verifiedWord(g.Simulated))
	for _, fact := range g.Facts() {
		out.paragraph(fmt.Sprintf("  %-13s", fact.Name), "%s", fact.Text)
	}
	out.line("Nodes")
	for i, n := range g.Nodes {
		label, after := g.Label(i), ""
		if i > 0 && !slices.Equal(n.Parents, []int{i - 1}) {
			var parents []string
			for _, parent := range n.Parents {
				parents = append(parents, strconv.Itoa(parent))
			}
			after = " (after " + explain.ListOrNothing(parents) + ")"
		}
		out.line("  %4d %s%s", i, label.Heading(), after)
		for _, line := range label.Lines {
			out.paragraph("         ", "%s", line)
		}
	}
	if len(g.NotReplayed) > 0 {
		out.line("Not replayed")
	}
	for _, sentence := range g.NotReplayed {
		out.paragraph("  - ", "%s", sentence)
	}
	for _, note := range notes {
		out.paragraph("", "%s", note)
	}
	files := slices.DeleteFunc([]string{f.output, f.svg, f.dot}, func(path string) bool { return path == "" })
	if len(files) > 0 {
		out.line("Wrote %s.", explain.ListOrNothing(files))
	}
	if fetched && f.output == "" {
		out.line("The proofs came from the log. Save them with -o, to check this task offline.")
	}
	out.object(struct {
		Verified bool     `json:"verified"`
		Notes    []string `json:"notes"`
		Files    []string `json:"files"`
		*graph.Graph
	}{true, notes, files, g})
}
