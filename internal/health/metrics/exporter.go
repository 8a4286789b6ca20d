// Package metrics shows the last health pass to Prometheus. A scrape never touches the hardware.
package metrics

import (
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"

	"github.com/gresgen/gresgen/internal/health"
)

// Exporter holds the last report.
type Exporter struct {
	report atomic.Pointer[pass]
	passes atomic.Int64

	mu sync.Mutex
	// text is the exposition of textOf. All scrapes of one pass share it, so slow ones cost no memory of their own.
	text   []byte
	textOf *pass
}

type pass struct {
	health.Report
	used Usage
}

// New returns an exporter with no report yet.
func New() *Exporter {
	return &Exporter{}
}

// Update replaces the report.
func (e *Exporter) Update(r health.Report, used Usage) {
	e.passes.Add(1)
	e.report.Store(&pass{r, used})
}

// WriteTextfile writes a file for node_exporter's textfile collector, by rename.
func (e *Exporter) WriteTextfile(path string) error {
	return renameio.WriteFile(path, e.exposition(), 0o644, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o644))
}

func (e *Exporter) exposition() []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	if report := e.report.Load(); report != e.textOf {
		s := newSink()
		e.collect(s, report)
		e.text, e.textOf = s.text(), report
	}
	return e.text
}

// Server answers GET /metrics and nothing else.
func (e *Exporter) Server() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = w.Write(e.exposition()) // A client that has gone needs no answer.
	})
	return &http.Server{Handler: mux, ConnState: new(connections).track, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 5 * time.Second,
		WriteTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
}

// connections closes the oldest to make room for a new one.
// Slow clients can then neither lock Prometheus out, nor use up the descriptors that a pass needs.
type connections struct {
	mu   sync.Mutex
	open []net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	const most = 32
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open = slices.DeleteFunc(c.open, func(other net.Conn) bool { return other == conn })
	if state == http.StateClosed || state == http.StateHijacked {
		return
	}
	c.open = append(c.open, conn)
	if len(c.open) > most {
		_ = c.open[0].Close()
		c.open = c.open[1:]
	}
}
