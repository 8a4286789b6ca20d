package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
)

// format is the value of --format.
type format struct {
	value   string
	choices []string
}

func (f *format) String() string { return f.value }
func (f *format) Type() string   { return strings.Join(f.choices, "|") }

func (f *format) Set(value string) error {
	f.value = strings.ToLower(value)
	if !slices.Contains(f.choices, f.value) {
		return fmt.Errorf("choose from %s", strings.Join(f.choices, ", "))
	}
	return nil
}

// formatFlag adds --format, whose default is text.
func formatFlag(cmd *cobra.Command, others ...string) *format {
	f := &format{"text", append([]string{"text"}, others...)}
	cmd.Flags().Var(f, "format", "what to print")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(f.choices, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return f
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func (a *app) style() render.Style {
	return render.Style{Color: isTerminal(a.stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (a *app) print(s string) error {
	if _, err := io.WriteString(a.stdout, s); err != nil {
		return exitError{exitFailed, err}
	}
	return nil
}

// printJSON writes one line, so that pdsh and srun keep a node's record together; on a terminal it indents.
func printJSON[T any](a *app, value T) error {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	if isTerminal(a.stdout) {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(value); err != nil {
		return exitError{exitFailed, err}
	}
	return a.print(b.String())
}

// header starts the JSON of every command except detect, whose node has its own.
type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Node    string `json:"node,omitempty"`
}

func newHeader(command, node string) header { return header{"gresgen-" + command, 1, node} }

// verdict returns the error that sets a checking command's exit code, once it has printed its findings.
func verdict(findings []gres.Finding, printErr error) error {
	if printErr == nil && gres.HasError(findings) {
		return exitError{code: exitFound}
	}
	return printErr
}

// orEmpty keeps JSON's lists from being null.
func orEmpty(findings []gres.Finding) []gres.Finding { return append([]gres.Finding{}, findings...) }
