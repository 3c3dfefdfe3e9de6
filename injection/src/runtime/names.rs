//! Each thread's cache of the names that it has sent, so that a text crosses the ring once.
//!
//! The pointer is only a hint, because programs reuse their buffers: the text confirms it. When the cache
//! is full it starts again, so that any number of names fits in fixed memory.
//!
//! Runs in any hook.

use core::cell::{Cell, UnsafeCell};
use core::ffi::CStr;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use cutrace_ffi::Text;
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{FIRST_THREAD_NAME, Kind, MAX_NAME_BYTES, NAME_LIMIT};

use super::writer::Writer;

/// Generations take turns with the two halves of the numbers, so that a name that was looked up just
/// before the cache started again is still right in the record that is being written.
const GENERATION: u16 = (NAME_LIMIT - FIRST_THREAD_NAME) / 2;
const POINTER_BITS: u32 = 12;
const TEXT_BITS: u32 = 11;
const POOL_WORDS: usize = 16 << 10;
const MIX: u64 = 0x9e37_79b9_7f4a_7c15;

/// In the pool, followed by its text and a NUL.
#[repr(C)]
struct Entry {
    /// The address of a text that never changes and is known to equal this one, or NULL.
    constant: Cell<Text>,
    number: u16,
    len: u16,
}

const ENTRY_WORDS: usize = size_of::<Entry>() / 8;

/// The tables hold an entry's place: the word of the pool at which its text starts, or 0.
#[repr(C)]
pub struct NameCache {
    used_words: Cell<usize>,
    /// Names sent so far, modulo two generations.
    sent: Cell<u16>,
    by_pointer: [Cell<u16>; 1 << POINTER_BITS],
    /// Each with more bits of its hash, so that a new name is seldom compared.
    by_text: [Cell<(u16, u16)>; 1 << TEXT_BITS],
    /// By number: whether it is the name of the range that opens a window.
    capture_names: [Cell<bool>; 2 * GENERATION as usize],
    pool: UnsafeCell<[u64; POOL_WORDS]>,
    converted: UnsafeCell<[u8; MAX_NAME_BYTES + 4]>,
}

impl NameCache {
    #[inline(always)]
    fn hint(&self, text: Text) -> &Cell<u16> {
        &self.by_pointer[slot_of(text as usize, POINTER_BITS)]
    }

    #[inline(always)]
    fn text_at(&self, place: u16) -> *mut u8 {
        self.pool.get().cast::<u64>().wrapping_add(place.into()).cast()
    }

    #[inline(always)]
    fn entry(&self, place: u16) -> Option<&Entry> {
        // SAFETY: the tables hold only places that `store` has filled since they were last cleared.
        (place != 0).then(|| unsafe { &*self.text_at(place).cast::<Entry>().sub(1) })
    }

    fn holds(&self, place: u16, text: &[u8]) -> bool {
        self.entry(place).is_some_and(|entry| {
            // SAFETY: an entry is followed by `len` bytes.
            text == unsafe { core::slice::from_raw_parts(self.text_at(place), entry.len.into()) }
        })
    }

    /// Copies the text into the pool, and returns its place and number.
    fn store(&self, text: &[u8]) -> (u16, u16) {
        let words = ENTRY_WORDS + text.len() / 8 + 1;
        if self.used_words.get() + words > POOL_WORDS {
            self.sent.set(self.sent.get().next_multiple_of(GENERATION) % (2 * GENERATION));
        }
        if self.sent.get().is_multiple_of(GENERATION) && self.used_words.get() != 0 {
            self.by_pointer.iter().for_each(|place| place.set(0));
            self.by_text.iter().for_each(|known| known.set((0, 0)));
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
pub(super) fn slot_of(address: usize, bits: u32) -> usize {
    ((address as u64).wrapping_mul(MIX) >> (64 - bits)) as usize
}

pub fn hash(text: &[u8]) -> u64 {
    let (words, rest) = text.as_chunks::<8>();
    let short = || rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let last = text.last_chunk().map_or_else(short, |last| u64::from_ne_bytes(*last));
    let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(MIX);
    mix(words.iter().map(|word| u64::from_ne_bytes(*word)).fold(0, mix), last)
}

impl<'a> Writer<'a> {
    /// The number under which the collector knows this text. NULL has the number 0.
    ///
    /// # Safety
    /// `text` is NULL or a C string.
    #[inline(always)]
    pub unsafe fn name_of(self, text: Text) -> Option<u16> {
        let cache = &self.thread.names;
        let place = cache.hint(text).get();
        // SAFETY: both are C strings.
        unsafe {
            match cache.entry(place) {
                _ if text.is_null() => Some(0),
                Some(entry) if libc::strcmp(text, cache.text_at(place).cast()) == 0 => Some(entry.number),
                _ => self.learn(text).map(|entry| entry.number),
            }
        }
    }

    /// [`Self::name_of`] for a text that never changes, and so need not be compared.
    #[inline(always)]
    pub fn name_of_constant(self, text: &'static CStr) -> Option<u16> {
        let cache = &self.thread.names;
        let entry = match cache.entry(cache.hint(text.as_ptr()).get()) {
            Some(entry) if entry.constant.get() == text.as_ptr() => entry,
            // SAFETY: it is a C string.
            _ => unsafe { self.learn(text.as_ptr()) }.inspect(|entry| entry.constant.set(text.as_ptr()))?,
        };
        Some(entry.number)
    }

    pub fn is_capture_name(self, number: u64) -> bool {
        let index = (number as usize).wrapping_sub(FIRST_THREAD_NAME.into());
        self.thread.names.capture_names.get(index).is_some_and(Cell::get)
    }

    pub fn name_of_bytes(self, text: &[u8]) -> Option<u16> {
        Some(self.thread.names.entry(self.place_of(text)?)?.number)
    }

    /// # Safety
    /// `text` is NULL or a wide string.
    pub unsafe fn name_of_wide(self, text: *const u32) -> Option<u16> {
        if text.is_null() {
            return Some(0);
        }
        // SAFETY: the guard makes this the buffer's only user.
        let buffer = unsafe { &mut *self.thread.names.converted.get() };
        let mut len = 0;
        // SAFETY: the caller's promise.
        for character in unsafe { wide_characters(text) } {
            if len > MAX_NAME_BYTES {
                break;
            }
            len += character.encode_utf8(&mut buffer[len..]).len();
        }
        self.name_of_bytes(&buffer[..len])
    }

    /// # Safety
    /// `text` is a C string.
    #[inline(never)]
    unsafe fn learn(self, text: Text) -> Option<&'a Entry> {
        // SAFETY: strnlen stops at the NUL.
        let place = self.place_of(unsafe {
            core::slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_NAME_BYTES + 1))
        })?;
        self.thread.names.hint(text).set(place);
        self.thread.names.entry(place)
    }

    #[inline]
    fn place_of(self, whole: &[u8]) -> Option<u16> {
        let cache = &self.thread.names;
        let text = &whole[..whole.len().min(MAX_NAME_BYTES)];
        if text.len() < whole.len() {
            self.notice(NoticeKind::NameCut, 0, b"", self.now())?;
        }
        let hash = hash(text);
        let (known, tag) = (&cache.by_text[(hash >> (64 - TEXT_BITS)) as usize], (hash >> 32) as u16);
        if known.get().1 != tag || !cache.holds(known.get().0, text) {
            self.spill_kept();
            let (place, number) = cache.store(text);
            cache.capture_names[usize::from(number - FIRST_THREAD_NAME)]
                .set(self.thread.session().nvtx_choices().is_capture_name(text));
            self.fields_and_text(Kind::Text, 0, &[number.into(), text.len() as u64], text)?;
            known.set((place, tag));
        }
        Some(known.get().0)
    }
}

/// # Safety
/// `text` is a wide string that outlives the iterator.
pub unsafe fn wide_characters(text: *const u32) -> impl Iterator<Item = char> {
    // SAFETY: iteration stops at the NUL.
    let units = (0..).map(move |at| unsafe { *text.add(at) }).take_while(|&unit| unit != 0);
    units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER))
}
