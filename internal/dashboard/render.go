package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

//go:embed static templates
var files embed.FS

var functions = template.FuncMap{
	"count":    func(n any) string { return count(unsigned(n)) },
	"plural":   func(n any, noun string) string { return plural(unsigned(n), noun) },
	"moment":   explain.Moment,
	"ago":      ago,
	"field":    func(t time.Time) string { return t.UTC().Format(fieldLayout) },
	"sentence": sentence,
	"tickets":  ticketList,
	"entries":  func(indexes []uint64) string { return listed(indexes, index) },
	"gloss":    func(code any) gloss { return glossOf(audit.Code(fmt.Sprint(code))) },
	"badge":    func(t tone, text string) badge { return badge{t, text} },
	"legend":   func() []look { return looks[1:] },
	"binding":  bindingBadge,
	"within":   func(v *visit, item any) any { return struct{ V, Item any }{v, item} },
}

// unsigned takes a count of any integer type, since a template cannot convert one.
func unsigned(n any) uint64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[uint64]()).Uint() }

// templates has each page, inside the layout.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // The pattern is well formed.
	all := map[string]*template.Template{}
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

// render writes nothing unless all of the page can be made.
func render(w http.ResponseWriter, v *visit, name string) error {
	var page bytes.Buffer
	if err := templates()[name].Execute(&page, v); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(v.status)
	_, _ = w.Write(visible(page.Bytes())) // The reader has gone.
	return nil
}

// visible spells out the characters that cannot be seen. The templates have none, and in a name they could hide or
// reverse the words around it.
func visible(page []byte) []byte {
	out := make([]byte, 0, len(page))
	for _, r := range string(page) {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
		} else {
			out = append(out, strings.Trim(strconv.QuoteRune(r), "'")...)
		}
	}
	return out
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	data, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
}
