package metrics

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health"
)

func TestAScrapeShowsTheLastPass(t *testing.T) {
	e := New()
	scrape := func() string {
		answer := httptest.NewRecorder()
		e.Server().Handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return answer.Body.String()
	}
	if got := scrape(); got != "" {
		t.Errorf("before the first pass: %q", got)
	}
	for _, want := range []string{" counter\ngresgen_passes_total 1\n", " counter\ngresgen_passes_total 2\n"} {
		e.Update(health.Report{Node: &gres.Node{}}, Usage{})
		if got := scrape(); !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
	path := filepath.Join(t.TempDir(), "gresgen.prom")
	if err := e.WriteTextfile(path); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != scrape() {
		t.Errorf("the text file differs from a scrape: %v\n%s", err, got)
	}
}

type client struct {
	net.Conn
	closed bool
}

func (c *client) Close() error {
	c.closed = true
	return nil
}

func TestTheLongestSilentClientMakesRoom(t *testing.T) {
	var all connections
	clients := make([]client, 34)
	for i := range 32 {
		all.track(&clients[i], http.StateNew)
	}
	all.track(&clients[0], http.StateActive)
	all.track(&clients[5], http.StateClosed)
	all.track(&clients[32], http.StateNew)
	all.track(&clients[33], http.StateNew)
	var closed []int
	for i, c := range clients {
		if c.closed {
			closed = append(closed, i)
		}
	}
	if !slices.Equal(closed, []int{1}) {
		t.Errorf("closed %v, want only 1", closed)
	}
}
