version: "2"
linters:
  enable: [bodyclose, copyloopvar, errorlint, gocritic, lll, misspell, nilnil, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      # Closing what was only read, and printing, have no failure worth handling.
      exclude-functions: ["(*os.File).Close", golang.org/x/sys/unix.Close, fmt.Fprintf, fmt.Fprintln]
    lll:
      line-length: 140
      tab-width: 4
    misspell:
      ignore-rules: [cancelled, exportfs]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
