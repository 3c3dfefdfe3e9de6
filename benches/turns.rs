//! Programs that all stay running and take short turns, so that each meets the same changes in the machine's speed.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::support::wait_for_usage;

/// It takes a turn for each line that it reads, prints one line of numbers for it, and ends with its input.
struct Program {
    command: Command,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Program {
    fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let output = BufReader::new(child.stdout.take().expect("a pipe"));
        Self { command, child, output }
    }

    fn take_turn(&mut self) -> Vec<f64> {
        writeln!(self.child.stdin.as_mut().expect("a pipe")).expect("it should be running");
        // py-spy prints lines of its own.
        let numbers = |line: String| line.split(' ').map(|word| word.parse().ok()).collect();
        let answer = (&mut self.output).lines().map_while(Result::ok).find_map(numbers);
        answer.unwrap_or_else(|| panic!("{:?} has ended; see docs/performance.md", self.command))
    }
}

pub struct Group {
    programs: Vec<Program>,
    rounds: usize,
}

impl Group {
    pub fn start(commands: impl IntoIterator<Item = Command>) -> Self {
        Self { programs: commands.into_iter().map(Program::start).collect(), rounds: 0 }
    }

    /// Gives each program a turn, and returns what each printed. Which goes first changes with each round.
    pub fn round(&mut self) -> Vec<Vec<f64>> {
        let count = self.programs.len();
        let mut printed = vec![Vec::new(); count];
        for at in (self.rounds..self.rounds + count).map(|place| place % count) {
            printed[at] = self.programs[at].take_turn();
        }
        self.rounds += 1;
        printed
    }

    /// Returns the seconds of CPU time that each program and its descendants have used.
    pub fn end(self) -> Vec<f64> {
        let end = |mut program: Program| {
            drop(program.child.stdin.take());
            wait_for_usage(program.child, &program.command).0
        };
        self.programs.into_iter().map(end).collect()
    }
}
