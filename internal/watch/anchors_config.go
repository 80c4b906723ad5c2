package watch

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/rollcall-log/rollcall/internal/anchor"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const maxAnchorFolders = 16

// AnchorConfig says where the log's anchors are published.
type AnchorConfig struct {
	// Folders are URLs or paths.
	Folders []string
	Keys    anchor.Keys
}

func loadAnchors(v yamlfile.Value) (c AnchorConfig) {
	v.Keys("folders", "rekor_key")
	for _, item := range v.Need("folders").List() {
		if isURL(item.Text()) {
			c.Folders = append(c.Folders, item.Text())
		} else {
			c.Folders = append(c.Folders, item.Path())
		}
	}
	if file := v.Need("rekor_key"); v.Err() == nil {
		var err error
		c.Keys, err = anchor.LoadKeys(file.Path())
		file.Check(err)
	}
	return c
}

func (c AnchorConfig) check() error {
	if len(c.Folders) > maxAnchorFolders {
		return fmt.Errorf("there are %d folders of anchors, over the limit of %d", len(c.Folders), maxAnchorFolders)
	}
	listed := map[string]bool{}
	for _, folder := range c.Folders {
		if folder == "" {
			return errors.New("a folder of anchors is empty text; give its URL or its path")
		}
		if err := weburl.Check(folder); isURL(folder) && err != nil {
			return fmt.Errorf("a folder of anchors: %w", err)
		}
		if isURL(folder) && strings.Contains(folder, ",") {
			return errors.New("the URL of a folder of anchors has a comma; list each folder on its own")
		}
		name := folderName(folder)
		if listed[name] {
			return fmt.Errorf("the anchors at %s are listed twice", name)
		}
		listed[name] = true
	}
	return nil
}

func isURL(location string) bool { return strings.Contains(location, "://") }

// folderName leaves out a URL's password and query.
func folderName(location string) string {
	if u, err := url.Parse(location); err == nil && isURL(location) {
		return u.Host + strings.TrimSuffix(u.Path, "/")
	}
	return filepath.Clean(location)
}
