package services

import (
	"github.com/rollcall-log/rollcall/log/storage"
	"github.com/rollcall-log/rollcall/log/storage/mysqls3"
	"github.com/rollcall-log/rollcall/log/storage/trillian"
)

// NewMySQLS3 returns empty storage for one log.
func NewMySQLS3(db *MariaDB, s3 *MinIO) mysqls3.Config {
	return mysqls3.Config{
		MySQL: storage.Database{Address: db.Address, Name: db.NewDatabase(), User: User, Password: Password},
		S3:    mysqls3.Bucket{Endpoint: s3.URL, Region: "us-east-1", Name: s3.NewBucket(), Prefix: "logs/one", AccessKey: AccessKey, SecretKey: Password},
	}
}

// BucketURL returns where anyone can read a log straight from its bucket.
func BucketURL(cfg mysqls3.Config) string {
	return cfg.S3.Endpoint + "/" + cfg.S3.Name + "/" + cfg.S3.Prefix
}

// NewStorage returns empty storage for one log, whose tree is yet to be made.
func (s *Trillian) NewStorage(origin string) trillian.Config {
	return trillian.Config{Origin: origin, Address: s.Address,
		PostgreSQL: storage.Database{Address: s.Database.Address, Name: s.NewDatabase(), User: User, Password: Password}}
}
