//! Turns a text into the number by which records name it, and sends the text if the thread has not yet done so.
//!
//! Runs in any hook.

use core::cell::Cell;
use core::ffi::CStr;

use cutrace_ffi::Text;
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{FIRST_THREAD_NAME, Kind, Label, Labelled, MAX_NAME_BYTES};
use cutrace_ffi::wire::session::Source;

use super::name_cache::{self, Entry, SentName};
use super::thread::Thread;
use super::writer::Writer;

impl<'a> Writer<'a> {
    /// The number under which the collector knows this text. NULL has the number 0.
    ///
    /// # Safety
    /// `text` is NULL or a C string.
    #[inline(always)]
    pub unsafe fn name_of(self, text: Text) -> Option<u16> {
        if text.is_null() {
            return Some(0);
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.thread.names.find_by_address(text, self.is_quick) {
                Some(entry) => Some(entry.number),
                None if self.is_quick => None,
                None => self.look_up_slow(text).map(|entry| entry.number),
            }
        }
    }

    /// [`Self::name_of`] for a text that never changes, and so need not be compared.
    #[inline(always)]
    pub fn name_of_constant(self, text: &'static CStr) -> Option<u16> {
        let cache = &self.thread.names;
        let entry = match cache.entry(cache.hint(text.as_ptr()).get()) {
            Some(entry) if entry.constant.get() == text.as_ptr() => entry,
            _ if self.is_quick => return None,
            _ => {
                // SAFETY: it is a C string.
                let entry = unsafe { self.look_up_slow(text.as_ptr()) }?;
                entry.constant.set(text.as_ptr());
                entry
            }
        };
        Some(entry.number)
    }

    /// [`Self::name_of_constant`], for a caller that keeps the number.
    pub fn send_constant(self, text: &'static CStr) -> Option<SentName> {
        let number = self.name_of_constant(text)?;
        Some(SentName { number, restarts: self.thread.names.restarts.get() })
    }

    /// `None` if the name must be sent again.
    #[inline(always)]
    pub fn number_of(self, sent: SentName) -> Option<u16> {
        (sent.number != 0 && sent.restarts == self.thread.names.restarts.get()).then_some(sent.number)
    }

    pub fn is_capture_name(self, number: u64) -> bool {
        let index = (number as usize).wrapping_sub(FIRST_THREAD_NAME.into());
        self.thread.names.capture_names.get(index).is_some_and(Cell::get)
    }

    /// `text` has at most [`MAX_NAME_BYTES`].
    #[inline]
    pub fn define_name(self, number: u16, text: &[u8]) -> Option<()> {
        self.fields_and_text(Kind::Text, 0, &[number.into(), text.len() as u64], text)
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
    unsafe fn look_up_slow(self, text: Text) -> Option<&'a Entry> {
        // SAFETY: strnlen stops at the NUL.
        let place = self.place_of(unsafe {
            core::slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_NAME_BYTES + 1))
        })?;
        self.thread.names.note_address(text, place)
    }

    #[inline]
    fn place_of(self, whole: &[u8]) -> Option<u16> {
        let cache = &self.thread.names;
        let text = &whole[..whole.len().min(MAX_NAME_BYTES)];
        if text.len() < whole.len() {
            self.notice(NoticeKind::NameCut, 0, b"", self.now())?;
        }
        let (known, tag) = cache.slot_by_hash(name_cache::hash(text));
        if known.get().1 != tag || !cache.holds(known.get().0, text) {
            self.spill_kept();
            let (place, number) = cache.store(text);
            cache.capture_names[usize::from(number - FIRST_THREAD_NAME)]
                .set(self.thread.session().nvtx_choices().is_capture_name(text));
            self.define_name(number, text)?;
            known.set((place, tag));
        }
        Some(known.get().0)
    }
}

impl Thread {
    /// `name` may be padded with NULs.
    pub fn label_thread(&self, labelled: Labelled, tid: u64, name: &[u8]) {
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        self.write(Source::Tracer, |writer| {
            let name = writer.name_of_bytes(name)?.into();
            writer.record(
                Kind::Label,
                self.now(),
                &Label { name, domain: 0, labelled: labelled as u64, id: tid },
            )
        });
    }
}

/// # Safety
/// `text` is a wide string that outlives the iterator.
pub unsafe fn wide_characters(text: *const u32) -> impl Iterator<Item = char> {
    // SAFETY: iteration stops at the NUL.
    let units = (0..).map(move |at| unsafe { *text.add(at) }).take_while(|&unit| unit != 0);
    units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER))
}
