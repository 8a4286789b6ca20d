package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/slurmconf"
)

// slowRead holds a daemon back from reading Slurm's files again while earlier reads still block, as each costs a thread.
// It still tries now and then, ever more rarely, since a read may never return though the file has been mended.
type slowRead struct {
	mu      sync.Mutex
	out     int
	started time.Time
}

func (r *slowRead) begin() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.out > 0 && time.Since(r.started) < time.Second<<(2*min(r.out, 12)) {
		return false
	}
	r.out, r.started = r.out+1, time.Now()
	return true
}

// end notes a read that has returned. The files are readable then, whatever becomes of the others.
func (r *slowRead) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.out = 0
}

// readFiles reads the slurm.conf at path, which may be "", within the time limit: it is often on a network file system.
func (s Source) readFiles(ctx context.Context, path string) (Site, error) {
	if path == "" {
		return s.Hardware(), nil
	}
	type outcome struct {
		site Site
		err  error
	}
	done := make(chan outcome, 1)
	if !s.reading.begin() {
		return s.unreadable(fmt.Errorf("%s: timed out", path)), nil
	}
	go func() {
		site, err := s.read(path)
		s.reading.end()
		done <- outcome{site, err}
	}()
	ctx, cancel := context.WithTimeout(ctx, s.Control.Timeout)
	defer cancel()
	select {
	case o := <-done:
		if o.err != nil && !s.explicit {
			return s.unreadable(o.err), nil
		}
		o.site.FilesErr = o.err
		return o.site, o.err
	case <-ctx.Done():
		return s.unreadable(fmt.Errorf("%s: timed out", path)), nil
	}
}

// unreadable stands in for files that could not be read.
func (s Source) unreadable(cause error) Site {
	site, remembered := s.remembered(cause)
	if !remembered {
		site = s.fallBack(cause)
	}
	site.FilesErr = cause
	return site
}

func (s Source) read(path string) (Site, error) {
	site := s.Hardware()
	config, err := slurmconf.ReadConfig(path)
	if err != nil {
		return site, err
	}
	site.Config, site.Name = config, cmp.Or(s.Name, config.NodeName(hostname()), site.Name)
	site.Declared = config.Declared(site.Name)
	for _, problem := range config.Problems() {
		problem.Severity = gres.Warning
		site.Findings = append(site.Findings, problem)
	}
	if s.skipGresConf {
		return site, nil
	}
	site.GresConf, err = slurmconf.ReadGresConf(config.Beside("gres.conf"), site.Name, nil)
	if err != nil {
		site.Declared.GresConfUnread = !errors.Is(err, fs.ErrNotExist)
	} else if mode, nodeLevel := site.GresConf.AutoDetect(); nodeLevel {
		site.Declared.AutoDetect = mode
	}
	return site, nil
}
