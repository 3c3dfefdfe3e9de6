//! Each thread's cache of the names that it has sent, so that a text crosses the ring once.
//!
//! The pointer is only a hint, because programs reuse their buffers: the text confirms it. When the cache
//! is full it starts again, so that any number of names fits in fixed memory.
//!
//! Runs in any hook.

use core::cell::{Cell, UnsafeCell};
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use cutrace_ffi::Text;
use cutrace_ffi::wire::record::{FIRST_THREAD_NAME, MAX_NAME_BYTES, NAME_LIMIT};

use crate::sys::text::GuessedText;

/// Generations take turns with the two halves of the numbers, so that a name that was looked up just
/// before the cache started again is still right in the record that is being written.
const GENERATION: u16 = (NAME_LIMIT - FIRST_THREAD_NAME) / 2;
const POINTER_BITS: u32 = 12;
const TEXT_BITS: u32 = 11;
pub const POOL_WORDS: usize = 16 << 10;
/// Room for the longest name, and half as much again.
pub const SMALL_POOL_WORDS: usize = MAX_NAME_BYTES / 8 * 3 / 2;
const MIX: u64 = 0x9e37_79b9_7f4a_7c15;

/// A name's header in the pool, followed by its text and a NUL.
#[repr(C)]
pub struct Entry {
    /// The address of a text that never changes and is known to equal this one, or NULL.
    pub constant: Cell<Text>,
    /// The address at which this text was last seen. Only there is its length a good guess.
    address: Cell<Text>,
    pub number: u16,
    len: u16,
}

/// A name's number, to be kept outside the cache. It holds until the cache starts again. Zeros stand for none.
#[derive(Clone, Copy, Default)]
pub struct SentName {
    pub(super) number: u16,
    pub(super) restarts: u32,
}

const ENTRY_WORDS: usize = size_of::<Entry>() / 8;

/// The tables hold an entry's place: the word of the pool at which its text starts, or 0.
#[repr(C)]
pub struct NameCache {
    used_words: Cell<usize>,
    pool_words: usize,
    /// Names sent so far, modulo two generations.
    sent: Cell<u16>,
    /// How often the cache has started again.
    pub restarts: Cell<u32>,
    by_pointer: [Cell<u16>; 1 << POINTER_BITS],
    /// Each place comes with more bits of its hash, so that a new name is seldom compared.
    by_text: [Cell<(u16, u16)>; 1 << TEXT_BITS],
    /// For each number, whether it is the name of the range that opens a window.
    pub capture_names: [Cell<bool>; 2 * GENERATION as usize],
    pub converted: UnsafeCell<[u8; MAX_NAME_BYTES + 4]>,
    /// It goes on for `pool_words`, past the end of this struct.
    pool: UnsafeCell<[u64; 0]>,
}

impl NameCache {
    /// # Safety
    /// So many words follow the cache, and are its alone. They are at most [`POOL_WORDS`].
    pub unsafe fn set_pool_words(&mut self, words: usize) {
        self.pool_words = words;
    }

    #[inline(always)]
    pub fn hint(&self, text: Text) -> &Cell<u16> {
        &self.by_pointer[slot_of(text as usize, POINTER_BITS)]
    }

    /// The slot of `by_text` for a text's hash, and the bits of that which the slot keeps.
    #[inline(always)]
    pub fn slot_by_hash(&self, hash: u64) -> (&Cell<(u16, u16)>, u16) {
        (&self.by_text[(hash >> (64 - TEXT_BITS)) as usize], (hash >> 32) as u16)
    }

    #[inline(always)]
    pub fn text_at(&self, place: u16) -> *mut u8 {
        self.pool.get().cast::<u64>().wrapping_add(place.into()).cast()
    }

    #[inline(always)]
    pub fn entry(&self, place: u16) -> Option<&Entry> {
        // SAFETY: the tables hold only places that `store` has filled since they were last cleared.
        (place != 0).then(|| unsafe { &*self.text_at(place).cast::<Entry>().sub(1) })
    }

    /// Finds, with no call, a text that has the length of the one that was last at its address. It is that one, or
    /// if it `may_differ`, another that the program has formatted into the same buffer.
    ///
    /// # Safety
    /// `text` is a C string.
    #[inline(always)]
    pub unsafe fn find_by_address(&self, text: Text, may_differ: bool) -> Option<&Entry> {
        let place = self.hint(text).get();
        let last = self.entry(place).filter(|entry| entry.address.get() == text)?;
        // SAFETY: the caller's promise. Each copy has the guessed length, and a hash reads only the text's own words.
        unsafe {
            let guess = GuessedText::new(text, last.len.into())?;
            if guess.equals(self.text_at(place)) {
                return Some(last);
            } else if !may_differ || guess.len() < 8 {
                return None;
            }
            let (slot, tag) = self.slot_by_hash(hash_words(guess.len(), |at| guess.word(at)));
            let (place, known_tag) = slot.get();
            if known_tag != tag || self.entry(place)?.len != last.len || !guess.equals(self.text_at(place)) {
                return None;
            }
            self.note_address(text, place)
        }
    }

    /// The text at this address is that of the entry at `place`, which is returned.
    #[inline(always)]
    pub fn note_address(&self, text: Text, place: u16) -> Option<&Entry> {
        self.hint(text).set(place);
        self.entry(place).inspect(|entry| entry.address.set(text))
    }

    #[inline(always)]
    pub fn holds(&self, place: u16, text: &[u8]) -> bool {
        self.entry(place).is_some_and(|entry| {
            // SAFETY: an entry is followed by `len` bytes.
            text == unsafe { core::slice::from_raw_parts(self.text_at(place), entry.len.into()) }
        })
    }

    /// Copies the text into the pool, and returns its place and number.
    pub fn store(&self, text: &[u8]) -> (u16, u16) {
        let words = ENTRY_WORDS + text.len() / 8 + 1;
        if self.used_words.get() + words > self.pool_words {
            self.sent.set(self.sent.get().next_multiple_of(GENERATION) % (2 * GENERATION));
        }
        if self.sent.get().is_multiple_of(GENERATION) && self.used_words.get() != 0 {
            self.restarts.set(self.restarts.get().wrapping_add(1));
            for place in &self.by_pointer {
                place.set(0);
            }
            for slot in &self.by_text {
                slot.set((0, 0));
            }
            compiler_fence(SeqCst);
            self.used_words.set(0);
        }
        let number = FIRST_THREAD_NAME + self.sent.replace((self.sent.get() + 1) % (2 * GENERATION));
        let place = (self.used_words.replace(self.used_words.get() + words) + ENTRY_WORDS) as u16;
        let start = self.text_at(place);
        // SAFETY: the pool has room for `words` words here, and nothing refers to them yet.
        unsafe {
            start.cast::<Entry>().sub(1).write(Entry {
                constant: Cell::new(core::ptr::null()),
                address: Cell::new(core::ptr::null()),
                number,
                len: text.len() as u16,
            });
            start.copy_from_nonoverlapping(text.as_ptr(), text.len());
            start.add(text.len()).write(0);
        }
        (place, number)
    }
}

/// Spreads addresses over a table.
#[inline(always)]
pub fn slot_of(address: usize, bits: u32) -> usize {
    ((address as u64).wrapping_mul(MIX) >> (64 - bits)) as usize
}

#[inline(always)]
pub fn hash(text: &[u8]) -> u64 {
    if text.len() < 8 {
        return text.iter().fold(0u64, |word, &byte| word << 8 | u64::from(byte)).wrapping_mul(MIX);
    }
    hash_words(text.len(), |at| text[at..].first_chunk().map_or(0, |word| u64::from_ne_bytes(*word)))
}

/// The hash of a text of `len` bytes, which are at least 8. The last word may overlap the one before it.
#[inline(always)]
fn hash_words(len: usize, word_at: impl Fn(usize) -> u64) -> u64 {
    let mix = |hash: u64, at: usize| (hash.rotate_left(26) ^ word_at(at)).wrapping_mul(MIX);
    let (mut hash, mut at) = (0, 0);
    while at + 8 < len {
        hash = mix(hash, at);
        at += 8;
    }
    mix(hash, len - 8)
}
