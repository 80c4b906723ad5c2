package guard_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/guard"
	collateral "github.com/rollcall-log/rollcall/internal/collateral/folder"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func (f folder) bundle(text string) ([]byte, error) {
	if err := f.declare(text).Save(filepath.Join(string(f), "guard.declaration")); err != nil {
		return nil, err
	}
	return guard.Bundle(f.write("guard.yaml", text))
}

func editBundle(bundle []byte, edits ...func(map[string]any)) []byte {
	var fields map[string]any
	if err := json.Unmarshal(bundle, &fields); err != nil {
		panic(err)
	}
	for _, edit := range edits {
		edit(fields)
	}
	return testkit.Must(json.Marshal(fields))
}

func set(field string, value any) func(map[string]any) {
	return func(fields map[string]any) { fields[field] = value }
}

func editText(old, replacement string) func(map[string]any) {
	return func(fields map[string]any) {
		text := testkit.Must(base64.StdEncoding.DecodeString(fields["config"].(string)))
		fields["config"] = bytes.Replace(text, []byte(old), []byte(replacement), 1)
	}
}

func TestBundleStandsAloneAndLeavesNothing(t *testing.T) {
	f, temporary := newFolder(t), t.TempDir()
	bundle := testkit.Must(f.bundle("\ufeff" + strings.ReplaceAll(requiredKeys, "\n", "\r\n") + "hide_configuration: true\n"))
	check(t, os.RemoveAll(string(f)))
	t.Setenv("TMPDIR", temporary)
	config, declared, err := guard.OpenBundle(bundle)
	check(t, err)
	check(t, config.Matches(declared))
	_, _, err = guard.OpenBundle(editBundle(bundle, set("declaration", "")))
	wantError(t, err, "rollcall declare")
	if left := testkit.Must(os.ReadDir(temporary)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestBundleOpensNoPathThatItNames(t *testing.T) {
	f := newFolder(t)
	bundle := testkit.Must(f.bundle(requiredKeys))
	for field, name := range map[string]string{"log_policy": "log.policy", "enrolment_key": "enrolment.key", "declaration": "guard.declaration"} {
		// The named file is there and would do.
		_, _, err := guard.OpenBundle(editBundle(bundle, set(field, ""), editText(name, filepath.Join(string(f), name))))
		wantError(t, err, "rollcall-bundle-", field)
	}
}

func TestMalformedBundles(t *testing.T) {
	bundle := testkit.Must(newFolder(t).bundle(requiredKeys))
	naming := editText("tee:", "collateral: /etc\ntee:")
	holding := func(files ...[]byte) []byte {
		return editBundle(bundle, naming, set("collateral", map[string]any{"files": files}))
	}
	for _, c := range []struct {
		bundle []byte
		says   string
	}{
		{nil, "sent no rollcall-bundle/1"},
		{bundle[:len(bundle)/2], "sent no rollcall-bundle/1"},
		{editBundle(bundle, set("format", "rollcall-bundle/2")), "guard's release"},
		{editBundle(bundle, set("../extra", "")), "guard's release"},
		{editBundle(bundle, set("config", make([]byte, 1<<20+1))), "over the limit"},
		{editBundle(bundle, editText("tee:", "gpu_helper: /bin/sh\ntee:")), "bundle's configuration: line 7"},
		{editBundle(bundle, naming), "must hold collateral"},
		{holding(), "holds no collateral"},
		{holding([]byte("PRIVATE+KEY")), "private key"},
		{holding(make([]byte, 1<<20+1)), "over the limit"},
		{holding(slices.Repeat([][]byte{{1}}, 200)...), "200 files"},
	} {
		_, _, err := guard.OpenBundle(c.bundle)
		wantError(t, err, c.says)
	}
}

func TestTheLargestBundle(t *testing.T) {
	bundle := padded(string(testkit.Must(newFolder(t).bundle(requiredKeys))), 8<<20)
	config, declared, err := guard.OpenBundle([]byte(bundle))
	check(t, err)
	check(t, config.Matches(declared))
	_, _, err = guard.OpenBundle([]byte(bundle + "\n"))
	wantError(t, err, "over the limit of 8388608")
}

func TestHostLearnsWhatIsWrongBeforeServingABundle(t *testing.T) {
	f := newFolder(t)
	_, err := guard.Bundle(f.write("guard.yaml", requiredKeys))
	wantError(t, err, "there is no declaration")

	text, files := requiredKeys+"collateral: vendor\n", map[string][]byte{}
	_, err = f.bundle(text)
	wantError(t, err, "read the collateral")
	_, err = guard.Bundle(f.write("guard.yaml", requiredKeys+"window: 1\n"))
	wantError(t, err, "differs from declaration")

	for i := range 7 {
		files[fmt.Sprint(i, ".der")] = make([]byte, 1<<20)
	}
	check(t, collateral.Write(filepath.Join(string(f), "vendor"), files, time.Time{}))
	_, err = f.bundle(text)
	wantError(t, err, "over the limit of 8388608")
}

func FuzzOpenBundle(f *testing.F) {
	f.Add(testkit.Must(newFolder(f).bundle(requiredKeys)))
	f.Fuzz(func(t *testing.T, bundle []byte) {
		if config, declared, err := guard.OpenBundle(bundle); err == nil && (config.Log() == nil || declared.Entry == nil) {
			t.Error("a part is missing")
		}
	})
}
