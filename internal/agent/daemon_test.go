package agent

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
)

func TestTheDaemonLogsOnlyChanges(t *testing.T) {
	type findings = []gres.Finding
	warning := func(code, device, message string) gres.Finding {
		return gres.Finding{Severity: gres.Warning, Code: code, Device: device, Message: message}
	}
	narrow := warning(codes.LinkNarrow, "a", "x8")
	confirmed := narrow
	confirmed.Severity = gres.Error
	reset := warning(codes.KernelWarning, "a", "reset")
	for name, c := range map[string]struct {
		before, after findings
		want          string
	}{
		"no change":        {findings{narrow}, findings{narrow}, ""},
		"another number":   {findings{narrow}, findings{warning(codes.LinkNarrow, "a", "x4")}, ""},
		"another GPU":      {findings{narrow}, findings{narrow, warning(codes.LinkNarrow, "b", "x8")}, "warning: b: x8 [link-narrow]"},
		"another severity": {findings{narrow}, findings{confirmed}, "error: a: x8 [link-narrow]"},
		"another log event": {findings{reset}, findings{reset, warning(codes.KernelWarning, "a", "hot")},
			"warning: a: hot [kernel-warning]"},
		"its end": {findings{narrow}, nil, "info: no longer: a: x8 [link-narrow]"},
	} {
		var log strings.Builder
		d := &daemon{log: plainLog(&log), findings: c.before}
		d.logChanges(c.after)
		if got := strings.TrimSpace(log.String()); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

type plainFormatter struct{}

func (plainFormatter) Format(entry *logrus.Entry) ([]byte, error) {
	return fmt.Appendf(nil, "%s: %s [%v]\n", entry.Level, entry.Message, entry.Data["code"]), nil
}

func plainLog(w io.Writer) Log {
	return Log{&logrus.Logger{Out: w, Formatter: plainFormatter{}, Level: logrus.InfoLevel}}
}
