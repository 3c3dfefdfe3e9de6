//! Takes the terminal, reads its keys, and gives it back however the view ends.

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{LeaveAlternateScreen, disable_raw_mode};
use ratatui::crossterm::{cursor, execute};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::signals;

/// How long a signal waits for a terminal that takes no more output.
const PATIENCE: Duration = Duration::from_secs(1);

/// The terminal is given back when this is dropped, and before a signal or a panic ends the process.
pub struct Screen(ManuallyDrop<DefaultTerminal>);

impl Screen {
    /// Call it before any thread is started.
    pub fn take() -> io::Result<Self> {
        signals::before_dying(give_back_for_good);
        let terminal = ratatui::try_init().inspect_err(|_| give_back())?;
        // Its own `drop` would panic if the terminal had gone.
        Ok(Self(ManuallyDrop::new(terminal)))
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut ratatui::Frame)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }

    /// The keys and changes of size that have come, or that come within `patience`.
    pub fn events(&self, patience: Duration) -> io::Result<Vec<Event>> {
        // crossterm would spin on a terminal that has hung up, so the waiting is done here.
        let (input, output) = (io::stdin(), io::stdout());
        let mut polled = vec![PollFd::new(&output, PollFlags::empty())];
        polled.extend(input.is_terminal().then(|| PollFd::new(&input, PollFlags::IN)));
        let _ = poll(&mut polled, Timespec::try_from(patience).ok().as_ref());
        if polled.iter().any(|polled| polled.revents().contains(PollFlags::HUP)) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let mut events = Vec::new();
        while event::poll(Duration::ZERO)? {
            events.push(event::read()?);
        }
        Ok(events)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    let _ = disable_raw_mode();
    let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
}

fn give_back_for_good() {
    let _ = disable_raw_mode();
    let (done, is_done) = crossbeam_channel::bounded::<()>(0);
    let _ = std::thread::Builder::new().spawn(move || {
        // stdout stays locked, so nothing more is drawn.
        std::mem::forget(io::stdout().lock());
        give_back();
        drop(done);
    });
    let _ = is_done.recv_timeout(PATIENCE);
}
