//! Makes `mlockall` succeed whenever it would without us, and leaves the program all that it may lock.
//!
//! The kernel refuses `MCL_CURRENT` if the whole address space is larger than the limit, and that includes ours.
//!
//! Runs in any hook.

use core::ops::Range;

use rustix::fd::BorrowedFd;
use rustix::mm::{self, MlockAllFlags, MlockFlags};
use rustix::process::Resource;

use super::kernel;
use super::mappings::{self, Usage};

/// With more than this mapped, most of it has never been used, or has been given back.
const MAX_FILLED_BYTES: u64 = 4 << 20;

/// Wraps the program's `mlockall(flags)`, which is `real`.
pub fn lock_all(flags: i32, real: impl FnOnce() -> i32) -> i32 {
    if flags & libc::MCL_FUTURE != 0 {
        mappings::expect_locking();
    }
    let errno = super::errno();
    let result = if lock_without_filling_ours(flags).is_some() { 0 } else { real() };
    let Some(limit) = mappings::limit_of(Resource::Memlock) else { return result };
    if flags & libc::MCL_CURRENT == 0 || result != 0 && super::errno() != libc::ENOMEM {
        return result;
    }
    for ours in mappings::all() {
        // SAFETY: it changes no contents.
        let _ = unsafe { mm::munlock(ours.start as _, ours.len()) };
    }
    if result != 0 && lock_all_but_ours(flags, limit).is_none() {
        super::set_errno(libc::ENOMEM);
        return result;
    }
    super::set_errno(errno);
    0
}

/// `MCL_CURRENT` fills every mapping. So all are locked as they are touched, and then only the program's are filled.
fn lock_without_filling_ours(flags: i32) -> Option<()> {
    let fills = flags & (libc::MCL_CURRENT | libc::MCL_ONFAULT) == libc::MCL_CURRENT;
    if !fills || mappings::kept_bytes() <= MAX_FILLED_BYTES {
        return None;
    }
    kernel::with_file(c"/proc/self/maps", |maps| {
        mm::mlockall(MlockAllFlags::from_bits_retain((flags | libc::MCL_ONFAULT) as u32)).ok()?;
        lock_listed(maps, flags)
    })?
}

/// `None` if the program's own memory is too much, and then nothing has been locked.
fn lock_all_but_ours(flags: i32, limit: u64) -> Option<()> {
    let ours: usize = mappings::all().map(|range| range.len()).sum();
    if Usage::read()?.total.saturating_sub(ours as u64) > limit {
        return None;
    }
    kernel::with_file(c"/proc/self/maps", |maps| lock_listed(maps, flags))?
}

fn lock_listed(maps: BorrowedFd, flags: i32) -> Option<()> {
    if flags & libc::MCL_FUTURE != 0 {
        mm::mlockall(MlockAllFlags::from_bits_retain((flags & !libc::MCL_CURRENT) as u32)).ok()?;
    }
    // Each line starts with two hexadecimal addresses.
    let (mut text, mut addresses, mut field) = ([0; 256], [0; 2], 0);
    while let Ok(len @ 1..) = rustix::io::read(maps, &mut text) {
        for &byte in &text[..len] {
            if byte == b'\n' {
                lock_around_ours(addresses[0]..addresses[1], flags);
                (addresses, field) = ([0; 2], 0);
            } else if let (Some(address), Some(digit)) =
                (addresses.get_mut(field), char::from(byte).to_digit(16))
            {
                *address = *address << 4 | digit as usize;
            } else {
                field += 1;
            }
        }
    }
    Some(())
}

/// The kernel joins neighbouring mappings, so one line of its list may hold both the program's and ours.
fn lock_around_ours(mut rest: Range<usize>, flags: i32) {
    while !rest.is_empty() {
        let overlapping = mappings::all().filter(|ours| ours.start < rest.end && ours.end > rest.start);
        let next = overlapping.min_by_key(|ours| ours.start).unwrap_or(rest.end..rest.end);
        let (start, len) = (rest.start as _, next.start.saturating_sub(rest.start));
        // SAFETY: it changes no contents. Like `mlockall`, we ignore memory that cannot be filled, such as a guard page.
        let _ = unsafe {
            if flags & libc::MCL_ONFAULT == 0 {
                mm::mlock(start, len)
            } else {
                mm::mlock_with(start, len, MlockFlags::ONFAULT)
            }
        };
        rest.start = next.end;
    }
}
