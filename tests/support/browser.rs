//! The timeline and the report, as a browser shows them.

use super::recorded::FILE;
use super::{CUTRACE, Recorded, Sandbox, python, run, run_with_input};

impl Recorded {
    /// Opens `cutrace view` in a local copy of the Perfetto UI, and returns the rows of one query.
    /// `options` are split at spaces.
    #[track_caller]
    pub fn query_in_the_ui(&self, options: &str, sql: &str) -> Vec<Vec<String>> {
        let mut command = self.sandbox.command(&python("tests/browser/perfetto.py"));
        command.args([CUTRACE, FILE]).args(options.split_whitespace());
        serde_json::from_str(&run_with_input(command, sql).succeeded().stdout).unwrap()
    }
}

impl Sandbox {
    /// Runs functions of tests/browser/report.py on a page, and returns what they printed. `checks` is split at spaces.
    #[track_caller]
    pub fn check_page(&self, page: &str, checks: &str) -> String {
        self.check_page_in("chromium", page, checks)
    }

    /// As [`Self::check_page`], in `chromium` or `firefox`.
    #[track_caller]
    pub fn check_page_in(&self, browser: &str, page: &str, checks: &str) -> String {
        let mut command = self.command(&python("tests/browser/report.py"));
        command.arg(browser).arg(self.path(page)).args(checks.split(' '));
        run(command).succeeded().stdout
    }

    /// Takes steps of tests/browser/timeline.py on a page's timeline, and returns what they said.
    #[track_caller]
    pub fn drive_timeline(&self, browser: &str, page: &str, steps: &[&str]) -> String {
        let mut command = self.command(&python("tests/browser/timeline.py"));
        command.arg(browser).arg(self.path(page)).args(steps);
        run(command).succeeded().stdout
    }
}
