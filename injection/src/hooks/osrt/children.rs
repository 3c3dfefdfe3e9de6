//! The ways to run another program. Each keeps the child traced, and announces it: between an exec and the
//! new program's first hook, only the announcement keeps the collector from ending.
//!
//! Runs in any hook, and in a vfork child.

use core::arch::naked_asm;
use core::ffi::CStr;
use core::fmt::Write;

use cutrace_ffi::calls::OsCall;
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::{Ptr, Text};

use super::{missing, timed};
use crate::gpu::{self, Occasion};
use crate::runtime::child_environment::{self, Scratch};
use crate::runtime::{self, current};
use crate::sys::environ::Environment;
use crate::sys::executable::{self, ProgramPath};
use crate::sys::{self, kernel, symbols::next};

type Arguments = *const Text;

/// # Safety
/// `text` is NULL or a C string.
unsafe fn bytes<'a>(text: Text) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// A program that is about to be run.
struct Program<'a> {
    given: &'a [u8],
    path: Option<ProgramPath>,
    rejects_us: bool,
}

impl<'a> Program<'a> {
    /// With `search`, a bare name is looked for on PATH.
    fn new(given: &'a [u8], search: bool) -> Self {
        // Closing a file goes through libc, and so through our own hook.
        let look = || executable::locate(given, search).map(|path| (executable::rejects_us(&path), path));
        let found = sys::uncancellable(|| current::hidden(look)).flatten();
        Self {
            given,
            rejects_us: found.as_ref().is_some_and(|found| found.0),
            path: found.map(|found| found.1),
        }
    }

    fn name(&self) -> &[u8] {
        self.path.as_ref().map_or(self.given, ProgramPath::bytes)
    }
}

fn exec(program: &Program, environment: Environment, real: impl FnOnce(Environment) -> Option<i32>) -> i32 {
    let Some(thread) = current::thread_or_vfork_parent() else {
        return real(Scratch::new().complete(environment, program.rejects_us)).unwrap_or_else(missing);
    };
    let pid = kernel::pid().into();
    gpu::harvest(Occasion::Exec);
    if child_environment::joins_our_session(environment) {
        thread.notify(NoticeKind::ExecStarting, pid, program.name(), thread.now());
    }
    let result = real(thread.scratch.complete(environment, program.rejects_us)).unwrap_or_else(missing);
    thread.notify(NoticeKind::ExecFailed, pid, b"", thread.now());
    result
}

/// The file behind a descriptor, or `path` inside it.
fn behind(descriptor: i32, path: &[u8]) -> Option<ProgramPath> {
    let mut link = ProgramPath::EMPTY;
    if descriptor == libc::AT_FDCWD || path.starts_with(b"/") {
        return ProgramPath::join(&[path]);
    }
    write!(link, "/proc/self/fd/{descriptor}").ok()?;
    let mut target = [0; 512];
    let len = rustix::fs::readlinkat_raw(rustix::fs::CWD, link.as_c_str(), &mut target).ok()?;
    ProgramPath::join(&[&target[..len], if path.is_empty() { b"" } else { b"/" }, path])
}

macro_rules! exec_hooks {
    ($($name:ident($($before:ident: $type:ty),* ; $($after:ident: $after_type:ty)?) runs $program:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($before: $type,)* environment: Environment $(, $after: $after_type)?) -> i32 {
            let real = next!($name: unsafe extern "C" fn($($type,)* Environment $(, $after_type)?) -> i32);
            // SAFETY: the program's own arguments, and an environment of the same form.
            unsafe { exec(&$program, environment, |environment| Some(real?($($before,)* environment $(, $after)?))) }
        }
    )*};
}
exec_hooks! {
    execve(path: Text, arguments: Arguments;) runs Program::new(bytes(path), false);
    execvpe(file: Text, arguments: Arguments;) runs Program::new(bytes(file), true);
    execveat(dir: i32, path: Text, arguments: Arguments; flags: i32)
        runs Program::new(behind(dir, bytes(path)).unwrap_or(ProgramPath::EMPTY).bytes(), false);
    fexecve(fd: i32, arguments: Arguments;) runs Program::new(behind(fd, b"").unwrap_or(ProgramPath::EMPTY).bytes(), false);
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

macro_rules! spawn_hooks {
    ($($name:ident searches $search:literal),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            out: *mut i32, program: Text, actions: Ptr, attributes: Ptr, arguments: Arguments, environment: Environment,
        ) -> i32 {
            let Some(real) = next!($name: Spawn) else { return libc::ENOSYS };
            // SAFETY: the program's own arguments, and an environment of the same form.
            unsafe {
                let Some(thread) = current::thread() else {
                    return real(out, program, actions, attributes, arguments, environment);
                };
                let mut own_out = 0;
                let out = if out.is_null() { &raw mut own_out } else { out };
                let spawned = Program::new(bytes(program), $search);
                let (start, environment) = (thread.now(), thread.scratch.complete(environment, spawned.rejects_us));
                let result = timed(OsCall::$name, || real(out, program, actions, attributes, arguments, environment));
                if result == 0 && child_environment::joins_our_session(environment) {
                    thread.notify(NoticeKind::Spawned, *out as u64, spawned.name(), start);
                }
                result
            }
        }
    )*};
}
spawn_hooks!(posix_spawn searches false, posix_spawnp searches true);

/// These two take no environment, so there is none to complete.
fn announce_shell(function: &str) {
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
