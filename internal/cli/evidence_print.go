package cli

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/internal/evidencefile"
)

var platformTitles = map[string]string{"nitro": "AWS Nitro Enclaves", "sev-snp": "AMD SEV-SNP", "tdx": "Intel TDX", "h100": "NVIDIA H100", "simulated": "SIMULATED"}

// registerMeaning has the registers in the order in which to show them.
var registerMeaning = []claims.Fact{
	{Name: "pcr0", Value: "whole image"}, {Name: "pcr1", Value: "kernel"}, {Name: "pcr2", Value: "application"},
	{Name: "launch_digest", Value: "initial memory"}, {Name: "guest_policy", Value: "launch options"}, {Name: "host_data", Value: "set by the host"},
	{Name: "mrtd", Value: "initial firmware"}, {Name: "rtmr0", Value: "firmware settings"}, {Name: "rtmr1", Value: "kernel"},
	{Name: "rtmr2", Value: "command line, initrd"}, {Name: "rtmr3", Value: "application"}, {Name: "mrconfigid", Value: "set by the host"},
	{Name: "digest", Value: "program"},
}

func printExplanation(out *output, x evidencefile.Explanation, policyName string) {
	title := platformTitles[x.Platform] + " evidence"
	if x.Simulated && x.Authentic {
		title += " (SIMULATED)"
	}
	switch {
	case !x.Authentic && len(x.Problems) == 0:
		out.paragraph("", "%s: PASSES, only because %s allows it. It is unsigned.", title, policyName)
	case !x.Authentic:
		out.paragraph("", "%s: FAILS. It is not shown to be authentic, so believe nothing that it says.", title)
	case len(x.Problems) > 0:
		out.paragraph("", "%s: FAILS. It is authentic, but %s does not accept it.", title, policyName)
	default:
		out.paragraph("", "%s: PASSES. It is authentic, and %s has no problem with it.", title, policyName)
	}
	if x.Simulated {
		out.line(simulatedWarning)
	}
	out.line("The file %q was judged as of %s.", x.File, moment(x.JudgedAt))
	printList(out, "Problems", x.Problems)
	if x.Devices == nil {
		printDocument(out, x)
	}
	for i, device := range x.Devices {
		out.line("\n== GPU %d of %d ==", i+1, len(x.Devices))
		printDocument(out, device)
	}
	if x.PolicyLine != "" && len(x.Problems) == 0 {
		out.line("\nAdd --policy-lines for the lines that would approve this measurement.")
	}
}

func printDocument(out *output, x evidencefile.Explanation) {
	var measurement, machine []claims.Fact
	for _, r := range registerMeaning {
		measurement = append(measurement, claims.Fact{Name: r.Name + " (" + r.Value + ")", Value: x.Registers[r.Name]})
	}
	add := func(name, value string) { machine = append(machine, claims.Fact{Name: name, Value: value}) }
	// A GPU's evidence does not tell its mode.
	if x.Debug {
		add("debug mode", "ON")
	} else if len(x.Registers) > 0 {
		add("debug mode", "off")
	}
	add("chip", cmp.Or(x.Chip, "not named"))
	add("security versions", describeVersions(x.Firmware))
	add("firmware status", strings.Join(append([]string{x.Firmware.Status}, x.Firmware.Advisories...), ", "))
	if since := x.Firmware.OutdatedSince; !since.IsZero() {
		add("lacks an update of", since.UTC().Format(time.DateOnly))
	}
	if !x.Time.IsZero() {
		add("made", moment(x.Time))
	}
	add("user data", textOrHex(x.UserData))
	add("nonce", textOrHex(x.Nonce))

	unverified := ""
	if !x.Authentic {
		unverified = " (unverified)"
	}
	printFacts(out, "Measurement of the code"+unverified, measurement)
	printFacts(out, "Machine and challenge"+unverified, machine)
	printList(out, "Checked", x.Checked)
	if !x.ValidUntil.IsZero() {
		out.line("  All of these hold from %s to %s.", moment(x.ValidFrom), moment(x.ValidUntil))
	}
	printList(out, "Not checked", x.NotChecked)
	printFacts(out, "Details"+unverified, x.Facts)
}

// printFacts leaves out what has no value. It does not wrap, so that a value can be copied.
func printFacts(out *output, heading string, facts []claims.Fact) {
	facts = slices.DeleteFunc(slices.Clone(facts), func(f claims.Fact) bool { return f.Value == "" })
	if len(facts) == 0 {
		return
	}
	out.line("\n%s", heading)
	width := len(slices.MaxFunc(facts, func(a, b claims.Fact) int { return len(a.Name) - len(b.Name) }).Name)
	for _, f := range facts {
		out.line("  %-*s  %s", width, f.Name, strings.ReplaceAll(f.Value, "\n", `\n`))
	}
}

// textOrHex quotes the bytes if they are plain text.
func textOrHex(digits string) string {
	data, _ := hex.DecodeString(digits) // We encoded them.
	if text := string(data); text != "" && utf8.ValidString(text) && strings.TrimFunc(text, unicode.IsPrint) == "" {
		return strconv.Quote(text)
	}
	return digits
}

func describeVersions(f claims.Firmware) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(f.Versions)) {
		parts = append(parts, fmt.Sprintf("%s %d", name, f.Versions[name]))
	}
	if f.Family != "" {
		return f.Family + ": " + strings.Join(parts, ", ")
	}
	return strings.Join(parts, ", ")
}
