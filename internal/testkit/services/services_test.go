//go:build services

package services

import (
	"strconv"
	"testing"

	"github.com/google/trillian"
)

func TestServiceTrillianKeepsItsTreeThroughACrash(t *testing.T) {
	s := StartTrillian(t)
	id := s.NewTree(t, trillian.TreeType_LOG)
	s.Database.Kill()
	s.Database.Start()
	if got := s.Database.Psql("--command", "SELECT TreeId FROM Trees"); got != strconv.FormatInt(id, 10) {
		t.Errorf("the database has the trees %q, want %d", got, id)
	}
}
