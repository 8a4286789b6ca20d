package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/sirupsen/logrus"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/metrics"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/job/usage/record"
)

type daemon struct {
	log         Log
	load        func() (*config.Settings, error)
	settings    *config.Settings
	monitor     health.Monitor
	exporter    *metrics.Exporter
	server      *http.Server
	recorder    *record.Recorder
	stopSampler context.CancelFunc

	// What has been logged, so that only changes are.
	findings       []gres.Finding
	status         string
	action, detail string
	phase          phase.Phase
}

func notify(state string) { _, _ = systemd.SdNotify(false, state) } // Without systemd there is nobody to tell.

// RunDaemon repeats the health pass and samples the jobs, until a signal ends it. load reads the settings, again at each SIGHUP.
func RunDaemon(ctx context.Context, load func() (*config.Settings, error), log Log) error {
	d := &daemon{log: log, load: load, exporter: metrics.New()}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	debug.SetGCPercent(130) // A little more heap spares a quarter of the garbage collections, which cost a tenth of a pass.
	d.log.SetLevel(max(d.log.Level, logrus.InfoLevel))

	s, err := d.load()
	if err != nil {
		return err
	}
	release, err := s.Health().Claim(ctx)
	if errors.Is(err, fileio.ErrLocked) {
		return fmt.Errorf("another gresgen daemon is already running on %s", s.StateDir)
	} else if err != nil { // The passes say so too, and keep their state in memory.
		d.log.Debug("cannot claim the state folder: ", err)
	}
	defer release()
	defer d.monitor.Close()
	if err := d.adopt(s); err != nil {
		return err
	}
	defer d.stopServing()

	// The loop itself feeds the watchdog, so that a stuck pass starves it.
	var watchdog <-chan time.Time
	if period, _ := systemd.SdWatchdogEnabled(false); period > 0 { // A malformed value means no watchdog.
		watchdog = time.Tick(period / 3)
	}
	draining := "off"
	if s.Drain {
		draining = "on"
	}
	d.log.Infof("watching every %s; draining is %s", s.Interval, draining)
	d.pass(ctx)
	d.stopSampler = startSampler(ctx, s, d.log)
	notify(systemd.SdNotifyReady)
	ticker := time.NewTicker(s.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			notify(systemd.SdNotifyStopping)
			d.log.Info("stopped")
			return nil
		case <-watchdog:
			notify(systemd.SdNotifyWatchdog)
		case <-hangup:
			notify(systemd.SdNotifyReloading)
			if old := d.settings.Interval; d.reload() {
				d.stopSampler()
				d.stopSampler = startSampler(ctx, d.settings, d.log)
				if d.settings.Interval != old {
					ticker.Reset(d.settings.Interval)
				}
			}
			notify(systemd.SdNotifyReady)
		case <-ticker.C:
			d.pass(ctx)
		}
	}
}

func (d *daemon) reload() bool {
	s, err := d.load()
	if err == nil && s.StateDir != d.settings.StateDir {
		err = errors.New("a new state_dir needs a restart")
	}
	if err == nil {
		err = d.adopt(s)
	}
	if err != nil {
		d.log.Error("the new settings are invalid, so the old ones stay: ", err)
		return false
	}
	d.log.Info("reloaded the settings")
	return true
}

// adopt changes nothing if it fails.
func (d *daemon) adopt(s *config.Settings) error {
	if d.settings == nil || s.Listen != d.settings.Listen {
		if err := d.serve(s.Listen); err != nil {
			return err
		}
	}
	next := s.Health()
	next.Interval = s.Interval
	if d.settings != nil { // Keep the old Machine, which tracks the reads and children that are still stuck.
		next.Machine = d.monitor.Machine
		next.Machine.Files.Patience = s.ReadTimeout
	}
	d.settings, d.monitor.Config, d.recorder = s, next, s.Recorder()
	return nil
}

func (d *daemon) serve(address string) error {
	if address == "" {
		d.stopServing()
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	d.stopServing()
	server := d.exporter.Server()
	d.server = server
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			d.log.Error("the metrics server has stopped: ", err)
		}
	}()
	return nil
}

func (d *daemon) stopServing() {
	if d.server != nil {
		_ = d.server.Close() // Nothing depends on it.
		d.server = nil
	}
}

func (d *daemon) pass(ctx context.Context) {
	r := d.monitor.Pass(ctx)
	if ctx.Err() != nil {
		return
	}
	used := joinJobs(ctx, d.recorder, &r)
	d.exporter.Update(r, used)
	findings := r.Findings
	if path := d.settings.Textfile; path != "" {
		findings = slices.Concat(findings, writeTextfile(d.exporter, path))
	}
	d.logChanges(findings)
	if status := r.Presence(); status != d.status && !r.Blind {
		d.status = status
		d.log.Info(status)
		notify("STATUS=" + status)
	}
	if s := r.Status; s.Phase != cmp.Or(d.phase, phase.InService) {
		d.log.Info(s.Line())
	}
	d.phase = r.Status.Phase
	// Each kind of action is logged once, each new reason too, and "held" not at all after "drained".
	kind := r.Action.Kind
	if kind != "" && (kind != d.action || kind == phase.HasDrained) && (kind != phase.AlreadyDrained || d.action != phase.HasDrained) ||
		kind == phase.LeftToOther && r.Action.Detail != d.detail {
		d.log.Warn(r.Action.Detail)
	}
	d.action, d.detail = kind, r.Action.Detail
}

// logChanges logs what is new and what has gone. A count that rises within a finding is no change.
func (d *daemon) logChanges(findings []gres.Finding) {
	about := func(f gres.Finding) func(gres.Finding) bool {
		return func(other gres.Finding) bool {
			return other.Code == f.Code && other.Device == f.Device && (other.Message == f.Message || !differsByMessage(f))
		}
	}
	for _, f := range findings {
		if !slices.ContainsFunc(d.findings, func(old gres.Finding) bool { return about(f)(old) && old.Severity == f.Severity }) {
			d.log.Findings(f)
		}
	}
	for _, old := range d.findings {
		if !slices.ContainsFunc(findings, about(old)) {
			d.log.WithField("code", old.Code).Info("no longer: ", old.Summary())
		}
	}
	d.findings = findings
}

// differsByMessage reports whether a device can have several findings with this one's code.
func differsByMessage(f gres.Finding) bool {
	return f.Code == codes.KernelWarning || f.Code == codes.UndrainWaits || f.Code == codes.Recovery
}
