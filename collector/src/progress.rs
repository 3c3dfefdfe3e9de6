//! A bar on stderr for work that takes long. It shows only on a terminal, and leaves nothing behind.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

const SHOWN_AFTER: Duration = Duration::from_millis(300);

pub struct Progress {
    what: &'static str,
    total: u64,
    shown_from: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(what: &'static str, total: u64) -> Self {
        Self { what, total, shown_from: Instant::now() + SHOWN_AFTER, bar: None }
    }

    /// It reads the clock, so call it for a batch and not for each event.
    pub fn reach(&mut self, done: u64) {
        if Instant::now() > self.shown_from {
            let style = || {
                ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%").expect("the template is right")
            };
            self.bar
                .get_or_insert_with(|| {
                    ProgressBar::new(self.total).with_style(style()).with_message(self.what)
                })
                .set_position(done);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
