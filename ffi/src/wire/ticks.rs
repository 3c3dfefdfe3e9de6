//! The counter that stamps every record. The collector turns it into nanoseconds on reading.

numbered! {
    TickSource {
        /// CLOCK_MONOTONIC_RAW, for machines whose kernel does not trust the CPU's counter.
        SystemClock = 0,
        /// TSC on x86-64, CNTVCT on aarch64.
        CpuCounter = 1,
    }
}

impl TickSource {
    #[inline(always)]
    pub fn now(self) -> u64 {
        match self {
            Self::CpuCounter => cpu_counter(),
            Self::SystemClock => system_nanos(),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn cpu_counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn cpu_counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets user space read the virtual counter.
    unsafe { core::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags)) };
    ticks
}

#[cold]
#[inline(never)]
pub fn system_nanos() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable. The call cannot fail for this clock, so errno is left alone.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
