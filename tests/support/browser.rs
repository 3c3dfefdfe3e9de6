//! The timeline and the report, as a browser shows them.

use super::live::Dialogue;
use super::recorded::FILE;
use super::{CUTRACE, Recorded, Sandbox, python, run};

/// `cutrace view`, open in a local copy of the Perfetto UI.
pub struct Perfetto(Option<Dialogue>);

impl Perfetto {
    /// Also checks that the engine found nothing wrong. `options` are split at spaces.
    pub fn open(run: &Recorded, options: &str) -> Self {
        let mut command = run.sandbox.command(&python("tests/browser/perfetto.py"));
        command.args([CUTRACE, FILE]).args(options.split_whitespace());
        let mut perfetto = Self(Some(Dialogue::start(command)));
        let errors = perfetto.query("SELECT name FROM stats WHERE value AND severity != 'info'");
        assert_eq!(errors, [""; 0]);
        assert_eq!(perfetto.query("SELECT name FROM slice WHERE dur < 0"), [""; 0]);
        perfetto
    }

    /// The rows, sorted, each with its values joined by `|`.
    #[track_caller]
    pub fn query(&mut self, sql: &str) -> Vec<String> {
        let answer = self.0.as_mut().unwrap().ask(&serde_json::to_string(sql).unwrap());
        let rows: Vec<Vec<String>> = serde_json::from_str(&answer)
            .unwrap_or_else(|_| panic!("{}", self.0.take().unwrap().end().stderr));
        let mut rows: Vec<String> = rows.into_iter().map(|row| row.join("|")).collect();
        rows.sort();
        rows
    }
}

impl Drop for Perfetto {
    /// If it were killed, it would leave its browser and its server behind.
    fn drop(&mut self) {
        self.0.take().map(Dialogue::end);
    }
}

impl Sandbox {
    /// Runs a function of tests/browser/report.py on a page, and returns what it printed.
    #[track_caller]
    pub fn check_page(&self, page: &str, check: &str) -> String {
        let mut command = self.command(&python("tests/browser/report.py"));
        command.arg(self.path(page)).arg(check);
        run(command).succeeded().stdout
    }
}
