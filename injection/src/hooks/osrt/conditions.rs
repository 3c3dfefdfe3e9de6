//! Tells whether any thread waits on a condition. Python signals one each time that it takes or drops the GIL.
//!
//! Runs in any hook.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use cutrace_ffi::Ptr;

use crate::runtime::current;

const WORDS: usize = size_of::<libc::pthread_cond_t>() / 4;
const NOT_SOUGHT: usize = usize::MAX;
/// From glibc 2.25 on, one word has these flags, and the number of waiters above them.
const SHARED_AND_MONOTONIC: u32 = 0b11;
const FLAG_BITS: u32 = 3;

/// The index in a condition of the word that counts its waiters, or [`WORDS`] if there is none.
static PLACE: AtomicUsize = AtomicUsize::new(NOT_SOUGHT);
/// [`PLACE`], once the threshold is known to stay above 0. A signal usually lies between two atomic operations, and
/// those would wait for each load on the way to the thread's state.
static SETTLED_PLACE: AtomicUsize = AtomicUsize::new(WORDS);

/// The word that counts waiters has moved between releases of glibc, so it is found by setting its flags.
#[cold]
fn find_place() -> usize {
    // SAFETY: both are ours, are initialised before their use, and own nothing.
    let words: [u32; WORDS] = unsafe {
        let (mut attributes, mut condition) = core::mem::zeroed();
        libc::pthread_condattr_init(&mut attributes);
        libc::pthread_condattr_setpshared(&mut attributes, libc::PTHREAD_PROCESS_SHARED);
        libc::pthread_condattr_setclock(&mut attributes, libc::CLOCK_MONOTONIC);
        libc::pthread_cond_init(&mut condition, &attributes);
        core::mem::transmute(condition)
    };
    let is_alone = words.iter().filter(|&&word| word != 0).count() == 1;
    let place = words.iter().position(|&word| is_alone && word == SHARED_AND_MONOTONIC).unwrap_or(WORDS);
    PLACE.store(place, Relaxed);
    place
}

/// Whether signalling the condition would do nothing, and so take less than any threshold but 0.
///
/// # Safety
/// `condition` is a pthread condition.
#[inline(always)]
pub unsafe fn is_not_worth_timing(condition: Ptr) -> bool {
    let place =
        Some(SETTLED_PLACE.load(Relaxed)).filter(|&place| place < WORDS).unwrap_or_else(place_if_useful);
    // SAFETY: the word is inside the condition, and glibc changes it atomically.
    place < WORDS
        && unsafe { AtomicU32::from_ptr(condition.cast::<u32>().add(place)) }.load(Relaxed) >> FLAG_BITS == 0
}

/// [`PLACE`], or [`WORDS`] if every signal is to be timed.
#[cold]
#[inline(never)]
fn place_if_useful() -> usize {
    let Some(thread) = current::active().filter(|thread| thread.osrt_threshold != 0) else { return WORDS };
    let place = Some(PLACE.load(Relaxed)).filter(|&place| place != NOT_SOUGHT).unwrap_or_else(find_place);
    // The next attach may have another threshold.
    if !thread.session().is_late {
        SETTLED_PLACE.store(place, Relaxed);
    }
    place
}
