//! The kernel, the processor and the dynamic loader, reached without going through anything that we hook.
//!
//! Runs in any hook, unless a module says otherwise.

mod definitions;
pub mod environ;
pub mod escape;
pub mod executable;
pub mod fork_gate;
pub mod imports;
pub mod kernel;
pub mod load_count;
pub mod locked_memory;
pub mod mappings;
pub mod own_memory;
pub mod patches;
pub mod path;
pub mod sanitizers;
pub mod scopes;
pub mod stderr;
pub mod symbols;
pub mod text;
pub mod tls;

/// The stack pointer. A hook that was left by `siglongjmp` is recognised by it.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}

#[inline(always)]
pub fn prepare_to_write(address: *mut u64) {
    // SAFETY: it is only a hint, whatever the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
}

pub fn errno() -> i32 {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: i32) {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *libc::__errno_location() = value };
}

/// The kernel's id of a thread of this process.
pub fn tid_of(thread: libc::pthread_t) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: the program has just used this handle. A thread's clock id is its inverted tid above three flags.
    (unsafe { libc::pthread_getcpuclockid(thread, &mut clock) } == 0).then_some(!(clock >> 3) as u64)
}

/// Closing a descriptor is a cancellation point, and a thread must not die at one that the program does not have.
pub fn uncancellable<T>(work: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        fn pthread_setcancelstate(state: i32, old: *mut i32) -> i32;
    }
    const DISABLED: i32 = 1;
    let mut state = 0;
    // SAFETY: each call stores one number.
    unsafe { pthread_setcancelstate(DISABLED, &mut state) };
    let result = work();
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(state, &mut state) };
    result
}

/// Keeps `work` out of its caller, whose other paths then need not save the registers that it uses.
#[inline(never)]
pub fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}
