package usage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/process"
)

// LedgerDir is a private folder in which several processes keep one ledger.
type LedgerDir string

const (
	ledgerName                  = "ledger.json"
	ledgerFormat, ledgerVersion = "gresgen-usage-ledger", 1
)

type ledgerFile struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Boot    string `json:"boot"`
	Ledger
}

// Rebooted is why the jobs of an earlier boot are incomplete.
const Rebooted = "the node lost track of the job, as it does in a reboot"

var bootID = sync.OnceValue(process.Table{}.BootID)

// Read returns the ledger. Without a file it is empty.
func (d LedgerDir) Read() (*Ledger, error) {
	path := filepath.Join(string(d), ledgerName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Ledger{}, nil
	} else if err != nil {
		return nil, err
	}
	var file ledgerFile
	switch damaged := json.Unmarshal(data, &file) != nil; {
	case file.Version > ledgerVersion:
		return nil, fmt.Errorf("%s has version %d, from a later gresgen", path, file.Version)
	case damaged || file.Format != ledgerFormat: // Its jobs' stored records will say that they are incomplete.
		return &Ledger{}, nil
	}
	for file.Boot != bootID() && len(file.Open) > 0 {
		file.Abandon(file.Open[0], Rebooted)
	}
	file.source = data
	return &file.Ledger, nil
}

// Update changes the ledger under the folder's lock. change must not wait for anything.
func (d LedgerDir) Update(ctx context.Context, change func(*Ledger)) error {
	return d.UpdateRead(ctx, nil, change)
}

// UpdateRead is Update for a caller who has just read the ledger. It decodes the file again only if someone has written since.
func (d LedgerDir) UpdateRead(ctx context.Context, l *Ledger, change func(*Ledger)) error {
	release, err := fileio.Lock(ctx, string(d), 2*time.Second)
	defer release()
	if err != nil {
		return err
	}
	if l == nil || !fileio.HasContent(filepath.Join(string(d), ledgerName), l.source) {
		l, err = d.Read()
	}
	if err != nil {
		return err
	}
	change(l)
	data, err := json.Marshal(ledgerFile{ledgerFormat, ledgerVersion, bootID(), *l})
	if err == nil {
		_, err = fileio.Write(string(d), fileio.File{Name: ledgerName, Content: data, Renew: true})
	}
	return err
}
