//! A *late start*: the collector loads the library into a process that is already running.
//!
//! It does so on one of the program's threads, which it has stopped at a safe moment, and then calls [`ATTACH`]. The
//! library stays loaded for good, and any number of sessions may attach it and [`DETACH`] it in turn.
//!
//! The process may see none of the collector's files. So its requests go to an abstract socket in its own network
//! namespace, and [`super::session::RequestKind::Join`] gets it the control file.

/// The library is loaded by a path that starts with this. It knows a late start by the detour, which also keeps
/// the loader from taking it for a later library of the program's.
pub const LOADED_AS: &str = "/proc/thread-self/fd/../fd/";

/// `void (int *outcome, const char *socket)`. It stores an [`Outcome`], or minus the error with which joining the session has failed.
pub const ATTACH: &str = "__cutrace_attach";
/// `void (int *outcome)`. It stores an [`Outcome`].
pub const DETACH: &str = "__cutrace_detach";

numbered! {
    Outcome {
        Done = 0,
        /// Another thread is in the way. Call again soon.
        Busy = 1,
        /// The library has switched itself off for good, after a failure of its own.
        Broken = 2,
        /// Another session is attached, and is still there.
        Taken = 3,
    }
}
