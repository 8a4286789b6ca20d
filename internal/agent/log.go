package agent

import (
	"github.com/sirupsen/logrus"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
)

// Log is the program's log.
type Log struct{ *logrus.Logger }

// Findings logs each finding at the level of its severity. As text, those that differ only in their device share a line.
func (l Log) Findings(findings ...gres.Finding) {
	if _, isJSON := l.Formatter.(*logrus.JSONFormatter); !isJSON {
		findings = render.FoldDevices(findings)
	}
	for _, f := range findings {
		level := logrus.InfoLevel
		switch f.Severity {
		case gres.Error:
			level = logrus.ErrorLevel
		case gres.Warning:
			level = logrus.WarnLevel
		case gres.Info:
		}
		l.WithFields(logrus.Fields{"code": f.Code, "remedy": f.Remedy}).Log(level, f.Summary())
	}
}
