package mysqls3

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/transparency-dev/tessera/storage/aws"

	"github.com/rollcall-log/rollcall/log/internal/engine"
	"github.com/rollcall-log/rollcall/log/storage"
)

const (
	maxConnections = 8
	dialTimeout    = 5 * time.Second
	queryTimeout   = 30 * time.Second
	// A front end that dies without closing its connections would keep its row locks, and so stop all others. MySQL
	// ends a connection that is silent for this many seconds, which is more than a transaction of Tessera's may last.
	silentSeconds = 12
	minPacketSize = 2 * maxRowSize

	// fenced, as the next index, makes Tessera refuse every leaf as if it had a vast backlog.
	fenced = math.MaxInt64
)

// The queries below are for this version of Tessera's tables. With another, this does not compile.
var _ = [1]struct{}{}[aws.SchemaCompatibilityVersion-1]

// The driver would print to standard error. Whatever matters also comes back as an error.
var silenceDriver = sync.OnceFunc(func() { _ = mysql.SetLogger(&mysql.NopLogger{}) })

type database struct {
	*sql.DB
	// dsn holds the password.
	dsn     string
	secrets engine.Secrets
	// name is what the driver knows our dialer and TLS settings by.
	name string
	// hangUp ends Tessera's connections too, which it offers no way to close.
	hangUp context.CancelFunc
}

func openMySQL(ctx context.Context, cfg storage.Database, secrets engine.Secrets) (*database, error) {
	silenceDriver()
	open, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	db := &database{secrets: secrets, name: "rollcall" + rand.Text(), hangUp: hangUp}
	mysql.RegisterDialContext(db.name, func(ctx context.Context, address string) (net.Conn, error) {
		if err := open.Err(); err != nil {
			return nil, err
		}
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		return &connection{conn.(*net.TCPConn), context.AfterFunc(open, func() { conn.Close() })}, nil
	})
	c := mysql.NewConfig()
	c.Net, c.Addr, c.DBName, c.User, c.Passwd = db.name, cfg.Address, cfg.Name, cfg.User, string(cfg.Password)
	c.ReadTimeout, c.WriteTimeout = queryTimeout, queryTimeout
	c.Params = map[string]string{"wait_timeout": fmt.Sprint(silentSeconds), "default_storage_engine": "InnoDB", "autocommit": "1"}
	var err error
	if cfg.TLS != nil {
		c.TLSConfig, err = db.name, mysql.RegisterTLSConfig(db.name, cfg.TLS)
	}
	if db.dsn = c.FormatDSN(); err == nil {
		db.DB, err = sql.Open("mysql", db.dsn)
	}
	if err != nil {
		hangUp()
		return nil, fmt.Errorf("the settings for MySQL: %w", secrets.Hide(err))
	}
	db.SetMaxOpenConns(maxConnections)
	if err := db.check(ctx, cfg); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

type connection struct {
	*net.TCPConn
	forget func() bool
}

func (c *connection) Close() error {
	c.forget()
	return c.TCPConn.Close()
}

// check refuses a server that would acknowledge what is not durable, or could not take the largest row.
func (db *database) check(ctx context.Context, cfg storage.Database) error {
	var flush, packet int
	err := db.QueryRowContext(ctx, "SELECT @@innodb_flush_log_at_trx_commit, @@max_allowed_packet").Scan(&flush, &packet)
	refusal, refused := errors.AsType[*mysql.MySQLError](err)
	switch {
	case refused && (refusal.Number == 1044 || refusal.Number == 1045 || refusal.Number == 1049):
		return fmt.Errorf("MySQL at %s refuses the login; check the user and the password, and that the database exists and is granted to that user: %w",
			cfg.Address, db.secrets.Hide(err))
	case err != nil:
		return db.secrets.Temporary("MySQL at "+cfg.Address, err)
	case flush == 0 || flush == 2:
		return fmt.Errorf("MySQL at %s could lose acknowledged entries in a crash; set innodb_flush_log_at_trx_commit to 1, not %d", cfg.Address, flush)
	case packet < minPacketSize:
		return fmt.Errorf("MySQL at %s takes packets of only %d bytes; set max_allowed_packet to %d or more", cfg.Address, packet, minPacketSize)
	}
	return nil
}

// sizes returns how many leaves have their tiles, and how many have an index.
func (db *database) sizes(ctx context.Context) (tiled, ordered uint64, err error) {
	err = db.QueryRowContext(ctx, "SELECT i.seq, s.next FROM IntCoord i, SeqCoord s WHERE i.id = 0 AND s.id = 0").Scan(&tiled, &ordered)
	return tiled, ordered, db.secrets.Temporary("MySQL", err)
}

func (db *database) close() error {
	err := db.Close()
	db.hangUp()
	mysql.DeregisterTLSConfig(db.name)
	return db.secrets.Temporary("MySQL", err)
}
