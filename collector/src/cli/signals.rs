//! Who gets which signal: the program should feel the same ones as it would untraced.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Those that are sent to end or to prod a job.
const PASSED_ON: [i32; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2];

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Runs before Rust's runtime, which ignores SIGPIPE and forgets how it was.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER_PIPE: extern "C" fn() = {
    extern "C" fn remember() {
        PIPE_WAS_IGNORED.store(set_handler(libc::SIGPIPE, libc::SIG_IGN) == libc::SIG_IGN, Relaxed);
    }
    remember
};

/// `handler` is SIG_IGN or SIG_DFL. Returns the one before.
fn set_handler(signal: i32, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: neither of the two runs any code.
    unsafe { libc::signal(signal, handler) }
}

/// Slurm and systemd signal every process of a job at once. The collector must stay until the program has gone.
pub fn outlive_the_program() {
    for signal in PASSED_ON.into_iter().chain([libc::SIGXFSZ]) {
        set_handler(signal, libc::SIG_IGN);
    }
}

pub enum Signal {
    ChildChanged,
    /// From the terminal, which has sent it to the program too.
    Typed,
    Sent(i32),
}

/// The signals that `cutrace profile` waits for, blocked so that none of them kills it.
pub struct Blocked {
    set: libc::sigset_t,
    original_mask: libc::sigset_t,
    original_child_handler: libc::sighandler_t,
}

impl Blocked {
    /// Call before any thread is started.
    pub fn new() -> Self {
        let (mut set, mut original_mask) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: each call fills the set that it is given before that is read.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in PASSED_ON.into_iter().chain([libc::SIGCHLD]) {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), original_mask.as_mut_ptr());
            // If SIGCHLD were ignored, the program's exit status would be thrown away.
            let original_child_handler = set_handler(libc::SIGCHLD, libc::SIG_DFL);
            Self {
                set: set.assume_init(),
                original_mask: original_mask.assume_init(),
                original_child_handler,
            }
        }
    }

    /// Gives the program the signal state that we were started with.
    pub fn undo_in(&self, command: &mut Command) {
        let (mask, child_handler) = (self.original_mask, self.original_child_handler);
        let restore = move || -> io::Result<()> {
            set_handler(libc::SIGCHLD, child_handler);
            set_handler(
                libc::SIGPIPE,
                if PIPE_WAS_IGNORED.load(Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL },
            );
            // SAFETY: the mask came from pthread_sigmask.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut()) };
            Ok(())
        };
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe { command.pre_exec(restore) };
    }

    pub fn wait(&self) -> Signal {
        let mut info = MaybeUninit::uninit();
        loop {
            // SAFETY: `info` is read only after the call has filled it.
            match unsafe { libc::sigwaitinfo(&self.set, info.as_mut_ptr()) } {
                -1 => {}
                libc::SIGCHLD => return Signal::ChildChanged,
                libc::SIGINT | libc::SIGQUIT
                    // SAFETY: see above.
                    if unsafe { info.assume_init_ref() }.si_code == libc::SI_KERNEL =>
                {
                    return Signal::Typed;
                }
                signal => return Signal::Sent(signal),
            }
        }
    }
}
