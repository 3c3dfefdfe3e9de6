//! Programs that a test steers step by step, and the sessions around them.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use cutrace_model::Trace;
use serde_json::{Value, json};

use super::gpu::simulated_driver;
use super::{CUTRACE, Guest, Ran, Recorded, Sandbox, Way, process_state, repository, wait_until};

/// The command for puppet.c. `script` is split at commas.
pub fn puppet(script: &str) -> Vec<String> {
    let program = Guest::new("puppet.c")
        .flags(&["-I", repository("include").to_str().unwrap()])
        .linked_to(&simulated_driver())
        .build();
    [program].into_iter().chain(steps(script).map(String::from)).collect()
}

fn steps(script: &str) -> impl Iterator<Item = &str> {
    script.split(',').map(str::trim).filter(|step| !step.is_empty())
}

/// A process that answers each line with a line. It is killed if the test fails.
pub struct Dialogue {
    child: Option<Child>,
    answers: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn start(mut command: Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child: Some(child) }
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: i32) {
        super::send_signal(self.child.as_ref().unwrap(), signal);
    }

    pub fn hear(&mut self) -> String {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        line.trim().into()
    }

    /// The answer is empty if the process has ended.
    pub fn ask(&mut self, line: &str) -> String {
        let _ = writeln!(self.child.as_mut().unwrap().stdin.as_ref().unwrap(), "{line}");
        self.hear()
    }

    /// Has a puppet take these steps.
    #[track_caller]
    pub fn does(&mut self, script: &str) {
        for step in steps(script) {
            assert_eq!(self.ask(step), "0", "{step}");
        }
    }

    /// A figure from the status in /proc of a puppet's collector.
    pub fn collector_status(&mut self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.ask("collector"))).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Closes its stdin, and waits.
    pub fn end(mut self) -> Ran {
        let output = self.child.take().unwrap().wait_with_output().unwrap();
        Ran {
            status: output.status,
            stdout: self.hear(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = (child.kill(), child.wait());
        }
    }
}

/// `cutrace collect`.
pub struct FrontEnd {
    pub dialogue: Dialogue,
    pub greeting: Value,
}

impl FrontEnd {
    pub fn start(sandbox: &Sandbox, options: &str) -> Self {
        Self::start_after(&[], sandbox, options)
    }

    /// `before` goes before cutrace.
    pub fn start_after(before: &[&str], sandbox: &Sandbox, options: &str) -> Self {
        let mut command = sandbox.command(&[before, &[CUTRACE, "collect"]].concat());
        command.args(options.split_whitespace());
        let mut dialogue = Dialogue::start(command);
        Self { greeting: serde_json::from_str(&dialogue.hear()).unwrap(), dialogue }
    }

    pub fn launch(&self, sandbox: &Sandbox, program: &[impl AsRef<std::ffi::OsStr>]) -> Dialogue {
        let mut command = sandbox.command(program);
        command.envs(
            self.greeting["environment"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        Dialogue::start(command)
    }

    pub fn puppet(&self, sandbox: &Sandbox, script: &str) -> Dialogue {
        let mut puppet = self.launch(sandbox, &puppet(""));
        puppet.does(script);
        puppet
    }

    /// `line` is a command and its options.
    pub fn ask(&mut self, line: &str) -> Value {
        let words: Vec<&str> = line.split(' ').collect();
        serde_json::from_str(
            &self.dialogue.ask(&json!({"command": words[0], "options": words[1..]}).to_string()),
        )
        .unwrap()
    }
}

impl Sandbox {
    /// Unique, since every test sees the sessions of all the others.
    pub fn session_name(&self) -> String {
        format!("test{}", self.path("").file_name().unwrap().display())
    }

    /// A puppet in a session of that name, once it has taken the steps.
    pub fn live(&self, way: Way, options: &str, script: &str) -> Dialogue {
        let mut puppet = Dialogue::start(self.traced(
            way,
            &format!("--session-new {} {options}", self.session_name()),
            &puppet(""),
        ));
        puppet.does(&format!("sleep 0, {script}"));
        puppet
    }

    /// Runs a command on that session. `line` is split at spaces.
    pub fn control(&self, line: &str) -> Ran {
        self.cutrace(&line.split(' ').chain(["--session", &self.session_name()]).collect::<Vec<_>>())
    }

    pub fn session(&self) -> Option<Value> {
        let all: Vec<Value> =
            serde_json::from_str(&self.cutrace(&["sessions", "list", "-f", "json"]).succeeded().stdout)
                .unwrap();
        all.into_iter().find(|session| session["name"] == self.session_name())
    }

    /// What has been written of a trace that is being recorded.
    pub fn so_far(&self) -> Option<Trace> {
        Trace::open_as_it_stands(&self.path(super::recorded::FILE)).ok()
    }

    pub fn so_far_in(&self, name: &str) -> Option<Trace> {
        Trace::open_as_it_stands(&self.path(&format!("{name}.cutrace"))).ok()
    }

    pub fn traces(&self) -> Vec<String> {
        self.files().into_iter().filter(|name| name.ends_with(".cutrace")).collect()
    }

    /// Of the session with this sandbox's name.
    pub fn with_collector_stopped(&self, work: impl FnOnce()) {
        let collector = self.session().unwrap()["id"].as_i64().unwrap() as i32;
        // SAFETY: the collector is this test's own, and lives as long as its program or its front-end.
        let signal = |signal| unsafe { libc::kill(collector, signal) };
        signal(libc::SIGSTOP);
        wait_until("the collector has stopped", || process_state(collector as u32) == 'T');
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        signal(libc::SIGCONT);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }

    /// One of several traces, once it is whole.
    #[track_caller]
    pub fn recorded(&self, name: &str) -> Recorded {
        let path = self.path(&format!("{name}.cutrace"));
        assert!(path.exists(), "{name} is not among {:?}", self.files());
        // A new file has its name before the collector locks it, and its header after.
        wait_until("the trace has begun", || path.metadata().unwrap().len() > 0);
        std::fs::File::open(&path).unwrap().lock_shared().unwrap();
        Recorded::copy_of(&path)
    }
}

impl Recorded {
    /// Each NVTX range that crosses an edge, with which: 1 the start, 2 the end, 3 both.
    pub fn cut_ranges(&self) -> Vec<String> {
        self.query("SELECT text, cutraceCut FROM NVTX_EVENTS WHERE cutraceCut ORDER BY 1, 2")
    }
}
