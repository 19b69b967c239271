// An MCP server that runs shell commands, and passes every MUST row of shellproof's contract.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const outputCap = 64 * 1024

var inherited = []string{"PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR"}

type call struct {
	Command        string  `json:"command" jsonschema:"A command line for /bin/sh"`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema:"Default 30, at most 3600"`
	Cwd            string  `json:"cwd,omitempty" jsonschema:"The directory to run in"`
	Stdin          string  `json:"stdin,omitempty"`
}

type result struct {
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	ExitCode  int    `json:"exit_code"`
	TimedOut  bool   `json:"timed_out"`
	Truncated bool   `json:"truncated"`
}

// capture keeps the first and the last bytes of a stream, in bounded memory.
type capture struct {
	sync.Mutex
	head, tail []byte
	total      int
}

// Write keeps bytes, not text: a chunk can end inside a character.
func (c *capture) Write(chunk []byte) (int, error) {
	c.Lock()
	defer c.Unlock()
	room := min(outputCap/2-len(c.head), len(chunk))
	c.head = append(c.head, chunk[:room]...)
	c.tail = append(c.tail, chunk[room:]...)
	c.tail = c.tail[max(0, len(c.tail)-outputCap/2):]
	c.total += len(chunk)
	return len(chunk), nil
}

// text also says whether it is cut. An invalid byte grows to three, so it decodes first.
func (c *capture) text() (string, bool) {
	c.Lock()
	defer c.Unlock()
	all := string([]rune(string(c.head) + string(c.tail)))
	if max(c.total, len(all)) <= outputCap {
		return all, false
	}
	head := strings.ToValidUTF8(all[:outputCap/2-4], "") // Drops half a character.
	tail := strings.ToValidUTF8(all[len(all)-outputCap/2+4:], "")
	return fmt.Sprintf("%s\n[truncated: %d bytes in all]\n%s", head, c.total, tail), true
}

// endGroup ends all that the command started. What has called setsid is in another group, and lives.
func endGroup(leader int) {
	isAlive := func() bool { return syscall.Kill(-leader, 0) == nil }
	if !isAlive() {
		return
	}
	time.Sleep(50 * time.Millisecond) // `setsid job &` needs a moment to leave.
	syscall.Kill(-leader, syscall.SIGTERM)
	syscall.Kill(-leader, syscall.SIGCONT)
	for polls := 0; polls < 25 && isAlive(); polls++ {
		time.Sleep(20 * time.Millisecond)
	}
	syscall.Kill(-leader, syscall.SIGKILL)
}

type process struct {
	*exec.Cmd
	stdout, stderr capture
	exited, closed chan struct{}
}

// start makes the pipes itself, to tell the exit apart from EOF. With a buffer as Stdout, Wait
// would also wait for the pipes, which a background job can hold open for ever.
func start(in call) (*process, error) {
	p := &process{exited: make(chan struct{}), closed: make(chan struct{})}
	p.Cmd = exec.Command("/bin/sh", "-c", in.Command) // CommandContext would kill only the shell.
	p.Dir, p.Env = in.Cwd, []string{}
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // And so a process group of its own.
	for _, name := range inherited {
		if value, isSet := os.LookupEnv(name); isSet {
			p.Env = append(p.Env, name+"="+value)
		}
	}
	var reading sync.WaitGroup
	for target, sink := range map[*io.Writer]*capture{&p.Stdout: &p.stdout, &p.Stderr: &p.stderr} {
		ours, theirs, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer theirs.Close()
		*target = theirs
		reading.Go(func() { io.Copy(sink, ours); ours.Close() })
	}
	stdin, err := p.StdinPipe()
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start in %q: %w", in.Cwd, err)
	}
	go func() { io.WriteString(stdin, in.Stdin); stdin.Close() }() // A command need not read it.
	go func() { p.Wait(); close(p.exited) }()
	go func() { reading.Wait(); close(p.closed) }()
	return p, nil
}

func run(cancelled context.Context, in call) (out result, err error) {
	if in.TimeoutSeconds == 0 {
		in.TimeoutSeconds = 30
	}
	if in.Command == "" {
		return out, errors.New("command must not be empty")
	}
	if in.TimeoutSeconds < 0 || in.TimeoutSeconds > 3600 {
		return out, errors.New("timeout_seconds must be from 0 to 3600")
	}
	p, err := start(in)
	if err != nil {
		return out, err
	}
	select {
	case <-p.exited:
	case <-cancelled.Done():
		err = cancelled.Err()
	case <-time.After(time.Duration(in.TimeoutSeconds * float64(time.Second))):
		out.TimedOut = true
	}
	endGroup(p.Process.Pid) // After an exit, a timeout and a cancellation alike.
	<-p.exited
	select { // The last bytes.
	case <-p.closed:
	case <-time.After(100 * time.Millisecond):
	}

	// A non-zero exit is a result like any other. Only a command that cannot start is an error.
	status := p.ProcessState.Sys().(syscall.WaitStatus)
	switch {
	case out.TimedOut:
		out.ExitCode = -1
	case status.Signaled():
		out.ExitCode = 128 + int(status.Signal())
	default:
		out.ExitCode = status.ExitStatus()
	}
	stdout, outIsCut := p.stdout.text()
	stderr, errIsCut := p.stderr.text()
	out.Stdout, out.Stderr, out.Truncated = stdout, stderr, outIsCut || errIsCut
	return out, err
}

func main() {
	// A command in its own session gets no Ctrl-C. On EOF, the SDK cancels every call itself.
	// Uncaught, SIGPIPE would end the server at a write to a host that has gone.
	closing, _ := signal.NotifyContext(context.Background(),
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	server := mcp.NewServer(&mcp.Implementation{Name: "go-example", Version: "1.0.0"}, nil)
	isDestructive := true
	tool := &mcp.Tool{
		Name:        "run",
		Description: "Runs a command with /bin/sh, and returns its output and its exit code.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: &isDestructive},
	}
	handle := func(ctx context.Context, _ *mcp.CallToolRequest, in call) (*mcp.CallToolResult, result, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(closing, cancel)()
		out, err := run(ctx, in)
		return nil, out, err
	}
	mcp.AddTool(server, tool, handle)
	// It returns once every call has.
	if err := server.Run(closing, &mcp.StdioTransport{}); err != nil && closing.Err() == nil {
		log.Fatal(err)
	}
}
