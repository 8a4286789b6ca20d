"""Plays a command's launcher, and prints what it sees. The output must be the same with and without a wrapper.

    launcher.py SCENE [WRAPPER...]
"""
import ctypes, os, pty, re, resource, select, signal, struct, subprocess, sys, time
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU

scene, wrapper = sys.argv[1], sys.argv[2:]
libc = ctypes.CDLL(None)
STOPS = [SIGTSTP, SIGTTIN, SIGTTOU]
CATCHABLE = [n for n in range(1, 65) if n not in (SIGKILL, SIGSTOP)]
# The C library keeps 32 and 33 from a program.
USABLE = [n for n in CATCHABLE if n not in (32, 33)]
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def start(*command, before=lambda: None, group=0):
    """Starts a command, by default as the leader of a group, and waits for its first line: its process id."""
    p = subprocess.Popen(wrapper + list(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
                         process_group=group, preexec_fn=before)
    p.command = int(p.stdout.readline())
    return p


def below(pid):
    children = [int(n) for task in os.listdir(f"/proc/{pid}/task") for n in open(f"/proc/{pid}/task/{task}/children").read().split()]
    return [pid] + [n for child in children for n in below(child)]


def to_all(pid, number):
    for one in below(pid):
        try:
            os.kill(one, number)
        except ProcessLookupError:
            pass


SENDERS = {"process": os.kill, "group": os.killpg, "all": to_all}


def change(p, flags=os.WUNTRACED):
    status = os.waitpid(p.pid, flags)[1]
    if os.WIFCONTINUED(status):
        return "continued"
    return f"stopped by {os.WSTOPSIG(status)}" if os.WIFSTOPPED(status) else f"ended with {os.waitstatus_to_exitcode(status)}"


def count():
    """Is a command that prints the signals that it gets. SIGRTMAX with the value 1 ends it."""
    if wrapper == ["own-group"]:
        os.setpgid(0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, USABLE)
    print(os.getpid(), flush=True)
    info = ctypes.create_string_buffer(128)
    while True:
        number = libc.sigwaitinfo(b"\xff" * 128, info)
        value = struct.unpack_from("i", info, 24)[0]
        if (number, value) == (64, 1):
            return
        if number > 0:
            print(f"{number}={value}" if value else number, flush=True)


def caught():
    """Each signal arrives once, however it is sent."""
    runs = [(how, kind, start(sys.executable, __file__, "count", kind)) for how in SENDERS for kind in ("same-group", "own-group")]
    got = {p: [] for _, _, p in runs}
    for numbers in [n for n in USABLE if n != SIGCONT], [SIGCONT]:  # SIGCONT would cancel the stops.
        for how, _, p in runs:
            for number in numbers:
                SENDERS[how](p.pid, number)
        for p in got:
            got[p] += [p.stdout.readline().strip() for _ in numbers]
    time.sleep(0.5)  # A signal that is passed on needlessly would arrive now.
    for p in got:
        for value in 7, 8, 8:
            libc.sigqueue(p.pid, 40, ctypes.c_void_p(value))
    for p in got:
        got[p] += [p.stdout.readline().strip() for _ in range(3)]
        libc.sigqueue(p.pid, 64, ctypes.c_void_p(1))
    for how, kind, p in runs:
        print(how, kind, *sorted(got[p] + p.stdout.read().split()), change(p))


def uncaught():
    """Each signal ends the command, stops it or does nothing, and the launcher sees that."""
    harmless = [signal.SIGCHLD, SIGCONT, signal.SIGURG, signal.SIGWINCH]
    some = [signal.SIGINT, signal.SIGQUIT, signal.SIGSEGV, SIGKILL, SIGSTOP, SIGTSTP, 32, 33, 34]
    runs = [(how, number, start("sh", "-c", "echo $$; exec cat")) for how in SENDERS for number in (CATCHABLE if how == "process" else some)]
    for how, number, p in runs:
        SENDERS[how](p.pid, number)
    for how, number, p in runs:
        seen = [] if number in harmless else [change(p)]
        if number in STOPS + [SIGSTOP]:
            SENDERS[how](p.pid, SIGCONT)
        p.stdin.close()
        if number in harmless + STOPS + [SIGSTOP]:
            seen.append(change(p))
        print(how, number, *seen)


def command_alone():
    """Someone stops, continues and kills the command by its own process id."""
    p = start("sh", "-c", "echo $$; exec cat")
    for number, flags in (SIGSTOP, os.WUNTRACED), (SIGCONT, os.WCONTINUED), (SIGTSTP, os.WUNTRACED), (SIGKILL, 0):
        os.kill(p.command, number)
        print(number, change(p, flags))


def inherited():
    """The command starts with what the launcher has left it."""
    def ignore(numbers):
        return lambda: [signal.signal(n, signal.SIG_IGN) for n in numbers]

    def block(numbers):
        return lambda: signal.pthread_sigmask(signal.SIG_BLOCK, numbers)

    def files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 1000))
        os.umask(0o27)
        os.dup2(1, 3), os.dup2(1, 9), os.close(0), os.close(2)
        os.set_blocking(1, False)

    signals = ["grep", "-E", "^(SigBlk|SigIgn|ShdPnd)", "/proc/self/status"]
    for before, command in [
        (None, signals), (ignore(USABLE), signals), (ignore(USABLE[::2]), signals), (block(USABLE), signals), (block(USABLE[::2]), signals),
        (files, ["sh", "-c", "ls /proc/$$/fd; grep flags /proc/$$/fdinfo/1; ulimit -a; umask"]), (None, ["env"]),
        (ignore([signal.SIGCHLD]), ["false"]), (None, ["sh", "-c", "exit 255"]),
    ]:
        r = subprocess.run(wrapper + command, preexec_fn=before, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, close_fds=False)
        print(r.stdout, r.returncode)


def shielded():
    """A signal that the launcher ignores or blocks is not fatal, and still reaches a command that asks for it."""
    for name, before in [("ignored", lambda: [signal.signal(n, signal.SIG_IGN) for n in USABLE]),
                         ("blocked", lambda: signal.pthread_sigmask(signal.SIG_BLOCK, USABLE))]:
        p = start(sys.executable, __file__, "count", before=before)
        numbers = [n for n in USABLE if n != SIGCONT]
        for number in numbers:
            os.kill(p.pid, number)
        got = sorted(int(p.stdout.readline()) for _ in numbers)
        libc.sigqueue(p.pid, 64, ctypes.c_void_p(1))
        print(name, *got, change(p))


class Terminal:
    def __init__(self, *command):
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            os.execvpe(command[0], command, dict(os.environ, PS1="prompt>", TERM="dumb"))
        self.unread = ""

    def type(self, keys, until):
        os.write(self.fd, keys.encode())
        while not (found := re.search(until, self.unread, re.S)):
            if not select.select([self.fd], [], [], 20)[0]:
                sys.exit(f"after {keys!r}, no {until!r} in {self.unread!r}")
            self.unread += os.read(self.fd, 4096).decode()
        self.unread = self.unread[found.end():]
        print(*found.groups())


def terminal():
    """A user at a shell types input, Ctrl-Z, fg and Ctrl-C."""
    w = " ".join(wrapper)
    shell = Terminal("bash", "--norc", "--noediting", "-i")
    shell.type("", "prompt>")
    upper = "sed -u 's/.*/\\U&/'"
    for line in f"{w} {upper}", f"{w} timeout 600 {upper}", f"{w} timeout 600 {upper} | cat", f"sh -c \"{w} {upper}; exit 9\"":
        shell.type(line + "\none\n", "(ONE)")
        for word in "two", "three":
            shell.type("\x1a", "(Stopped).*prompt>")
            while subprocess.run(["pgrep", "-x", "--runstates", "R,S", "sed"], capture_output=True).stdout:
                time.sleep(0.01)  # The shell has waited only for its own children, and sed could still take a key.
            shell.type(f"fg\n{word}\n", f"({word.upper()})")
        shell.type("\x03", "prompt>")
        shell.type("echo status $?\n", r"(status \d+).*prompt>")

    # A pager reads the terminal after the command has taken its own group.
    shell.type(f"{w} timeout 600 sh -c 'sleep 0.3; echo; exec sleep 600' | (read; {upper} </dev/tty)\nfour\n", "(FOUR)")
    shell.type("\x03", "prompt>")
    # In the background the command is stopped when it reads.
    shell.type(f"set -b; {w} {upper} &\n", r"(Stopped)")
    shell.type("fg\nfive\n", "(FIVE)")
    shell.type("\x04", "prompt>")
    # An interactive shell takes the terminal itself.
    shell.type(f"PS1=inner'>' {w} bash --norc --noediting -i\n", "inner>")
    shell.type(f"{upper}\nsix\n", "(SIX)")
    shell.type("\x03", "inner>")
    shell.type("exit 5\n", "prompt>")
    shell.type("echo status $?\n", r"(status \d+)")

    # As under `ssh -t` and `srun --pty`, no shell is above the command. Ctrl-Z then does nothing.
    for last in "\x03", None:
        alone = Terminal(*wrapper, "timeout", "600", "sed", "-u", "s/.*/\\U&/")
        alone.type("one\n", "(ONE)")
        alone.type("\x1a", r"\^Z")
        alone.type("two\n", "(TWO)")
        if last:
            os.write(alone.fd, last.encode())
            print(change(alone))
        else:
            os.close(alone.fd)
            print(change(alone).split()[0])  # The hang-up races with the end of the input.


def reset_signals() -> None:
    """nohup, `&` and make leave some signals ignored. make's are 32 and 33, which only the bare system call can reset."""
    rt_sigaction = {"x86_64": 13, "aarch64": 134}[os.uname().machine]
    for number in CATCHABLE:
        libc.syscall(rt_sigaction, number, bytes(32), None, 8)


if scene != "count":
    reset_signals()
globals()[scene]()
