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

// slowRead keeps a daemon from reading Slurm's files again while earlier reads are still blocked, since each costs a thread.
// It retries with exponential backoff, because a read may never return even after the file has been fixed.
type slowRead struct {
	mu      sync.Mutex
	blocked int
	started time.Time
}

func (r *slowRead) begin() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.blocked > 0 && time.Since(r.started) < time.Second<<(2*min(r.blocked, 12)) {
		return false
	}
	r.blocked, r.started = r.blocked+1, time.Now()
	return true
}

// end notes a read that has returned. The files are readable again, even if other reads are still blocked.
func (r *slowRead) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blocked = 0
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

// unreadable returns the site to use when the files could not be read: the stored one, or else the hardware alone.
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
	site.ConfPath = path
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
