//! Whether a thread can load a library where it stands, as far as its stack shows.
//!
//! It must hold no lock of the allocator or of the loader, and be in no signal's handler, which may have interrupted
//! either. libc's inner functions have no names, so a thread that is in libc at all must be in a function known to be harmless.

use std::sync::Arc;

use crate::inspect::BlockedCall;
use crate::observe::{CUT, Frame};

/// These hold no lock, whatever they are doing.
const HARMLESS: [&str; 22] = [
    "read",
    "write",
    "recv",
    "send",
    "poll",
    "ppoll",
    "select",
    "pselect",
    "epoll_wait",
    "epoll_pwait",
    "accept",
    "accept4",
    "nanosleep",
    "clock_nanosleep",
    "usleep",
    "sleep",
    "sched_yield",
    "clock_gettime",
    "gettimeofday",
    "time",
    "getppid",
    "syscall",
];
/// A futex wait in one of these is for something of the program's.
const FUTEX_WAITS: [&str; 6] =
    ["pthread_cond_", "sem_", "pthread_join", "pthread_barrier", "pthread_rwlock", "syscall"];
const ALLOCATING: [&str; 7] =
    ["malloc", "calloc", "realloc", "memalign", "operator new", "operator delete", "cfree"];
/// `start_thread` and `clone`, or the two functions of libc that call `main`.
const ROOT_FRAMES: usize = 2;

/// Why a thread is of no use now. It reads after "its threads were".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hazard {
    Allocator,
    Loader,
    SignalHandler,
    Libc,
    Hook,
    UnknownCode,
    ForeignStack,
    OtherCall,
}

impl Hazard {
    pub fn text(self) -> &'static str {
        match self {
            Self::Allocator => "inside the allocator",
            Self::Loader => "loading a library, or waiting for one to load",
            Self::SignalHandler => "in a signal's handler",
            Self::Libc => "inside libc",
            Self::Hook => "inside a hook",
            Self::UnknownCode => "in code whose callers cannot be found",
            Self::ForeignStack => "on a stack that is not their own, or that is nearly full",
            Self::OtherCall => "in a system call that must not be interrupted",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Libc,
    Loader,
    Ours,
    Other,
}

pub fn is_libc(name: &str) -> bool {
    name.starts_with("libc.so") || name.starts_with("libc-2.")
}

pub fn is_loader(name: &str) -> bool {
    name.starts_with("ld-linux") || name.starts_with("ld-2.")
}

fn kind_of(frame: &Frame) -> Kind {
    match frame.module.rsplit('/').next().unwrap_or_default() {
        name if is_libc(name)
            || ["libpthread", "libdl", "librt", "[vdso]"].iter().any(|part| name.starts_with(part)) =>
        {
            Kind::Libc
        }
        name if is_loader(name) => Kind::Loader,
        name if name.starts_with("memfd:libtrace") => Kind::Ours,
        _ => Kind::Other,
    }
}

/// The file that has the process's `malloc`, if that is not libc.
pub struct Allocator {
    pub module: String,
    pub is_in_program: bool,
}

/// `frames` has the innermost first, and `call` is the one in which the thread is blocked.
pub fn check(
    frames: &[Arc<Frame>],
    call: Option<BlockedCall>,
    allocator: Option<&Allocator>,
) -> Result<(), Hazard> {
    let is_whole = frames.last().is_some_and(|frame| &*frame.function != CUT);
    let is_allocating = |frame: &Arc<Frame>| {
        let is_of_allocator = allocator
            .is_some_and(|own| *own.module == *frame.module && (!own.is_in_program || call.is_none()));
        is_of_allocator
            || &*frame.function == "free"
            || ALLOCATING.iter().any(|part| frame.function.contains(part))
    };
    let kinds: Vec<Kind> = frames.iter().map(|frame| kind_of(frame)).collect();
    let inner = kinds.iter().take_while(|&&kind| kind == Kind::Libc).count();
    // The main thread's last frame is the program's `_start`.
    let outer = kinds[inner..].strip_suffix(&[Kind::Other]).unwrap_or(&kinds[inner..]);
    let root = if is_whole { outer.iter().rev().take_while(|&&kind| kind == Kind::Libc).count() } else { 0 };
    if frames.iter().any(is_allocating) {
        Err(Hazard::Allocator)
    } else if kinds.contains(&Kind::Loader) {
        Err(Hazard::Loader)
    } else if outer.len() == root || root > ROOT_FRAMES || outer[..outer.len() - root].contains(&Kind::Libc) {
        Err(if is_whole { Hazard::Libc } else { Hazard::UnknownCode })
    } else if kinds.contains(&Kind::Ours) && (call.is_none() || inner == 0) {
        Err(Hazard::Hook)
    } else if !is_whole && call.is_none() {
        Err(Hazard::UnknownCode)
    } else {
        check_libc_call(
            frames[..inner].last().map(|frame| frame.function.trim_start_matches('_')),
            call,
            allocator,
        )
    }
}

/// `entry` is the function of libc that the thread is in.
fn check_libc_call(
    entry: Option<&str>,
    call: Option<BlockedCall>,
    allocator: Option<&Allocator>,
) -> Result<(), Hazard> {
    // Another allocator takes its locks with this too.
    let is_programs_lock = |entry: &str| entry.starts_with("pthread_mutex_") && allocator.is_none();
    let is_programs_wait =
        |entry: &str| FUTEX_WAITS.iter().any(|name| entry.starts_with(name)) || is_programs_lock(entry);
    match (call, entry) {
        (Some(call), _) if call.is_plain_wait() => Ok(()),
        (Some(call), entry) if call.number == libc::SYS_futex => {
            entry.is_none_or(is_programs_wait).then_some(()).ok_or(Hazard::Libc)
        }
        (Some(_), _) => Err(Hazard::OtherCall),
        (None, entry) => {
            entry.is_none_or(|entry| HARMLESS.contains(&entry)).then_some(()).ok_or(Hazard::Libc)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAIN: &str = "app:main libc.so.6:? libc.so.6:__libc_start_main app:_start";

    fn blocked(number: i64, operation: i32) -> Option<BlockedCall> {
        Some(BlockedCall { number, arguments: [0, operation as u64, 0, 0, 0, 0], stack: 0, instruction: 0 })
    }

    fn verdict(stack: &str, call: Option<BlockedCall>, allocator: Option<&Allocator>) -> Result<(), Hazard> {
        let frame = |frame: &str| {
            let (module, function) = frame.rsplit_once(':').unwrap();
            Arc::new(Frame { function: function.into(), module: module.into() })
        };
        check(&stack.replace("MAIN", MAIN).split(' ').map(frame).collect::<Vec<_>>(), call, allocator)
    }

    #[test]
    fn a_thread_is_safe_in_its_own_code_and_in_a_wait() {
        let (read, lock) = (blocked(libc::SYS_read, 0), blocked(libc::SYS_futex, libc::FUTEX_WAIT));
        for (stack, call) in [
            ("app:spin MAIN", None),
            ("[vdso]:? libc.so.6:clock_gettime app:worker libc.so.6:? libc.so.6:?", None),
            ("libc.so.6:read libc.so.6:? libc.so.6:fgets MAIN", read),
            ("libc.so.6:? libc.so.6:pthread_mutex_lock MAIN", lock),
            ("libc.so.6:read memfd:libtrace-1:read MAIN", read),
            ("libc.so.6:read libjvm.so:read :[generated] :[cut]", read),
        ] {
            assert_eq!(verdict(stack, call, None), Ok(()), "{stack}");
        }
    }

    #[test]
    fn a_thread_that_may_hold_a_lock_of_libc_is_not_safe() {
        let (read, lock) = (blocked(libc::SYS_read, 0), blocked(libc::SYS_futex, libc::FUTEX_WAIT));
        for (stack, call, hazard) in [
            ("libc.so.6:? libc.so.6:malloc MAIN", None, Hazard::Allocator),
            // `free` has ended in a jump to an inner function.
            ("libc.so.6:? MAIN", None, Hazard::Libc),
            ("libc.so.6:? libc.so.6:? MAIN", lock, Hazard::Libc),
            (
                "libc.so.6:read plugin.so:init ld-linux-x86-64.so.2:? libc.so.6:dlopen MAIN",
                read,
                Hazard::Loader,
            ),
            ("libc.so.6:read app:callback libc.so.6:dl_iterate_phdr MAIN", read, Hazard::Libc),
            (
                "app:handler libc.so.6:? libc.so.6:exit libc.so.6:? libc.so.6:__libc_start_main app:_start",
                None,
                Hazard::Libc,
            ),
            ("libc.so.6:read app:handler libc.so.6:? :[cut]", read, Hazard::UnknownCode),
            (":[generated] :[cut]", None, Hazard::UnknownCode),
            ("memfd:libtrace-1:? MAIN", None, Hazard::Hook),
            ("libc.so.6:ioctl MAIN", blocked(libc::SYS_ioctl, 0), Hazard::OtherCall),
        ] {
            assert_eq!(verdict(stack, call, None), Err(hazard), "{stack}");
        }
    }

    #[test]
    fn a_program_with_its_own_allocator_is_safe_only_in_a_wait() {
        let own = Allocator { module: "app".into(), is_in_program: true };
        let lock = blocked(libc::SYS_futex, libc::FUTEX_WAIT);
        assert_eq!(verdict("app:? MAIN", None, Some(&own)), Err(Hazard::Allocator));
        assert_eq!(verdict("libc.so.6:pthread_mutex_lock app:? MAIN", lock, Some(&own)), Err(Hazard::Libc));
        assert_eq!(verdict("libc.so.6:read MAIN", blocked(libc::SYS_read, 0), Some(&own)), Ok(()));
    }
}
