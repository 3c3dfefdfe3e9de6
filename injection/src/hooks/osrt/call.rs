//! What happens around an OS call: it is timed, and written if it took long enough.
//!
//! Runs in any hook.

use cutrace_ffi::Ptr;
use cutrace_ffi::calls::{GIL, OsCall};
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{self, Kind};
use cutrace_ffi::wire::session::{Backtraced, Source};

use super::subject::Role;
use crate::hooks::python;
use crate::runtime::open_calls::{self, ActiveCall};
use crate::runtime::{self, backtrace};
use crate::sys;

/// What a hooked function can return.
pub(super) trait Outcome: Copy {
    const FAILED: Self;
    fn widen(self) -> i64;
}

macro_rules! outcomes {
    ($($type:ty: $failed:expr),*) => {$(
        impl Outcome for $type {
            const FAILED: Self = $failed;
            fn widen(self) -> i64 {
                self as i64
            }
        }
    )*};
}
outcomes!(i32: -1, u32: 0, isize: -1, usize: 0, Ptr: core::ptr::null_mut());

/// The answer for a function that this libc does not have.
#[cold]
pub(super) fn missing<T: Outcome>() -> T {
    sys::set_errno(libc::ENOSYS);
    T::FAILED
}

#[inline(always)]
pub(super) fn timed<T: Outcome>(call: OsCall, real: impl FnOnce() -> T) -> T {
    // SAFETY: there is no argument to look at.
    unsafe { timed_with_subject(call, Role::None, 0, 0, real) }
}

/// # Safety
/// `argument` has this role in the call.
#[inline(always)]
pub(super) unsafe fn timed_with_subject<T: Outcome>(
    call: OsCall,
    role: Role,
    argument: usize,
    holder: u32,
    real: impl FnOnce() -> T,
) -> T {
    // SAFETY: the caller's promise.
    let leave = move |active: ActiveCall, result: T| unsafe {
        if let Some(duration) = active.leave().filter(|&duration| duration >= active.thread.osrt_threshold) {
            write_call(active, call, duration, result.widen(), (role, argument, holder));
        }
        result
    };
    let note_awaited = move |active: &ActiveCall| {
        if matches!(role, Role::Address) {
            active.note_awaited(call.wire_name(), argument, holder);
        }
    };
    let result = if let Some(active) = open_calls::enter_if_idle(Source::Osrt, call.wire_name()) {
        note_awaited(&active);
        let result = real();
        if active.leave_if_idle() { result } else { sys::out_of_line(move || leave(active, result)) }
    } else {
        let frame = sys::stack_pointer();
        sys::out_of_line(move || {
            let active = open_calls::enter_from(frame, Source::Osrt, call.wire_name()).inspect(note_awaited);
            let result = real();
            active.map_or(result, |active| leave(active, result))
        })
    };
    if matches!(role, Role::Status) && argument != 0 && result.widen() > 0 {
        // SAFETY: the kernel has just written it.
        note_reaped(result.widen() as u32, unsafe { *(argument as *const i32) });
    }
    result
}

/// # Safety
/// As for [`timed_with_subject`].
#[inline(never)]
unsafe fn write_call(
    active: ActiveCall,
    call: OsCall,
    duration: u64,
    result: i64,
    (role, argument, holder): (Role, usize, u32),
) {
    let thread = active.thread;
    if !matches!(role, Role::Address) && write_plain_call(active, call, duration, result).is_some() {
        return thread.after_quick_write(());
    }
    let is_named = duration >= thread.osrt_named_from;
    // SAFETY: the caller's promise.
    let name = if is_named { unsafe { role.name(argument, result) } } else { None };
    let is_gil = matches!(role, Role::Address) && python::is_gil(argument);
    backtrace::write_if_long(active, call.wire_name(), duration, || Backtraced::OsCall);
    let call = record::OsCall {
        name: call.wire_name().into(),
        duration,
        result: result as u64,
        nesting: active.nesting as u64,
        errno: if result == -1 { sys::errno() as u64 } else { 0 },
        subject: 0,
        object: if matches!(role, Role::Address) { argument as u64 } else { 0 },
        holder: holder.into(),
    };
    if thread.is_interrupted() {
        return thread.postpone(active.start, call);
    }
    thread.write(Source::Osrt, |writer| {
        let name = if is_gil { Some(GIL.as_bytes()) } else { name.as_ref().map(|name| name.bytes()) };
        let subject = name.map_or(Some(0), |name| writer.name_of_bytes(name))?.into();
        writer.record(Kind::OsCall, active.start, &record::OsCall { subject, ..call })
    });
}

/// Most calls succeed, and are too short for a name or a stack. Their record is a few words.
#[inline(always)]
fn write_plain_call(active: ActiveCall, call: OsCall, duration: u64, result: i64) -> Option<()> {
    let thread = active.thread;
    if duration >= thread.osrt_named_from || result == -1 || thread.records_stacks() {
        return None;
    }
    let fields = [call.wire_name().into(), duration, result as u64, active.nesting as u64];
    thread.write_quickly(
        #[inline(always)]
        |writer| writer.record(Kind::OsCall, active.start, &fields),
    )
}

/// Only a parent learns which signal has ended a child, and the flight recorder needs to know.
fn note_reaped(pid: u32, status: i32) {
    if libc::WIFSIGNALED(status) {
        runtime::notify(
            NoticeKind::ChildSignalled,
            (libc::WTERMSIG(status) as u64) << 32 | u64::from(pid),
            b"",
        );
    }
}
