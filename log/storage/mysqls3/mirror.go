package mysqls3

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/logstate"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/log/internal/engine"
)

const (
	// lockSeconds lets MySQL notice that a killed mirror has gone.
	lockSeconds = 2
	// keepAlive is well within silentSeconds.
	keepAlive = silentSeconds * time.Second / 4
)

// A Mirror is storage into which a log is being copied. It checks none of what it is given. While it is open, no
// other mirror and no front end can start there.
type Mirror struct {
	parts parts
	stop  context.CancelFunc

	// session holds the lock. Every change to the tables goes through it, so none is made once the lock is lost.
	mu      sync.Mutex
	session *sql.Conn
}

// mirrorLock names a lock, which all of a server's databases share, in fewer than MySQL's 64 characters.
func mirrorLock(database string) string {
	return fmt.Sprintf("rollcall-mirror-%.16x", sha256.Sum256([]byte(database)))
}

// refuseMirrored keeps a front end from starting on a copy that may yet grow.
func (db *database) refuseMirrored(ctx context.Context, name string) error {
	var free bool
	if err := db.QueryRowContext(ctx, "SELECT IS_FREE_LOCK(?)", mirrorLock(name)).Scan(&free); err != nil || free {
		return db.secrets.Temporary("MySQL", err)
	}
	return fmt.Errorf(`"rollcall mirror" is writing to the database %q; stop it, or wait for its end`, name)
}

// OpenMirror accepts storage that is empty or holds a copy, and none that a front end has ever started on.
// ctx covers only the opening.
func OpenMirror(ctx context.Context, cfg Config) (*Mirror, error) {
	p, err := connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	alive, stop := context.WithCancel(context.WithoutCancel(ctx))
	m := &Mirror{parts: p, stop: stop}
	if err = m.lock(ctx, cfg.MySQL.Name); err == nil {
		go m.holdLock(alive)
		if err = m.checkBucket(ctx); err == nil {
			err = m.claimDatabase(ctx, cfg.MySQL.Name)
		}
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Mirror) lock(ctx context.Context, database string) (err error) {
	var locked bool
	if m.session, err = m.parts.db.Conn(ctx); err == nil {
		err = m.session.QueryRowContext(ctx, "SELECT GET_LOCK(?, ?)", mirrorLock(database), lockSeconds).Scan(&locked)
	}
	if err != nil || locked {
		return m.parts.secrets.Temporary("MySQL", err)
	}
	return fmt.Errorf("another mirror is writing to the database %q; stop it first, or wait %d s if its machine has died", database, silentSeconds)
}

func (m *Mirror) holdLock(ctx context.Context) {
	for sleep.For(ctx, keepAlive) {
		_ = m.exec(ctx, "DO 0") // The next change fails too.
	}
}

func (m *Mirror) exec(ctx context.Context, statement string, args ...any) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, err := m.session.ExecContext(ctx, statement, args...)
	return m.parts.secrets.Temporary("MySQL", err)
}

func (m *Mirror) has(ctx context.Context, file string) (bool, error) {
	_, err := m.ReadFile(ctx, file, engine.MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// refuseServed goes by the file that every front end writes before it takes an entry.
func (m *Mirror) refuseServed(ctx context.Context) error {
	if served, err := m.has(ctx, logstate.Signed); !served {
		return err
	}
	return m.errServed()
}

func (m *Mirror) errServed() error {
	return fmt.Errorf("a log is being served from the bucket %q, or has been, and may have entries of its own; "+
		"copy into an empty database and an unused prefix", m.parts.name)
}

func (m *Mirror) checkBucket(ctx context.Context) error {
	if err := m.refuseServed(ctx); err != nil {
		return err
	}
	if copied, err := m.has(ctx, logstate.Mirror); copied || err != nil {
		return err
	}
	tiles, err := m.parts.list(ctx, "tile/")
	if err != nil {
		return m.parts.explain(err)
	}
	if published, err := m.has(ctx, layout.CheckpointPath); len(tiles) == 0 && !published {
		return err
	}
	return fmt.Errorf("the bucket %q holds another log's files; name an unused prefix", m.parts.name)
}

// claimDatabase ties an empty database to the bucket, so that no mistake in a configuration can pair a copy with
// the database of another log.
func (m *Mirror) claimDatabase(ctx context.Context, database string) error {
	db, here := m.parts.db, path.Join(m.parts.name, m.parts.prefix)
	var ours, tesseras int
	if err := db.QueryRowContext(ctx, `SELECT COALESCE(SUM(LOWER(table_name) = 'rollcallmirrorv1'), 0), COALESCE(SUM(LOWER(table_name) = 'seqcoord'), 0)
		FROM information_schema.tables WHERE table_schema = DATABASE()`).Scan(&ours, &tesseras); err != nil {
		return db.secrets.Temporary("MySQL", err)
	}
	if ours == 0 && tesseras > 0 {
		return fmt.Errorf("the database %q holds another log; name an empty one", database)
	}
	if err := m.exec(ctx, "CREATE TABLE IF NOT EXISTS RollcallMirrorV1 (id INT PRIMARY KEY, bucket VARBINARY(1024) NOT NULL)"); err != nil {
		return err
	}
	if err := m.exec(ctx, "INSERT IGNORE INTO RollcallMirrorV1 VALUES (0, ?)", here); err != nil {
		return err
	}
	var there string
	if err := db.QueryRowContext(ctx, "SELECT bucket FROM RollcallMirrorV1 WHERE id = 0").Scan(&there); err != nil {
		return db.secrets.Temporary("MySQL", err)
	}
	if there != here {
		return fmt.Errorf("the database %q belongs with the bucket and prefix %q; name those, or an empty database", database, there)
	}
	// This makes Tessera's tables, and checks their version. Its own copier would retry every failure in silence.
	_, err := tessera.NewMigrationTarget(ctx, m.parts.driver, tessera.NewMigrationOptions())
	return db.secrets.Temporary("start Tessera on MySQL and S3", err)
}

// ReadFile makes the copy a log's source.
func (m *Mirror) ReadFile(ctx context.Context, file string, limit int) ([]byte, error) {
	return m.parts.ReadFile(ctx, file, limit)
}

// Put creates or replaces a file.
func (m *Mirror) Put(ctx context.Context, file string, data []byte) error {
	_, err := m.parts.client.PutObject(ctx, m.parts.object(file, data))
	return m.parts.explain(err)
}

// RemoveAll removes the files in a folder that has at most 1,000.
func (m *Mirror) RemoveAll(ctx context.Context, dir string) error {
	keys, err := m.parts.list(ctx, dir+"/")
	for i := 0; i < len(keys) && err == nil; i++ {
		_, err = m.parts.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &m.parts.name, Key: keys[i]})
	}
	return m.parts.explain(err)
}

// Fence makes the storage refuse front ends and their entries, also after a crash, until Settle.
func (m *Mirror) Fence(ctx context.Context) error {
	if err := m.refuseServed(ctx); err != nil {
		return err
	}
	tiled, _, err := m.parts.db.sizes(ctx)
	if err != nil {
		return err
	}
	if err := m.exec(ctx, "UPDATE SeqCoord SET next = ? WHERE id = 0 AND next = ?", fenced, tiled); err != nil {
		return err
	}
	// A front end that was starting when the lock was taken may have got in first, and then keeps the storage.
	if served, err := m.has(ctx, logstate.Signed); err != nil {
		return err
	} else if served {
		return errors.Join(m.errServed(), m.exec(ctx, "UPDATE SeqCoord SET next = ? WHERE id = 0 AND next = ?", tiled, fenced))
	}
	if _, ordered, err := m.parts.db.sizes(ctx); err != nil || ordered == fenced {
		return err
	}
	return errors.New("the database has entries that no mirror put there; copy into an empty one")
}

// Settle lets front ends go on from a head whose files are all in the bucket.
func (m *Mirror) Settle(ctx context.Context, head entry.Head) error {
	if err := m.refuseServed(ctx); err != nil {
		return err
	}
	tiled, ordered, err := m.parts.db.sizes(ctx)
	if err == nil && ordered != fenced && tiled != head.Size {
		err = m.Fence(ctx) // The bucket has the copy already, and the database is new.
	}
	if err != nil {
		return err
	}
	return m.exec(ctx, "UPDATE IntCoord i, SeqCoord s SET i.seq = ?, i.rootHash = ?, s.next = ? WHERE i.id = 0 AND s.id = 0 AND s.next = ?",
		head.Size, head.Root[:], head.Size, fenced)
}

// Close releases the storage, and lifts no fence.
func (m *Mirror) Close() error {
	if m.session != nil {
		// Hanging up releases the lock too, but MySQL may take a moment to notice.
		_ = m.exec(context.Background(), "DO RELEASE_ALL_LOCKS()")
		_ = m.session.Close()
	}
	m.stop()
	return m.parts.Close()
}
