package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/statement"
	"github.com/rollcall-log/rollcall/policy"
)

func planCommand(out *output) *cobra.Command {
	return family("plan", "Write, sign, countersign or show a monitoring plan", newPlanCommand(out),
		signPlanCommand(out, "sign", "provider"), signPlanCommand(out, "countersign", "verifier"), showPlanCommand(out))
}

func newPlanCommand(out *output) *cobra.Command {
	var service, target string
	c := &cobra.Command{
		Use:   "new --service NAME -o FILE",
		Short: "Write a draft to edit",
		Args:  arguments(0),
		RunE: func(*cobra.Command, []string) error {
			if err := entry.CheckName(service); err != nil {
				return fmt.Errorf("--service: %w", err)
			}
			if err := saveStatement(target, statement.DraftPlan(service)); err != nil {
				return err
			}
			out.line("Edit %s. Then the provider runs \"rollcall plan sign\", and a verifier \"rollcall plan countersign\".", target)
			out.object(fields{"file": target})
			return nil
		},
	}
	required(c, &service, "service", "the service's `name`")
	required(c, &target, "output", "the `file` to write")
	return c
}

func signPlanCommand(out *output, verb, party string) *cobra.Command {
	var keyFile, target string
	c := &cobra.Command{
		Use:   verb + " FILE --key FILE [--policy FILE] -o FILE",
		Short: "Sign a plan as its " + party,
		Long: `Shows the plan, and writes a copy with your signature added. Either party may go first. An existing file is
never overwritten.`,
		Args: arguments(1),
	}
	required(c, &keyFile, "key", "the "+party+"'s private key `file`")
	required(c, &target, "output", "the `file` to write")
	loadPolicy := signersFlag(c)
	c.RunE = func(_ *cobra.Command, args []string) error {
		p, err := loadPolicy()
		if err != nil {
			return err
		}
		plan, err := loadStatement(args[0], statement.MaxPlanSize, statement.ParsePlan)
		if err != nil {
			return err
		}
		key, err := keyfile.Load(keyFile)
		if err != nil {
			return err
		}
		earlier, sign := plan.Provider, plan.SignAsProvider
		if party == "verifier" {
			earlier, sign = plan.Verifier, plan.SignAsVerifier
		}
		if earlier != nil && earlier.Key != entry.PublicKeyOf(key.Private) {
			return fmt.Errorf(`key %v has already signed it as the %s. The provider uses "sign" and the verifier "countersign"; `+
				`to replace a signer, first remove its lines under "signatures"`, earlier.Key, party)
		}
		if err := sign(key.Private); err != nil {
			return err
		}
		if err := checkSigners(p, plan); err != nil {
			return err
		}
		if err := saveStatement(target, statement.MarshalPlan(plan)); err != nil {
			return err
		}
		printPlan(out, plan, p != nil)
		out.line("Wrote %s.", target)
		out.object(planResult(plan, p != nil, target))
		return nil
	}
	return c
}

func showPlanCommand(out *output) *cobra.Command {
	c := &cobra.Command{
		Use:   "show FILE [--policy FILE]",
		Short: "Check a plan and the signatures that it has, and show its terms",
		Args:  arguments(1),
	}
	loadPolicy := signersFlag(c)
	c.RunE = func(_ *cobra.Command, args []string) error {
		p, err := loadPolicy()
		if err != nil {
			return err
		}
		plan, err := loadStatement(args[0], statement.MaxPlanSize, statement.ParsePlan)
		if err != nil {
			return err
		}
		if err := checkSigners(p, plan); err != nil {
			return err
		}
		printPlan(out, plan, p != nil)
		out.object(planResult(plan, p != nil, args[0]))
		if p != nil && !signedByBoth(plan) {
			return &exit{status: exitNotEstablished}
		}
		return nil
	}
	return c
}

func signedByBoth(plan *entry.Plan) bool { return plan.Provider != nil && plan.Verifier != nil }

func planResult(plan *entry.Plan, signersChecked bool, file string) fields {
	return fields{"digest": plan.Digest(), "terms": plan, "file": file,
		"signed": signedByBoth(plan), "trusted": signersChecked && signedByBoth(plan)}
}

// checkSigners holds those who have signed so far against the policy, if there is one.
func checkSigners(p *policy.Policy, plan *entry.Plan) error {
	if p == nil {
		return nil
	}
	switch s := p.Service(plan.Service); {
	case s == nil:
		return failure(fmt.Errorf("the plan is for the service %q, which your policy does not name", plan.Service))
	case plan.Provider != nil && !s.HasProvider(plan.Provider.Key, endOfLog):
		return unlisted("provider", plan.Provider.Key, "providers")
	case plan.Verifier != nil && !p.HasPlanVerifier(plan.Verifier.Key, endOfLog):
		return unlisted("verifier", plan.Verifier.Key, "plan_verifiers")
	}
	return nil
}

func printPlan(out *output, plan *entry.Plan, signersChecked bool) {
	out.line("Monitoring plan %v\nService     %q", plan.Digest(), plan.Service)
	printTerms(out, "", plan)
	for _, q := range plan.Questions {
		out.line("Question    %q: %#q", q.Name, q.Text)
	}
	signer := func(c *entry.Consent, command string) string {
		if c == nil {
			return fmt.Sprintf(`has not signed; a guard refuses the plan until "rollcall plan %s"`, command)
		}
		return "signed with key " + c.Key.String()
	}
	out.line("Provider    %s\nVerifier    %s", signer(plan.Provider, "sign"), signer(plan.Verifier, "countersign"))
	switch {
	case plan.Provider == nil && plan.Verifier == nil:
	case signersChecked:
		out.line("Your policy lists each key that has signed, in that role.")
	default:
		out.line("Whose keys these are was not checked; give --policy for that.")
	}
}

// printTerms leaves out the questions, which an audit shows with their counts.
func printTerms(out *output, indent string, plan *entry.Plan) {
	out.line("%sTraffic     %s; %s; %s", indent, scope("APIs", plan.APIs), scope("models", plan.Models), scope("outcomes", plan.Outcomes))
	out.line("%sReads       the %s", indent, strings.Join(plan.Reads(), " and the "))
	out.line("%sClassifier  %q, by the method %q", indent, plan.Classifier.Name, plan.Method)
	out.line("%s            %s", indent, bindingMeaning(plan.Classifier.Binding))
	if plan.Classifier.Digest != (entry.Hash{}) {
		out.line("%s            digest %v", indent, plan.Classifier.Digest)
	}
	if plan.Method == entry.MethodChat && plan.Classifier.Binding == entry.Asserted {
		out.line("%s            The text that it reads leaves the enclave, and its answers can be made up.", indent)
	}
	out.line("%sReleases    counts of yes, in steps of %d exchanges", indent, plan.MinGroup)
}

func scope[T any](what string, items []T) string {
	if len(items) == 0 {
		return "all " + what
	}
	return what + " " + quoted(items)
}

func quoted[T any](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprintf("%q", fmt.Sprint(item))
	}
	return strings.Join(words, ", ")
}
