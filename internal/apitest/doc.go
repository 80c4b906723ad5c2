// Package apitest holds the exported Go API against api/go.txt, and JSON fields against api/json.txt. Those files are
// text, unlike a compiler's export data, so any version of Go reads them and a change to them can be reviewed.
package apitest
