// Package scontrol is the one place that talks to Slurm's controller.
package scontrol

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
)

// Errors that callers tell apart.
var (
	ErrNoSlurm     = errors.New("no Slurm is set up here")
	ErrUnknownNode = errors.New("the controller does not know the node")
)

// Client runs scontrol, never through a shell.
type Client struct {
	// Program is scontrol's path, or its name on PATH.
	Program string
	// Conf and Server, if set, become SLURM_CONF and SLURM_CONF_SERVER.
	Conf, Server string
	// ConfText, if set, is used as slurm.conf, so that scontrol does not find a leftover one by itself.
	ConfText string
	// Timeout bounds each call; scontrol itself takes 10 s to give up on a controller.
	Timeout time.Duration

	// variables are added to the environment.
	variables []string
}

const (
	maxLineBytes   = 1 << 20
	maxOutputBytes = 1 << 30 // 100,000 nodes take a tenth of that
)

// run hands each line of output to visit, so that a large cluster's listing is never held in memory.
func (c Client) run(ctx context.Context, visit func(line string), args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.Program, args...)
	cmd.Env = os.Environ()
	for name, value := range map[string]string{"SLURM_CONF": c.Conf, "SLURM_CONF_SERVER": c.Server, "SLURM_TIME_FORMAT": "standard"} {
		if value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.Env = append(slices.DeleteFunc(cmd.Env, changesAnswer), c.variables...)
	if c.ConfText != "" {
		conf, err := memoryFile("slurm.conf", c.ConfText)
		if err != nil {
			return err
		}
		defer conf.Close()
		cmd.ExtraFiles, cmd.Env = []*os.File{conf}, append(cmd.Env, "SLURM_CONF=/proc/self/fd/3")
	}
	// Stderr goes to a file and stdout is read here, so os/exec starts no copying goroutine that Wait could cut short.
	stderr, err := memoryFile("stderr", "")
	if err != nil {
		return err
	}
	defer stderr.Close()
	cmd.Stderr = stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w: no %s", ErrNoSlurm, c.Program)
	} else if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = stdout.Close() }) // A wrapper's child may hold the pipe open.
	lines := bufio.NewScanner(io.LimitReader(stdout, maxOutputBytes))
	lines.Buffer(nil, maxLineBytes)
	last := ""
	for lines.Scan() {
		last = lines.Text()
		visit(last)
	}
	_ = stdout.Close()
	err = errors.Join(cmd.Wait(), lines.Err())
	complaint, _ := io.ReadAll(io.NewSectionReader(stderr, 0, maxLineBytes)) // If this fails, err still reports the failure.
	said := strings.TrimSpace(string(complaint) + " " + last)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.New(filepath.Base(c.Program) + ": no answer from the controller in time")
	case strings.Contains(said, "DNS SRV lookup failed"):
		return fmt.Errorf("%w: no slurm.conf, and no controller in DNS", ErrNoSlurm)
	case strings.HasPrefix(last, "Node ") && strings.HasSuffix(last, " not found"):
		return ErrUnknownNode
	}
	return fmt.Errorf("%s %s: %.200s (%w)", filepath.Base(c.Program), args[0], wording.Printable(said), err)
}

// changesAnswer reports whether a variable makes squeue or scancel filter or format differently.
func changesAnswer(variable string) bool {
	return strings.HasPrefix(variable, "SQUEUE_") || strings.HasPrefix(variable, "SCANCEL_")
}

func memoryFile(name, content string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), name)
	if _, err := f.WriteString(content); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Node returns the controller's record of one node.
func (c Client) Node(ctx context.Context, name string) (Node, error) {
	var n Node
	if err := c.inUTC().run(ctx, n.parseLine, "show", "node", name); err != nil {
		return Node{}, err
	}
	if n.Name == "" || n.State == nil {
		return Node{}, errors.New("scontrol show node: no node in the answer")
	}
	return n, n.err
}

// Alias returns Slurm's name for this machine, or "".
func (c Client) Alias(ctx context.Context) (string, error) {
	name := ""
	err := c.run(ctx, func(line string) {
		if fields := strings.Fields(line); name == "" && len(fields) > 0 {
			name = fields[0]
		}
	}, "show", "aliases")
	return name, err
}

// Config is the part of the controller's configuration that gresgen needs.
type Config struct {
	Release                               gres.Release
	SlurmdParameters, SlurmctldParameters string
	SlurmdSpoolDir, RebootProgram         string
}

// Config returns the controller's configuration.
func (c Client) Config(ctx context.Context) (Config, error) {
	var config Config
	var version string
	targets := map[string]*string{
		"SLURM_VERSION": &version, "SlurmdParameters": &config.SlurmdParameters, "SlurmctldParameters": &config.SlurmctldParameters,
		"SlurmdSpoolDir": &config.SlurmdSpoolDir, "RebootProgram": &config.RebootProgram,
	}
	err := c.run(ctx, func(line string) {
		key, value, _ := strings.Cut(line, "=")
		if target := targets[strings.TrimSpace(key)]; target != nil {
			*target = strings.TrimSpace(value)
		}
	}, "show", "config")
	config.Release, _ = gres.ParseRelease(version) // A version in another format counts as unknown.
	return config, err
}

// Version returns what scontrol says of its own release. It needs a slurm.conf, but no controller.
func (c Client) Version(ctx context.Context) (string, error) {
	version := ""
	err := c.run(ctx, func(line string) { version = line }, "--version")
	return version, err
}

// Listing is a few of the cluster's nodes.
type Listing struct {
	// GPUNodes counts all the nodes that have GPUs, listed or not.
	GPUNodes int
	// Nodes have only their name, state, reason and comment.
	Nodes []Node
}

// List returns the nodes whose reason or comment starts with prefix. It looks at those that are named, or else at all.
// sinfo would miss those in no partition.
func (c Client) List(ctx context.Context, prefix string, names []string) (Listing, error) {
	var listing Listing
	var n Node
	keep := func() {
		if strings.HasPrefix(n.Reason, prefix) || strings.HasPrefix(n.Comment, prefix) {
			listing.Nodes = append(listing.Nodes, n)
		}
	}
	args := []string{"--all", "show", "node"}
	if names != nil {
		args = append(args, strings.Join(names, ","))
	}
	err := c.inUTC().run(ctx, func(line string) {
		if strings.HasPrefix(line, "NodeName=") { // Every other line is indented.
			keep()
			n = Node{}
		}
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key {
		case "NodeName", "State", "Reason", "Comment":
			n.parseLine(line)
		case "Gres":
			if strings.HasPrefix(value, "gpu") || strings.Contains(value, ",gpu") {
				listing.GPUNodes++
			}
		}
	}, args...)
	keep()
	return listing, err
}

// inUTC is for answers with a time, which scontrol prints without its zone.
func (c Client) inUTC() Client {
	c.variables = append(slices.Clip(c.variables), "TZ=UTC0")
	return c
}

// Drain overwrites any earlier reason, so read the node first.
func (c Client) Drain(ctx context.Context, name, reason string) error {
	return c.run(ctx, func(string) {}, "update", "nodename="+name, "state=drain", "reason="+reason)
}

// Resume clears both a drain and DOWN. A comment other than "" replaces the node's.
func (c Client) Resume(ctx context.Context, name, comment string) error {
	return c.putBack(ctx, name, "resume", comment)
}

func (c Client) putBack(ctx context.Context, name, state, comment string) error {
	args := []string{"update", "nodename=" + name, "state=" + state}
	if comment != "" {
		args = append(args, "comment="+comment)
	}
	return c.run(ctx, func(string) {}, args...)
}

// Reboot asks for a reboot once the node's jobs have ended. The node keeps its drain and its reason.
func (c Client) Reboot(ctx context.Context, name string) error {
	if strings.EqualFold(name, "all") || strings.EqualFold(name, "asap") || name == "" {
		return fmt.Errorf("scontrol reboot would take the name %q for every node", name)
	}
	return c.run(ctx, func(string) {}, "reboot", name)
}

// Undrain is like Resume, but leaves DOWN as it is.
func (c Client) Undrain(ctx context.Context, name, comment string) error {
	return c.putBack(ctx, name, "undrain", comment)
}
