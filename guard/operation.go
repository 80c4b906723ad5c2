package guard

import (
	"time"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// operation is the part of a configuration that says how a guard is run, and not what it checks.
type operation struct {
	drain time.Duration
}

var operationKeys = []string{"drain"}

func (c *Config) loadOperation(doc yamlfile.Value) {
	c.drain = doc.Get("drain").Duration(30*time.Second, 100*time.Millisecond, day)
}
