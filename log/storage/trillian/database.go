package trillian

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log/internal/engine"
	"github.com/rollcall-log/rollcall/log/internal/tile"
	"github.com/rollcall-log/rollcall/log/storage"
)

// schema is one message, and so one transaction. Its lock keeps two front ends from making a table at once.
// Of a tile only the widest form is kept, since the others are its prefixes.
const schema = `
SELECT pg_advisory_xact_lock(hashtext('rollcall_v1'));
CREATE TABLE IF NOT EXISTS rollcall_v1_logs (
	tree BIGINT PRIMARY KEY, origin TEXT NOT NULL UNIQUE, size BIGINT NOT NULL, root BYTEA NOT NULL CHECK (length(root) = 32));
CREATE TABLE IF NOT EXISTS rollcall_v1_tiles (
	tree BIGINT NOT NULL, level BIGINT NOT NULL, n BIGINT NOT NULL, hashes BYTEA NOT NULL, PRIMARY KEY (tree, level, n));
CREATE TABLE IF NOT EXISTS rollcall_v1_files (
	tree BIGINT NOT NULL, path TEXT NOT NULL, content BYTEA NOT NULL, PRIMARY KEY (tree, path))`

const (
	maxConnections = 8
	// maxRaces bounds how often an update may lose to other front ends before it pauses.
	maxRaces = 8
)

// A database has what Trillian lacks. Every change is one statement, so a front end that dies holds no lock.
type database struct {
	pool    *pgxpool.Pool
	secrets engine.Secrets
	// id is the tree's.
	id int64
}

func openPostgreSQL(ctx context.Context, cfg storage.Database) (*database, error) {
	db := &database{secrets: engine.Secrets{string(cfg.Password)}}
	// All that variables such as PGSSLMODE could change is set here or below.
	uri := url.URL{Scheme: "postgresql", Host: cfg.Address, Path: cfg.Name, User: url.User(cfg.User), RawQuery: "sslmode=disable&passfile="}
	c, err := pgxpool.ParseConfig(uri.String())
	if err != nil {
		return nil, fmt.Errorf("the settings for PostgreSQL: %w", db.secrets.Hide(err))
	}
	c.MaxConns, c.ConnConfig.Password, c.ConnConfig.ConnectTimeout = maxConnections, string(cfg.Password), 5*time.Second
	c.ConnConfig.RuntimeParams["application_name"], c.ConnConfig.RuntimeParams["default_transaction_isolation"] = "rollcall", "read committed"
	if cfg.TLS != nil {
		c.ConnConfig.TLSConfig = cfg.TLS.Clone()
		c.ConnConfig.TLSConfig.ServerName, _, _ = net.SplitHostPort(cfg.Address)
	}
	if db.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), c); err != nil {
		return nil, db.failed(err)
	}
	if err := db.prepare(ctx, cfg.Address); err != nil {
		db.pool.Close()
		return nil, err
	}
	return db, nil
}

func (db *database) prepare(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var fsync, commit string
	var made bool
	err := db.pool.QueryRow(ctx, "SELECT current_setting('fsync'), current_setting('synchronous_commit'), to_regclass('rollcall_v1_files') IS NOT NULL").
		Scan(&fsync, &commit, &made)
	if err == nil && (fsync == "off" || commit == "off") {
		return fmt.Errorf("PostgreSQL at %s could lose what it has acknowledged in a crash; turn fsync and synchronous_commit on", address)
	}
	if err == nil && !made {
		_, err = db.pool.Exec(ctx, schema)
	}
	// The classes are those of a wrong login, an unknown database and a missing right.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && (strings.HasPrefix(refusal.Code, "28") || refusal.Code == "3D000" || refusal.Code == "42501") {
		return fmt.Errorf("PostgreSQL at %s refuses; check the user and the password, and that the database exists and that user may make tables in it: %w",
			address, db.secrets.Hide(refusal))
	}
	return db.failed(err)
}

func (db *database) failed(err error) error { return db.secrets.Temporary("PostgreSQL", err) }

// row runs a statement that gives at most one row, and leaves the values as they are if it gives none.
func (db *database) row(ctx context.Context, statement string, args []any, values ...any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := db.pool.QueryRow(ctx, statement, args...).Scan(values...); !errors.Is(err, pgx.ErrNoRows) {
		return db.failed(err)
	}
	return nil
}

// treeOf returns 0 for a new log.
func (db *database) treeOf(ctx context.Context, origin string) (id int64, err error) {
	err = db.row(ctx, "SELECT tree FROM rollcall_v1_logs WHERE origin = $1", []any{origin}, &id)
	return id, err
}

// claim gives a tree to a log that has none, and returns the one that it has then.
func (db *database) claim(ctx context.Context, origin string, tree int64) (int64, error) {
	empty := tile.Fold(nil)
	if err := db.row(ctx, "INSERT INTO rollcall_v1_logs VALUES ($1, $2, 0, $3) ON CONFLICT DO NOTHING", []any{tree, origin, empty[:]}); err != nil {
		return 0, err
	}
	id, err := db.treeOf(ctx, origin)
	if err == nil && id == 0 {
		return 0, fmt.Errorf("the tree %d in Trillian holds another log; name an empty one, or none to have one made", tree)
	}
	return id, err
}

// head returns that of the stored tiles.
func (db *database) head(ctx context.Context) (head entry.Head, err error) {
	var root []byte
	if err := db.row(ctx, "SELECT size, root FROM rollcall_v1_logs WHERE tree = $1", []any{db.id}, &head.Size, &root); err != nil {
		return head, err
	}
	if copy(head.Root[:], root) != sha256.Size {
		return head, fmt.Errorf("PostgreSQL no longer has the row of the tree %d; restore it from the newest copy", db.id)
	}
	return head, nil
}

// advance stores new tiles, unless another front end has moved the head on. It returns the size that is stored.
func (db *database) advance(ctx context.Context, from uint64, to entry.Head, tiles map[tile.ID][]byte) (uint64, error) {
	var levels, indexes []uint64
	var contents [][]byte
	for id, data := range tiles {
		levels, indexes, contents = append(levels, id.Level), append(indexes, id.Index), append(contents, data)
	}
	if err := db.row(ctx, `
		WITH moved AS (UPDATE rollcall_v1_logs SET size = $3, root = $4 WHERE tree = $1 AND size = $2 RETURNING tree)
		INSERT INTO rollcall_v1_tiles SELECT moved.tree, new.* FROM moved, unnest($5::BIGINT[], $6::BIGINT[], $7::BYTEA[]) AS new
		ON CONFLICT (tree, level, n) DO UPDATE SET hashes = excluded.hashes`,
		[]any{db.id, from, to.Size, to.Root[:], levels, indexes, contents}); err != nil {
		return 0, err
	}
	head, err := db.head(ctx)
	return head.Size, err
}

func (db *database) tile(ctx context.Context, id tile.ID) (data []byte, err error) {
	err = db.row(ctx, "SELECT substring(hashes FOR $4::INT) FROM rollcall_v1_tiles WHERE tree = $1 AND level = $2 AND n = $3",
		[]any{db.id, id.Level, id.Index, id.MaxSize()}, &data)
	if err == nil && len(data) < id.MaxSize() {
		return nil, missing(id.Path())
	}
	return data, err
}

// file returns nil if there is none.
func (db *database) file(ctx context.Context, path string) (data []byte, err error) {
	err = db.row(ctx, "SELECT substring(content FOR $3::INT) FROM rollcall_v1_files WHERE tree = $1 AND path = $2", []any{db.id, path, engine.MaxFileSize + 1}, &data)
	return data, err
}

func (db *database) Update(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	for range maxRaces {
		old, err := db.file(ctx, path)
		if err != nil {
			return err
		}
		data, err := change(old)
		if err != nil || data == nil {
			return err
		}
		var swapped bool
		if err := db.row(ctx, `
			INSERT INTO rollcall_v1_files AS f VALUES ($1, $2, $3)
			ON CONFLICT (tree, path) DO UPDATE SET content = excluded.content WHERE f.content = $4 RETURNING TRUE`,
			[]any{db.id, path, data, old}, &swapped); err != nil || swapped {
			return err
		}
	}
	return db.failed(fmt.Errorf("other front ends keep changing %s", path))
}
