//! `cutrace attach`: enters processes that are already running, and leaves them when the session ends.
//!
//! It is the collector that does this, so the end of the `cutrace` command, by any signal, never cuts it short.

mod detour;
mod door;
mod failure;
mod library;
mod patience;
mod safe_point;
mod seccomp;
mod target;
mod worker;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;

use crossbeam_channel::Receiver;
use cutrace_ffi::wire::session::Control;

pub use self::worker::News;
use self::worker::Worker;
use crate::options::Attach;

/// A thread that enters the processes, follows their children, and leaves them all in the end.
pub struct Attacher {
    news: Receiver<News>,
    is_over: Arc<AtomicBool>,
    thread: JoinHandle<Vec<String>>,
}

impl Attacher {
    /// `library` is the path of libtrace.so, and `directory` the session's.
    pub fn start(
        wanted: Attach,
        library: &Path,
        directory: &Path,
        control: &'static Control,
    ) -> io::Result<Self> {
        let ((sender, news), is_over) = (crossbeam_channel::unbounded(), Arc::<AtomicBool>::default());
        let worker = Worker::new(wanted, library, directory, control, sender, is_over.clone())?;
        let thread = std::thread::Builder::new().name("attacher".into()).spawn(|| worker.run())?;
        Ok(Self { news, is_over, thread })
    }

    pub fn take_news(&self) -> Vec<News> {
        self.news.try_iter().collect()
    }

    /// Leaves every process. Returns a line for the user about each that could not be left.
    pub fn finish(self) -> Vec<String> {
        self.is_over.store(true, SeqCst);
        self.thread.thread().unpark();
        self.thread.join().unwrap_or_default()
    }
}
