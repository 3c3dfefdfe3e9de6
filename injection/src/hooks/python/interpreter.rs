//! Proves that this Python's frames can be read, and then lets the hooks and the collector read them.

use core::ffi::CStr;
use core::fmt::Write;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::python::{Interpreter, Layout, Memory, bucket_of};
use cutrace_ffi::wire::notice::{NoticeKind, PythonFlaw};
use cutrace_ffi::wire::session::{RequestKind, Source};
use cutrace_ffi::{Ptr, Text};

use super::api::{self, Api, Slot};
use crate::runtime::python_stacks::{self, FREED, Python};
use crate::runtime::{self, current};
use crate::sys::patches::{self, Patch};
use crate::sys::{kernel, own_memory};

/// glibc's record of a thread is smaller than this.
const PTHREAD_BYTES: u64 = 4096;

static FREE_CODE: AtomicPtr<core::ffi::c_void> = AtomicPtr::new(core::ptr::null_mut());

/// What the script knows of its interpreter.
struct Claim {
    /// 0 for a build that no layout can be right for.
    minor: u64,
    code_type: Ptr,
    own_file: Ptr,
    /// Python's own account of the caller's stack: each frame as we would describe it, and a newline.
    stack: Text,
}

pub fn report(flaw: PythonFlaw, text: &[u8]) {
    runtime::notify(NoticeKind::PythonFlaw, flaw as u64, text);
}

#[unsafe(no_mangle)]
extern "C" fn __cutrace_python_wants_stacks() -> bool {
    current::session().is_some_and(|session| session.records(Source::Python))
}

/// Returns whether stacks are recorded from now on.
#[unsafe(no_mangle)]
unsafe extern "C" fn __cutrace_python_start_stacks(
    minor: u64,
    code_type: Ptr,
    own_file: Ptr,
    stack: Text,
    version: Text,
) -> bool {
    // A subinterpreter runs the script again.
    if python_stacks::python().is_some() {
        return false;
    }
    let claim = &Claim { minor, code_type, own_file, stack };
    // SAFETY: the script passes what `Claim` describes, and holds the GIL.
    unsafe {
        let python = match api::get().map_or(Some(Err(PythonFlaw::UnknownInterpreter)), |api| {
            current::hidden_uninterrupted(|| prove(api, claim))
        }) {
            Some(Ok(python)) => python,
            Some(Err(flaw)) => {
                report(flaw, CStr::from_ptr(version).to_bytes());
                return false;
            }
            None => return false,
        };
        if !python_stacks::start(python) {
            return false;
        }
        current::hidden_uninterrupted(|| count_freed_code(claim.code_type));
    }
    invite_collector();
    true
}

/// Every read is guarded, so a wrong layout only gives a wrong answer.
///
/// # Safety
/// As for [`__cutrace_python_start_stacks`].
unsafe fn prove(api: &Api, claim: &Claim) -> Result<Python, PythonFlaw> {
    let layout = Layout::of(claim.minor).ok_or(PythonFlaw::UnknownInterpreter)?;
    // SAFETY: the caller's promise.
    let (state, pthread, expected) =
        unsafe { ((api.this_thread)(), libc::pthread_self(), CStr::from_ptr(claim.stack)) };
    let memory = &mut own_memory::guarded();
    memory.value::<u64>(state, 0).ok_or(PythonFlaw::ReadsRefused)?;
    let is_tid = |&offset: &u64| memory.value(pthread, offset) == Some(kernel::tid());
    let interpreter = Interpreter {
        minor: claim.minor,
        main_thread: state,
        code_type: claim.code_type as u64,
        own_file: 0,
        tid_offset: (0..PTHREAD_BYTES).step_by(4).find(is_tid).ok_or(PythonFlaw::UnknownInterpreter)?,
        generations: &raw const FREED as u64,
    };
    let mut found = String::new();
    layout.walk(memory, state, |memory, frame| {
        layout.describe(&interpreter, memory, frame, &mut found)?;
        writeln!(found).ok()
    });
    if found.as_bytes() != expected.to_bytes() || memory.value(state, layout.pthread) != Some(pthread) {
        return Err(PythonFlaw::UnknownInterpreter);
    }
    let interpreter = Interpreter { own_file: claim.own_file as u64, ..interpreter };
    Ok(Python { interpreter, layout, this_thread: api.this_thread })
}

/// Puts [`free_code`] in the place of the deallocator of code objects.
///
/// # Safety
/// `code_type` is `PyCode_Type`, of a Python whose frames we can read.
pub unsafe fn count_freed_code(code_type: Ptr) {
    // SAFETY: the caller's promise.
    unsafe {
        let (slot, hook) = (Slot::Dealloc.of(code_type), free_code as Ptr);
        if *slot != hook {
            FREE_CODE.store(*slot, Relaxed);
            let patch = Patch { slot: slot as usize, original: *slot as usize, hook: hook as usize };
            let _ = patches::apply(vec![patch], &(0..0));
        }
    }
}

unsafe extern "C" fn free_code(code: Ptr) {
    FREED.0[bucket_of(code as u64)].fetch_add(1, Relaxed);
    // SAFETY: it is the function that this one has replaced.
    unsafe { core::mem::transmute::<Ptr, unsafe extern "C" fn(Ptr)>(FREE_CODE.load(Relaxed))(code) }
}

/// The collector samples from outside, since a thread or a signal of ours would be noticed. It is no ancestor of the
/// program, so on most systems it could not open this file itself.
fn invite_collector() {
    let (Some(python), Some(session)) = (python_stacks::python(), current::session()) else { return };
    // SAFETY: the interpreter is running.
    let interpreter = Interpreter { main_thread: unsafe { (python.this_thread)() }, ..python.interpreter };
    let sent = current::hidden_uninterrupted(|| {
        kernel::with_file(c"/proc/self/mem", |file| {
            drop(session.send(RequestKind::Python, 0, bytemuck::bytes_of(&interpreter), Some(file)))
        })
    });
    if sent == Some(None) {
        report(PythonFlaw::Unsampled, b"");
    }
}

#[unsafe(no_mangle)]
extern "C" fn __cutrace_python_forked() {
    python_stacks::forget_other_threads();
    invite_collector();
}

#[unsafe(no_mangle)]
extern "C" fn __cutrace_python_stop_stacks() {
    python_stacks::stop();
}
