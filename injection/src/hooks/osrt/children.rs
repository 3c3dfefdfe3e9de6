//! The ways to run another program. Each keeps the child traced, and announces it: between an exec and the
//! new program's first hook, only the announcement keeps the collector from ending.
//!
//! Runs in any hook, and in a vfork child.

use core::arch::naked_asm;

use cutrace_ffi::calls::OsCall;
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::{Ptr, Text};

use super::call::{missing, timed};
use crate::gpu::{self, HarvestReason};
use crate::hooks::control;
use crate::runtime::exec::Announcement;
use crate::runtime::scratch::Scratch;
use crate::runtime::{self, child_environment, current};
use crate::sys::environ::Environment;
use crate::sys::executable::{Executable, ProgramName};
use crate::sys::{self, symbols::next};

type Arguments = *const Text;

fn exec(named: ProgramName, environment: Environment, real: impl FnOnce(Environment) -> Option<i32>) -> i32 {
    let (thread, executable) = (current::thread_or_vfork_parent(), Executable::inspect(named));
    let rejects_us = executable.as_ref().is_some_and(|executable| executable.rejects_us);
    let mut announced = None;
    if let (Some(thread), Some(executable)) = (thread, &executable) {
        gpu::harvest(HarvestReason::Exec);
        control::flush_backtraces();
        // Shells and Python try each directory of PATH in turn.
        if !executable.is_missing && child_environment::joins_our_session(environment) {
            announced = Some(Announcement::make(thread, executable.name.bytes()));
        }
    }
    if let Some(executable) = executable {
        executable.release();
    }
    let spare = Scratch::new();
    let scratch = thread.map_or(&spare, |thread| &thread.scratch);
    let result = real(child_environment::complete(scratch, environment, rejects_us)).unwrap_or_else(missing);
    if let Some(announcement) = announced {
        announcement.withdraw();
    }
    result
}

macro_rules! exec_hooks {
    ($($name:ident($($before:ident: $type:ty),* ; $($after:ident: $after_type:ty)?) runs $program:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub(super) unsafe extern "C" fn $name($($before: $type,)* environment: Environment $(, $after: $after_type)?) -> i32 {
            let real = next!($name: unsafe extern "C" fn($($type,)* Environment $(, $after_type)?) -> i32);
            // SAFETY: the program's own arguments, and an environment of the same form.
            unsafe { exec($program, environment, |environment| Some(real?($($before,)* environment $(, $after)?))) }
        }
    )*};
}
exec_hooks! {
    execve(path: Text, arguments: Arguments;) runs ProgramName::Path(path);
    execvpe(file: Text, arguments: Arguments;) runs ProgramName::Command(file);
    execveat(dir: i32, path: Text, arguments: Arguments; flags: i32) runs ProgramName::Behind(dir, path);
    fexecve(fd: i32, arguments: Arguments;) runs ProgramName::Behind(fd, c"".as_ptr());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: Text, arguments: Arguments) -> i32 {
    // SAFETY: the program's own arguments.
    unsafe { execve(path, arguments, Environment::current()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(file: Text, arguments: Arguments) -> i32 {
    // SAFETY: the program's own arguments.
    unsafe { execvpe(file, arguments, Environment::current()) }
}

unsafe extern "C" fn execv_then_environment(path: Text, arguments: Arguments) -> i32 {
    // SAFETY: execle's list ends with NULL, and then the environment.
    unsafe {
        let count = (0..).take_while(|&at| !(*arguments.add(at)).is_null()).count();
        execve(path, arguments, *arguments.add(count + 1).cast())
    }
}

/// Rust cannot define a variadic function. These store the arguments that came in registers just below
/// those that came on the stack, which makes one array of them all.
macro_rules! list_hooks {
    ($($name:ident => $target:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                "pop rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "mov rsi, rsp", "push rax",
                "call {}@PLT", "pop rcx", "add rsp, 40", "push rcx", "ret", sym $target
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                "sub sp, sp, #64", "stp x30, x1, [sp]", "stp x2, x3, [sp, #16]", "stp x4, x5, [sp, #32]",
                "stp x6, x7, [sp, #48]", "add x1, sp, #8", "bl {}", "ldr x30, [sp]", "add sp, sp, #64", "ret",
                sym $target
            );
        }
    )*};
}
list_hooks! {
    execl => execv;
    execlp => execvp;
    execle => execv_then_environment;
}

extern "C" fn before_vfork() -> Option<unsafe extern "C" fn() -> i32> {
    current::begin_vfork();
    next!(vfork: unsafe extern "C" fn() -> i32)
}

/// The child returns on the parent's stack, so no frame of ours may be on it: this ends in a jump.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn vfork() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("push rax", "call {}", "pop rcx", "jmp rax", sym before_vfork);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("str x30, [sp, #-16]!", "bl {}", "ldr x30, [sp], #16", "mov x16, x0", "br x16", sym before_vfork);
}

type Spawn = unsafe extern "C" fn(*mut i32, Text, Ptr, Ptr, Arguments, Environment) -> i32;

/// How a spawn hands over its child.
#[derive(Clone, Copy, PartialEq)]
enum Handle {
    Pid,
    Pidfd,
}

impl Handle {
    /// `None` if the caller wanted no pidfd, or /proc does not tell its pid.
    ///
    /// # Safety
    /// A spawn has succeeded with `out`.
    unsafe fn pid(self, out: *const i32) -> Option<u32> {
        // SAFETY: the caller's promise.
        let handle = *unsafe { out.as_ref() }?;
        if self == Self::Pid {
            return Some(handle as u32);
        }
        let errno = sys::errno();
        // SAFETY: it takes any number, and uses neither the heap nor a cancellation point.
        let pid = unsafe { next!(pidfd_getpid: unsafe extern "C" fn(i32) -> i32)?(handle) };
        sys::set_errno(errno);
        u32::try_from(pid).ok()
    }
}

macro_rules! spawn_hooks {
    ($($name:ident takes $named:path, gives $handle:path;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            out: *mut i32, program: Text, actions: Ptr, attributes: Ptr, arguments: Arguments, environment: Environment,
        ) -> i32 {
            let Some(real) = next!($name: Spawn) else { return libc::ENOSYS };
            // SAFETY: the program's own arguments, and an environment of the same form.
            unsafe {
                let (thread, executable, spare) = (current::thread(), Executable::inspect($named(program)), Scratch::new());
                let mut own_out = 0;
                let out = if out.is_null() && $handle == Handle::Pid { &raw mut own_out } else { out };
                let rejects_us = executable.as_ref().is_some_and(|executable| executable.rejects_us);
                let scratch = thread.map_or(&spare, |thread| &thread.scratch);
                let environment = child_environment::complete(scratch, environment, rejects_us);
                let start = thread.map_or(0, |thread| thread.now());
                let spawn = || timed(OsCall::$name, || real(out, program, actions, attributes, arguments, environment));
                let result = super::tasks::with_room(spawn, super::tasks::is_eagain);
                if let (0, Some(thread), Some(executable)) = (result, thread, &executable)
                    && child_environment::joins_our_session(environment)
                {
                    match $handle.pid(out) {
                        Some(pid) => thread.notify(NoticeKind::Spawned, pid.into(), executable.name.bytes(), start),
                        // The collector waits for it as for the shell of `system`, whose pid is not known either.
                        None => thread.notify(NoticeKind::ShellStarting, 0, b"", start),
                    }
                }
                if let Some(executable) = executable {
                    executable.release();
                }
                result
            }
        }
    )*};
}
spawn_hooks! {
    posix_spawn takes ProgramName::Path, gives Handle::Pid;
    posix_spawnp takes ProgramName::Command, gives Handle::Pid;
    pidfd_spawn takes ProgramName::Path, gives Handle::Pidfd;
    pidfd_spawnp takes ProgramName::Command, gives Handle::Pidfd;
}

/// `system` and `popen` take no environment, so there is none to complete.
fn announce_shell(function: &str) {
    if sys::symbols::is_loaded_late() {
        return;
    }
    if child_environment::is_complete(Environment::current()) {
        runtime::notify(NoticeKind::ShellStarting, 0, b"");
    } else {
        runtime::notify(NoticeKind::ShellUntraced, 0, function.as_bytes());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn system(command: Text) -> i32 {
    let Some(real) = next!(system: unsafe extern "C" fn(Text) -> i32) else { return missing() };
    announce_shell("system");
    // SAFETY: the program's own argument.
    timed(OsCall::system, || unsafe { real(command) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn popen(command: Text, mode: Text) -> Ptr {
    let Some(real) = next!(popen: unsafe extern "C" fn(Text, Text) -> Ptr) else { return missing() };
    announce_shell("popen");
    // SAFETY: the program's own arguments.
    timed(OsCall::popen, || unsafe { real(command, mode) })
}
