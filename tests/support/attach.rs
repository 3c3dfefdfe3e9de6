//! Programs that run untraced, and `cutrace attach` on them.

use std::io::{BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, Stdio};

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::live::Dialogue;
use super::{RECORDER, Ran, Recorded, Sandbox, guest, run, send_signal};

/// A variable that a collector inherits, and that tells whose it is.
const MARK: &str = "CUTRACE_TEST_SANDBOX";

/// An attach that lasts until it is ended.
pub struct Attachment {
    pub child: Child,
    stderr: BufReader<ChildStderr>,
    said: String,
}

impl Attachment {
    /// Returns once it is recording.
    #[track_caller]
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !said.ends_with("Ctrl-C ends it\n") {
            assert!(stderr.read_line(&mut said).unwrap() > 0, "it did not attach: {said}");
        }
        Self { child, stderr, said }
    }

    /// Waits until it ends by itself.
    pub fn wait(mut self) -> Ran {
        self.stderr.read_to_string(&mut self.said).unwrap();
        Ran { status: self.child.wait().unwrap(), stdout: String::new(), stderr: self.said }
    }

    #[track_caller]
    pub fn end(self) -> Ran {
        self.end_by(libc::SIGINT)
    }

    #[track_caller]
    pub fn end_by(self, signal: i32) -> Ran {
        send_signal(&self.child, signal);
        let ran = self.wait().succeeded();
        assert!(!ran.stderr.contains("keeps its hooks"), "{}", ran.stderr);
        ran
    }
}

impl Sandbox {
    /// A scene of running.c, once it is in place. `scene` is split at spaces.
    #[track_caller]
    pub fn running(&self, scene: &str) -> Dialogue {
        let mut command = self.command(&[guest("running.c")]);
        command.args(scene.split(' '));
        Dialogue::start_when_ready(command)
    }

    /// It writes attached.cutrace. `options` are split at spaces.
    pub fn attach_command(&self, pid: u32, options: &str) -> Command {
        let mut command = self.command(&[&RECORDER, "attach", "--pid", &pid.to_string()]);
        command.args(["-d", "0", "-o", "attached", "-f", "true"]).args(options.split_whitespace());
        command.env(MARK, self.session_name());
        // A shell has its background jobs ignore SIGINT.
        // SAFETY: the call is safe after a fork.
        unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
        command
    }

    #[track_caller]
    pub fn attach(&self, pid: u32, options: &str) -> Attachment {
        Attachment::start(self.attach_command(pid, options))
    }

    /// The trace of an attach that lasts while `work` runs.
    #[track_caller]
    pub fn record_attached(&self, pid: u32, options: &str, work: impl FnOnce()) -> Recorded {
        let attachment = self.attach(pid, options);
        work();
        attachment.end();
        self.recorded("attached")
    }

    /// The collectors that this sandbox's attaches have started, and that still run.
    pub fn collectors(&self) -> Vec<OwnedFd> {
        let open = |process: PathBuf| {
            let pid = Pid::from_raw(process.file_name()?.to_str()?.parse().ok()?)?;
            let handle = pidfd_open(pid, PidfdFlags::empty()).ok()?;
            let has = |file, word: &str| {
                std::fs::read_to_string(process.join(file))
                    .is_ok_and(|text| text.split('\0').any(|it| it == word))
            };
            let is_ours =
                has("cmdline", "collect") && has("environ", &format!("{MARK}={}", self.session_name()));
            is_ours.then_some(handle)
        };
        std::fs::read_dir("/proc").unwrap().filter_map(|entry| open(entry.ok()?.path())).collect()
    }

    /// The message of an attach that must fail, and leave no trace.
    #[track_caller]
    pub fn refusal(&self, command: Command) -> String {
        let ran = run(command);
        assert_eq!((ran.status.code(), self.traces()), (Some(1), vec![]), "{ran:?}");
        ran.stderr
    }
}

impl Dialogue {
    #[track_caller]
    pub fn start_when_ready(command: Command) -> Self {
        let mut program = Self::start(command);
        if program.hear() != "ready" {
            panic!("{:?}", program.end());
        }
        program
    }

    /// Ends a scene of running.c, which checks that nothing has disturbed it.
    #[track_caller]
    pub fn assert_unharmed(self) {
        self.signal(libc::SIGUSR1);
        self.end().succeeded();
    }
}
