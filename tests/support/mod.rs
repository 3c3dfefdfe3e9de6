//! Runs a program in a directory of its own, traced or not, and reads what came of it.

pub mod attach;
pub mod board;
pub mod browser;
pub mod build;
pub mod gpu;
pub mod headers;
pub mod live;
pub mod needs;
pub mod parsers;
pub mod perfetto;
pub mod python;
mod recorded;
pub mod vulkan;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use build::{Guest, guest, python};
pub(crate) use needs::{sample, skip_without};
pub use recorded::{Recorded, parse_diagnosis};
use tempfile::TempDir;

pub const CUTRACE: &str = env!("CARGO_BIN_EXE_cutrace");
/// Only a hang takes this long.
const TIME_LIMIT: Duration = Duration::from_secs(100);

/// The build that records. tests/platforms/within names another.
pub static RECORDER: LazyLock<String> =
    LazyLock::new(|| std::env::var("CUTRACE_TEST_RECORDER").unwrap_or(CUTRACE.into()));
pub static LIBRARY: LazyLock<PathBuf> =
    LazyLock::new(|| run(Sandbox::new().command(&[&RECORDER, "lib-path"])).succeeded().stdout.trim().into());

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Profile,
    Preload,
}

pub const BOTH_WAYS: [Way; 2] = [Way::Profile, Way::Preload];

#[derive(Debug, Default)]
pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{self:#?}");
        self
    }
}

pub fn run(command: Command) -> Ran {
    run_with_input(command, "")
}

pub fn run_with_input(command: Command, input: &str) -> Ran {
    let output =
        assert_cmd::Command::from_std(command).timeout(TIME_LIMIT).write_stdin(input).output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

#[track_caller]
pub fn assert_contains(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

/// Within a tenth.
#[track_caller]
pub fn assert_near(found: &serde_json::Value, wanted: u64) {
    assert!(
        found.as_u64().is_some_and(|found| found.abs_diff(wanted) <= wanted / 10),
        "{found} is not near {wanted}"
    );
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIME_LIMIT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// For a scene that must act within a time that it gives to cutrace, such as a capture's duration. `attempt` takes
/// that time, and returns false if its own clock shows that it was late. It is then repeated with twice the time.
#[track_caller]
pub fn with_enough_time(mut attempt: impl FnMut(Duration) -> bool) {
    let mut time = Duration::from_secs(1);
    while !attempt(time) {
        time *= 2;
        assert!(time < TIME_LIMIT, "the scene was late however much time it had");
    }
}

/// How often a test repeats a scene to catch a race: `usually`, or under `make test-all`, `in_a_soak`.
pub fn rounds(usually: u64, in_a_soak: u64) -> u64 {
    if std::env::var_os("CUTRACE_TEST_SOAK").is_some() { in_a_soak } else { usually }
}

/// The letter that /proc shows: `S` for asleep, `T` for stopped, and so on.
pub fn process_state(pid: u32) -> char {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.chars().next().unwrap()
}

pub struct Sandbox {
    directory: TempDir,
    environment: Vec<(String, String)>,
    has_lossless_floods: bool,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox =
            Self { directory: TempDir::new().unwrap(), environment: Vec::new(), has_lossless_floods: false };
        sandbox.with("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
    }

    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().to_str().unwrap().into()));
        self
    }

    /// Only for a test that counts a flood exactly. By default, a thread whose ring is full drops events once the
    /// collector has had no core for 100 ms. With this it waits, for up to 30 s.
    pub fn with_lossless_floods(mut self) -> Self {
        self.has_lossless_floods = true;
        self
    }

    /// Through a link in `bin`.
    pub fn with_cutrace_on_path(self, name: &str) -> Self {
        let directory = self.path("bin");
        std::fs::create_dir_all(&directory).unwrap();
        std::os::unix::fs::symlink(CUTRACE, directory.join(name)).unwrap();
        self.with("PATH", format!("{}:{}", directory.display(), std::env::var("PATH").unwrap()))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Another process writes the copy. A descriptor of ours could be inherited by another test's fork, and the kernel
    /// refuses to run a file that is open for writing.
    pub fn copy_program(&self, from: &str, name: &str) -> String {
        run(self.command(&["cp", from, name])).succeeded();
        self.path(name).display().to_string()
    }

    pub fn write_program(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        std::io::Write::write_all(&mut file, bytes.as_ref()).unwrap();
        run(self.command(&["install", file.path().to_str().unwrap(), name])).succeeded();
    }

    pub fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.directory.path()).unwrap();
        let mut names: Vec<String> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.directory.path());
        for name in [
            "LD_PRELOAD",
            "CUTRACE_SESSION",
            "CUTRACE_OPTIONS",
            "CUDA_VISIBLE_DEVICES",
            "CUDA_HOME",
            "CUDA_PATH",
            "CONDA_PREFIX",
            "VIRTUAL_ENV",
            "RANK",
            "MAKEFLAGS",
            "MAKELEVEL",
            // Without their cached bytecode, the large Python clients take seconds to start.
            "PYTHONDONTWRITEBYTECODE",
        ] {
            command.env_remove(name);
        }
        command.envs(self.environment.iter().cloned());
        command
    }

    pub fn cutrace(&self, arguments: &[&str]) -> Ran {
        run(self.command(&[&[CUTRACE], arguments].concat()))
    }

    /// The rows of the last statement, each with its values joined by `|`.
    #[track_caller]
    pub fn duckdb(&self, sql: &str) -> Vec<String> {
        let command = self.command(&python("tests/guests/duckdb_client.py"));
        serde_json::from_str(&run_with_input(command, sql).succeeded().stdout).unwrap()
    }

    /// `options` are split at spaces. A preload with none stays bare, with nothing else set.
    pub fn traced(&self, way: Way, options: &str, program: &[impl AsRef<OsStr>]) -> Command {
        let options = if self.has_lossless_floods {
            format!("--overflow-timeout=30s {options}")
        } else {
            options.into()
        };
        let mut command;
        if way == Way::Profile {
            command = self.command(&[&RECORDER, "profile"]);
            command.args(options.split_whitespace()).args(program);
        } else {
            command = self.command(program);
            command.env("LD_PRELOAD", &*LIBRARY);
            if !options.is_empty() {
                command.env("CUTRACE_OPTIONS", options);
            }
        }
        command
    }

    /// Whatever the program's exit status.
    pub fn try_record(self, way: Way, options: &str, program: &[impl AsRef<OsStr>]) -> Recorded {
        let ran = run(self.traced(way, options, program));
        Recorded::new(self, ran)
    }

    #[track_caller]
    pub fn record(self, way: Way, options: &str, program: &[impl AsRef<OsStr>]) -> Recorded {
        let ran = run(self.traced(way, options, program)).succeeded();
        Recorded::new(self, ran)
    }

    /// Also runs the program untraced, and checks that its output is the same.
    #[track_caller]
    pub fn record_unchanged(self, way: Way, options: &str, program: &[impl AsRef<OsStr>]) -> Recorded {
        let untraced = run(self.command(program)).succeeded();
        let _ = std::fs::remove_file(self.path(gpu::SIMULATION_LOG));
        let recorded = self.record(way, options, program);
        assert_eq!(recorded.ran.stdout, untraced.stdout);
        recorded
    }
}

/// A failure that comes once in many runs must explain itself that once.
impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.directory.disable_cleanup(true);
            eprintln!("kept {}", self.directory.path().display());
            for trace in self.traces().iter().take(3) {
                if let Ok(info) = self.command(&[CUTRACE, "info", trace]).output() {
                    eprintln!("{}", String::from_utf8_lossy(&info.stdout));
                }
            }
        }
    }
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn send_signal(child: &std::process::Child, signal: i32) {
    // SAFETY: the child has not been reaped, so the pid is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

/// Options under which the tracer makes no hooked driver call of its own.
pub const HOOKS_ONLY: &str = "--gpu-timing=none";

pub const CTRL_C: &str = "\x03";

impl Sandbox {
    /// `keys` are pairs of what to wait for and what to type. stdout is the status, and stderr what was shown.
    pub fn type_at(&self, command: &[&str], keys: &[&str]) -> Ran {
        let mut typist = self.command(&python("tests/guests/typist.py"));
        typist.args(keys).arg("--").args(command);
        run(typist).succeeded()
    }
}
