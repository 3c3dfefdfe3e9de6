//! What `attach` and `stacks` cost a program: how long they hold a thread, and what is left afterwards.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};

use crate::support::{Bench, Table, median, median_with_interval, numbers, run};

const PAIRS: usize = 41;
const CALLS: [&str; 3] = ["A mutex, locked and unlocked", "An NVTX pair", "A read of one byte"];

/// attached.c, which is kept stopped so that only one spins at a time.
struct Program {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Program {
    fn start(bench: &Bench, path: &str) -> Self {
        let mut child = bench.command(path).stdout(Stdio::piped()).spawn().expect("it should start");
        let mut answers = BufReader::new(child.stdout.take().expect("it has a pipe")).lines();
        answers.next();
        let program = Self { child, answers };
        program.signal(libc::SIGSTOP);
        program
    }

    fn signal(&self, signal: i32) {
        // SAFETY: the child has not been reaped, so the pid is still its own.
        unsafe { libc::kill(self.child.id() as i32, signal) };
    }

    fn figures(&mut self) -> Vec<f64> {
        self.signal(libc::SIGUSR1);
        numbers(&self.answers.next().and_then(Result::ok).expect("it should answer"))
    }

    /// Its figures after this command has run on it.
    fn after(&mut self, bench: &Bench, command: &str) -> Vec<f64> {
        self.signal(libc::SIGCONT);
        self.figures();
        run(&mut bench.command(&command.replace("PID", &self.child.id().to_string())));
        let figures = self.figures();
        self.signal(libc::SIGSTOP);
        figures
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub fn measure(bench: &Bench) {
    let path = bench.compile("attached", "benches/guests/attached.c");
    let attach = "cutrace attach --pid PID -d 0.05 -f true -o attached";
    let commands = [
        ("Nothing, for 100 ms", "sleep 0.1"),
        ("`cutrace stacks`", "cutrace stacks --pid PID"),
        ("The first `cutrace attach`", attach),
        ("A later one", attach),
    ];
    let round = |_| {
        let [mut entered, mut untouched] = [(); 2].map(|()| Program::start(bench, &path));
        let figures = commands.map(|(_, command)| entered.after(bench, command));
        (figures, untouched.after(bench, "sleep 0.1"))
    };
    let rounds: Vec<_> = (0..PAIRS).map(round).collect();

    let table = Table::new("The longest pause of a busy thread", "During | Median (ms) | Worst (ms)");
    for (at, (title, _)) in commands.iter().enumerate() {
        let pauses = || rounds.iter().map(|round| round.0[at][0]);
        table.row(format_args!("{title} | {:.2} | {:.2}", median(pauses()), pauses().fold(0.0, f64::max)));
    }
    let table = Table::new("After an attach", "Call | Never attached (ns) | Ratio afterwards | 95% interval");
    for (title, at) in CALLS.into_iter().zip(1..) {
        let ratios: Vec<f64> =
            rounds.iter().map(|(entered, untouched)| entered[3][at] / untouched[at]).collect();
        let (bare, [low, middle, high]) =
            (median(rounds.iter().map(|round| round.1[at])), median_with_interval(&ratios));
        table.row(format_args!("{title} | {bare:.1} | {middle:.3} | {low:.3} to {high:.3}"));
    }
}
