//! Joins the session and attaches an image. Other libraries' constructors run before ours, so whichever hook comes
//! first starts the tracing.
//!
//! Runs in any hook.

use cutrace_ffi::wire::session::{SESSION_OFF, SESSION_VARIABLE};

use super::image::Image;
use super::session::Session;
use super::thread_end::{self, Destructor};
use super::{collector, failure, process};
use crate::sys::environ::Environment;
use crate::sys::path::Path;
use crate::sys::{self, stderr, symbols};

/// This process's image, made now if this is a new program or the child of a fork.
pub fn image(on_thread_end: Destructor) -> Option<&'static Image> {
    process::image_or_attach(|is_fork| {
        sys::uncancellable(|| failure::shielded(|| attach(is_fork, on_thread_end))).flatten()
    })
}

fn attach(is_fork: bool, on_thread_end: Destructor) -> Option<&'static Image> {
    let session = if is_fork { process::inherited_session() } else { find_session(on_thread_end) }?;
    if session.is_late && session.settings.follows_forks == 0 {
        return None;
    }
    Image::attach(session, is_fork).inspect_err(|&error| session.count_unattached(error)).ok()
}

/// Joins the session, or starts one. Not inlined, so that its buffers do not burden other callers' small stacks.
#[inline(never)]
fn find_session(on_thread_end: Destructor) -> Option<&'static Session> {
    if symbols::earlier_copy().is_some() {
        return None;
    }
    failure::catch_panics();
    let mut path = Path::EMPTY;
    path.set_absolute(symbols::ourselves()?.path().to_bytes())?;
    let _ = process::LIBRARY.set(path);
    stderr::remember();
    let session = match Environment::current().get(SESSION_VARIABLE.as_bytes()) {
        Some(off) if off == SESSION_OFF.as_bytes() => return None,
        // A failure stays silent here: the collector reports a child that never arrives.
        Some(directory) if !directory.is_empty() => Session::join(directory).ok()?,
        _ => Session::join(collector::start(process::library()?.bytes())?.bytes()).ok()?,
    };
    thread_end::prepare(on_thread_end);
    let _ = process::SESSION.set(session);
    process::inherited_session()
}
