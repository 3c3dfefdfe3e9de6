//! What the benchmarks share.

use std::fmt::Arguments;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// The rounds of [`best_in_turns`] end at this count, or once they have taken this long.
const MOST_ROUNDS: usize = 3;
const ENOUGH: Duration = Duration::from_secs(75);

pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn run(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; see docs/performance.md"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// What one run of a command took.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The peak of its resident memory.
    pub megabytes: f64,
}

/// Its seconds and its peak megabytes.
pub fn time(command: &mut Command) -> [f64; 2] {
    let cost = cost(command);
    [cost.seconds, cost.megabytes]
}

pub fn cost(command: &mut Command) -> Cost {
    // A child starts with our peak as its own.
    std::fs::write("/proc/self/clear_refs", "5").expect("the peak should be reset");
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("it should start");
    let (cpu_seconds, megabytes) = wait_for_usage(child, command);
    Cost { seconds: start.elapsed().as_secs_f64(), cpu_seconds, megabytes }
}

/// Returns the seconds of CPU time and the peak megabytes of a child, which must succeed.
pub fn wait_for_usage(child: Child, command: &Command) -> (f64, f64) {
    // SAFETY: zeros are a valid `rusage`, and the call fills it and the status.
    let usage = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        assert!(libc::wait4(child.id() as i32, &mut status, 0, &mut usage) > 0 && status == 0, "{command:?}");
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6;
    (seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss as f64 * 1024e-6)
}

/// The best cost of each of so many commands. They take turns, so that a slow spell of the machine meets them all.
pub fn best_in_turns<const N: usize>(mut measure: impl FnMut(usize) -> Cost) -> [Cost; N] {
    let start = Instant::now();
    let mut best: [Cost; N] = std::array::from_fn(&mut measure);
    for _ in (1..MOST_ROUNDS).take_while(|_| start.elapsed() < ENOUGH) {
        for (at, best) in best.iter_mut().enumerate() {
            *best = std::cmp::min_by(*best, measure(at), |a, b| a.seconds.total_cmp(&b.seconds));
        }
    }
    best
}

pub fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace()
        .map(|word| word.parse().unwrap_or_else(|_| panic!("{word} is no number")))
        .collect()
}

pub fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share) as usize).min(values.len() - 1)]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The median, between the bounds within which the true one lies 95 times in 100.
pub fn median_with_interval(values: &[f64]) -> [f64; 3] {
    let margin = 0.98 / (values.len() as f64).sqrt();
    [0.5 - margin, 0.5, 0.5 + margin].map(|share| quantile(values.iter().copied(), share))
}

/// In Markdown. Cells are parted by " | ".
pub struct Table;

impl Table {
    pub fn new(title: &str, columns: &str) -> Self {
        println!("\n## {title}\n\n| {columns} |\n|{}", "---|".repeat(columns.split(" | ").count()));
        Self
    }

    pub fn row(&self, cells: Arguments) {
        println!("| {cells} |");
    }
}

/// A directory to work in.
pub struct Bench {
    directory: TempDir,
    /// Such as `plain` in `hooks:plain`.
    pub scene: Option<String>,
}

impl Bench {
    pub fn new() -> Self {
        Self {
            directory: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a directory"),
            scene: None,
        }
    }

    pub fn wants_scene(&self, name: &str) -> bool {
        self.scene.as_ref().is_none_or(|scene| scene == name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let words = shell_words::split(line).expect("its quotes should pair");
        let own = Path::new(env!("CARGO_BIN_EXE_cutrace")).with_file_name("");
        let path = format!("{}:{}", own.display(), std::env::var("PATH").unwrap_or_default());
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(&self.directory)
            .env("PATH", path)
            .env("LD_LIBRARY_PATH", self.directory.path());
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command
    }

    /// Builds it once, and returns its path. `arguments` start with its source, and paths are the repository's.
    pub fn compile(&self, name: &str, arguments: &str) -> String {
        let output = shell_words::quote(&self.path(name).to_string_lossy()).into_owned();
        if !self.path(name).exists() {
            let compiler = if arguments.contains(".cpp") { "c++ -std=c++17" } else { "cc -D_GNU_SOURCE" };
            let headers = "-isystem target/deps/nvtx/nvidia/cu13/include -isystem target/deps/cuda-13.0/nvidia/cu13/include";
            let line = format!(
                "{compiler} -O2 -Wall -Wno-deprecated-declarations {headers} -o {output} {arguments} -pthread -ldl"
            );
            run(self.command("sh -c").arg(line).current_dir(repository("")));
        }
        output
    }

    /// The `cutrace` of the first release, quoted for [`Self::command`].
    pub fn before(&self) -> String {
        let path = std::env::var("CUTRACE_BENCH_BEFORE")
            .unwrap_or_else(|_| repository("target/deps/before/bin/cutrace"));
        shell_words::quote(&path).into_owned()
    }

    /// Writes big.cutrace, of a training loop on the simulated GPU.
    pub fn record_training(&self, events: u64) {
        let guest = self.compile("training", &format!("benches/guests/training.c {}", self.driver()));
        let options = "-f true -o big --osrt-threshold 0";
        run(&mut self.command(&format!(
            "env CUTRACE_CUPTI={} cutrace profile {options} {guest} {events}",
            self.cupti()
        )));
        let (trace, mut count) =
            (cutrace_cli::open_trace(&self.path("big.cutrace")).expect("the trace should open"), 0);
        trace.for_each_event(|_| count += 1);
        assert!(count >= events && trace.caveats().is_empty(), "{count} {:?}", trace.caveats());
    }

    pub fn floor(&self) -> String {
        self.compile("libfloor.so", "benches/guests/floor.c -shared -fPIC")
    }

    pub fn cupti(&self) -> String {
        let arguments =
            format!("tests/simulated_gpu/cupti/*.cpp -shared -fPIC -Wl,-Bsymbolic {}", self.driver());
        self.compile("libcupti.so.13", &arguments)
    }

    pub fn driver(&self) -> String {
        self.compile("libcuda.so.1", "tests/simulated_gpu/*.cpp benches/guests/past_hooks.cpp -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1")
    }
}
