// Package apitest holds the exported Go API against api/go.txt. That file is text, unlike a compiler's export data, so
// any version of Go reads it and a change to it can be reviewed.
package apitest
