package ingest

import "github.com/rollcall-log/rollcall/entry"

// A gist is what the index needs of a well-signed entry. It costs little memory beyond the leaf.
type gist struct {
	*entry.Entry
	// tickets stand in for a batch's records.
	tickets []run
	// isNew is true if the written index is known to lack the entry.
	isNew bool
}

// gistOf takes the records out of a batch.
func gistOf(e *entry.Entry) *gist {
	g := &gist{Entry: e}
	if b, ok := e.Body.(*entry.Batch); ok {
		g.tickets, b.Records = runsOf(b.Records), nil
	}
	return g
}

// An update is changes to the index that are not yet written. It sees its own.
type update struct {
	index  *index
	values map[string][]byte
	cursor
}

func (u *update) get(key string) ([]byte, error) {
	if value, ok := u.values[key]; ok {
		return value, nil
	}
	return u.index.get(key)
}

func (u *update) locate(id entry.Hash) (*location, error) {
	if value, ok := u.values[entryKey(id)]; ok {
		return parseLocation(value)
	}
	return u.index.locate(id)
}

// add indexes the entry at the cursor, and returns where it first occurs.
func (u *update) add(e *gist) (uint64, error) {
	if !e.isNew || u.values[entryKey(e.ID)] != nil {
		if first, err := u.locate(e.ID); err != nil {
			return 0, err
		} else if first != nil {
			return first.Index, nil
		}
	}
	here := location{Index: u.Head.Size}
	if e.Understood() == nil {
		if err := u.interpret(e, &here); err != nil {
			return 0, err
		}
	}
	u.values[entryKey(e.ID)] = here.marshal()
	return here.Index, nil
}

// interpret records what an entry means for later ones. It goes by the log alone, never by who is admitted
// today, so that a rebuilt index is the same.
func (u *update) interpret(e *gist, here *location) error {
	var parent *location
	if ref, ok := referenceOf(e.Entry); ok {
		var err error
		if parent, err = u.locate(ref.id); err != nil || !ref.namesA(parent) || parent.Key != ref.signer {
			return err
		}
	}
	switch body := e.Body.(type) {
	case *entry.Nonce:
		u.Nonce, u.HasNonce = here.Index, true
	case *entry.Declaration:
		here.Role, here.Key, here.Service = entry.TypeDeclaration, body.EnrolmentKey, serviceID(body.Service)
		u.values[enrolmentKeyKey(body.Service, body.EnrolmentKey)] = []byte{1}
	case *entry.Blob:
		here.Role = entry.TypeBlob
	case *entry.Ruling:
		if !body.Revokes {
			u.putApproval(body, e.Signers[0], here.Index)
		}
	case *entry.Enrolment:
		here.Role, here.Key, here.Declaration, here.Service = entry.TypeEnrolment, e.Signers[0], parent.Index, parent.Service
	case *entry.Batch:
		putTickets(u.values, body.Instance, e.tickets, here.Index)
		if body.Final {
			if earlier, err := u.get(finalKey(body.Instance)); err != nil || earlier != nil {
				return err
			}
			u.values[finalKey(body.Instance)] = number(body.Admitted)
		}
	}
	return nil
}
