//! What differs between processors: the registers, how an interrupted system call restarts, and the kernel's signal frame.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use self::x86_64::*;

/// What `rt_sigreturn` restores a thread from, laid out for some place in its stack.
pub struct SignalFrame {
    /// Where the bytes belong.
    pub start: u64,
    pub bytes: Vec<u8>,
    /// The stack pointer with which `rt_sigreturn` finds them.
    pub stack: u64,
}

impl SignalFrame {
    fn put(&mut self, address: u64, bytes: &[u8]) {
        self.bytes[(address - self.start) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// Flags that `sigaltstack` refuses. `rt_sigreturn` ignores that refusal, and so leaves the thread's own stack for signals.
const KEEP_SIGNAL_STACK: u64 = 0x7f;
