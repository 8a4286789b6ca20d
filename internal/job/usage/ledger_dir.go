package usage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
)

// LedgerDir is a private folder in which several processes keep one ledger.
type LedgerDir string

const (
	ledgerName                  = "ledger.json"
	ledgerFormat, ledgerVersion = "gresgen-usage-ledger", 2
)

type ledgerHeader struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

type storedLedger struct {
	ledgerHeader
	Ledger
}

// Update changes the ledger under the folder's lock. change must not wait for anything.
func (d LedgerDir) Update(ctx context.Context, change func(*Ledger)) error {
	release, err := fileio.Lock(ctx, string(d), 2*time.Second)
	defer release()
	if err != nil {
		return err
	}
	return (&LedgerFile{Dir: d}).Update(change)
}

// LedgerFile is the ledger for a process that reads it again and again, and has a lock of its own. It is not for several goroutines.
type LedgerFile struct {
	Dir LedgerDir

	// known is the ledger that content holds. It spares decoding an unchanged file.
	known   *Ledger
	content []byte
}

// Read returns the ledger, which the caller must not change. Without a file it is empty.
func (f *LedgerFile) Read() (*Ledger, error) {
	path := filepath.Join(string(f.Dir), ledgerName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Ledger{}, nil
	} else if err != nil {
		return nil, err
	}
	if f.known != nil && bytes.Equal(content, f.content) {
		return f.known, nil
	}
	var file storedLedger
	switch damaged := json.Unmarshal(content, &file) != nil; {
	case file.Version > ledgerVersion:
		return nil, fmt.Errorf("%s has version %d, from a later gresgen", path, file.Version)
	case file.Version == 1:
		file.Ledger = migrateLedger(content)
	case damaged || file.Format != ledgerFormat: // Its jobs go on, and their records say how little was measured.
		file.Ledger = Ledger{}
	}
	f.known, f.content = &file.Ledger, content
	return f.known, nil
}

// Update changes the ledger.
func (f *LedgerFile) Update(change func(*Ledger)) error {
	l, err := f.Read()
	if err != nil {
		return err
	}
	change(l)
	f.known = nil
	content, err := json.Marshal(storedLedger{ledgerHeader{ledgerFormat, ledgerVersion}, *l})
	if err == nil && !bytes.Equal(content, f.content) {
		_, err = fileio.Write(string(f.Dir), fileio.File{Name: ledgerName, Content: content, Renew: true})
	}
	if err == nil {
		f.known, f.content = l, content
	}
	return err
}
