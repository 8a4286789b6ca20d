package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/agent"
	"github.com/gresgen/gresgen/internal/wording"
)

func newLogger(stderr io.Writer) *logrus.Logger {
	log := logrus.New()
	log.SetOutput(stderr)
	log.SetLevel(logrus.WarnLevel)
	log.SetFormatter(lineFormatter{journal: isJournal(stderr)})
	return log
}

func (a *app) setUpLog() error {
	switch a.logFormat {
	case "text":
	case "json":
		a.log.SetFormatter(&logrus.JSONFormatter{})
	default:
		return fmt.Errorf("--log-format is text or json, not %q", a.logFormat)
	}
	if a.verbose {
		a.log.SetLevel(logrus.DebugLevel)
	}
	return nil
}

// lineFormatter writes one line without a time, which a terminal does not need and the journal adds.
type lineFormatter struct{ journal bool }

func (f lineFormatter) Format(entry *logrus.Entry) ([]byte, error) {
	line := "gresgen: " + entry.Level.String() + ": " + strings.ReplaceAll(entry.Message, "\n", "; ")
	if remedy, ok := entry.Data["remedy"].(string); ok && remedy != "" {
		line += "; fix: " + remedy
	}
	if code, ok := entry.Data["code"].(string); ok {
		line += " [" + code + "]"
	}
	if f.journal { // The prefix sets the priority, so that `journalctl -p warning` works.
		line = map[logrus.Level]string{logrus.ErrorLevel: "<3>", logrus.WarnLevel: "<4>", logrus.DebugLevel: "<7>"}[entry.Level] + line
	}
	return []byte(wording.Printable(line) + "\n"), nil
}

func isJournal(w io.Writer) bool {
	f, ok := w.(*os.File)
	var stat syscall.Stat_t
	return ok && syscall.Fstat(int(f.Fd()), &stat) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

func (a *app) logFindings(findings ...gres.Finding) { agent.Log{Logger: a.log}.Findings(findings...) }
