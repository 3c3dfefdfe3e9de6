//! Replaces pointers to functions in the program's memory, and after a late start puts them back.
//!
//! Uses the heap: for the constructor, a late start, `dlsym` and CUDA calls only.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError};

use cutrace_ffi::Ptr;
use rustix::io::Errno;
use rustix::mm::{MprotectFlags, mprotect};

use super::{kernel, mappings, symbols};

#[derive(Clone, Copy)]
pub struct Patch {
    pub slot: usize,
    pub original: usize,
    pub hook: usize,
}

/// The patches of one object, and the pages among theirs that are read-only.
struct Batch {
    patches: Vec<Patch>,
    protected: Range<usize>,
}

/// What a late start has changed, oldest first. Its lock also keeps two threads from changing one page's rights.
static JOURNAL: Mutex<Vec<Batch>> = Mutex::new(Vec::new());

impl Batch {
    /// Puts the second of each patch's `values` in its slot, unless the slot has ceased to hold the first.
    ///
    /// # Safety
    /// The slots are mapped.
    unsafe fn swap(&self, values: impl Fn(&Patch) -> (usize, usize)) -> Result<(), Errno> {
        let Self { patches, protected } = self;
        // SAFETY: the caller's promise. The pages get back the rights that they had.
        unsafe {
            let protect = |flags| match protected.len() {
                0 => Ok(()),
                len => mprotect(protected.start as Ptr, len, flags),
            };
            protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
            for patch in patches {
                let (old, new) = values(patch);
                let _ = AtomicUsize::from_ptr(patch.slot as *mut usize)
                    .compare_exchange(old, new, SeqCst, SeqCst);
            }
            protect(MprotectFlags::READ)
        }
    }

    /// False once the object has been unloaded, whatever lies in its place.
    fn is_in_place(&self) -> bool {
        let page_of = |patch: &Patch| patch.slot / mappings::page_size();
        let mut pages = self.patches.chunk_by(|one, next| page_of(one) == page_of(next));
        // SAFETY: the slots have been found readable.
        let holds_hook =
            |patch: &Patch| unsafe { (patch.slot as *const usize).read_volatile() } == patch.hook;
        pages.all(|page| kernel::is_readable(page[0].slot)) && self.patches.iter().any(holds_hook)
    }
}

/// `read_only` is what the loader has protected of the object that has the slots.
///
/// # Safety
/// The slots are aligned, stay mapped meanwhile, and are otherwise writable. Each hook stands for its original.
pub unsafe fn apply(mut patches: Vec<Patch>, read_only: &Range<usize>) -> Result<(), Errno> {
    patches.sort_unstable_by_key(|patch| patch.slot);
    // The loader protects only whole pages.
    let page_bytes = mappings::page_size();
    let pages = patches.iter().filter(|patch| read_only.start <= patch.slot).map(|patch| {
        let start = patch.slot & !(page_bytes - 1);
        start..start + page_bytes
    });
    let protected = pages.filter(|page| page.end <= read_only.end).reduce(|all, next| all.start..next.end);
    let batch = Batch { patches, protected: protected.unwrap_or_default() };
    let mut journal =
        symbols::is_loaded_late().then(|| JOURNAL.lock().unwrap_or_else(PoisonError::into_inner));
    // SAFETY: the caller's promise.
    unsafe { batch.swap(|patch| (patch.original, patch.hook)) }?;
    if let Some(journal) = journal.as_mut().filter(|_| !batch.patches.is_empty()) {
        journal.push(batch);
    }
    Ok(())
}

/// Puts back all that a late start has changed. Returns false if another thread is changing more.
///
/// # Safety
/// No object is unloaded meanwhile.
pub unsafe fn undo_all() -> bool {
    let Ok(mut journal) = JOURNAL.try_lock() else { return false };
    // An object may have been loaded in the place of an earlier one, so the newest go first.
    for batch in journal.drain(..).rev().filter(Batch::is_in_place) {
        // SAFETY: the slots have just been read. A hook that stays only passes its calls on.
        let _ = unsafe { batch.swap(|patch| (patch.hook, patch.original)) };
    }
    true
}
