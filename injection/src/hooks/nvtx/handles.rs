//! Domains and registered strings. A handle is the address of our copy of the text.
//!
//! Runs in NVTX calls, and uses the heap.

use core::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::Labelled;
use cutrace_ffi::wire::window::DEFAULT_DOMAIN;

use super::labels::write_label;
use super::message::PlainText;
use crate::runtime::interned::{Interned, Interner, STRINGS};
use crate::runtime::thread::{DOMAIN_COUNT, MAX_DOMAINS, RangeStack, Thread};
use crate::runtime::writer::Writer;
use crate::runtime::{self, current};

/// NULL is the default domain. The value is the index of each thread's stack of ranges in it.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Domain(Option<&'static Interned<usize>>);

impl Domain {
    pub const DEFAULT: Self = Self(None);

    #[inline(always)]
    pub fn name(self, writer: Writer) -> Option<u16> {
        self.0.map_or(Some(0), |domain| writer.name_of_constant(&domain.text))
    }

    #[inline(always)]
    pub fn ranges(self, thread: &Thread) -> &RangeStack {
        &thread.ranges[self.index() % MAX_DOMAINS]
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0.map_or(0, |domain| domain.value)
    }

    fn text(self) -> &'static [u8] {
        self.0.map_or(DEFAULT_DOMAIN, |domain| domain.text.to_bytes())
    }

    #[inline(always)]
    pub fn is_recorded(self, thread: &Thread) -> bool {
        !thread.is_choosy() || thread.session().nvtx_choices().records(self.text())
    }

    pub fn has_capture_range(self, thread: &Thread) -> bool {
        thread.session().nvtx_choices().is_capture_domain(self.text())
    }
}

/// Libraries that ask for the same name share the domain.
static DOMAINS: Interner<usize, 256> = Interner::new();

pub unsafe extern "C" fn create_domain<T: PlainText>(name: T) -> Domain {
    let next_index = || {
        let take = |count: u32| ((count as usize) < MAX_DOMAINS).then_some(count + 1);
        DOMAIN_COUNT.fetch_update(Relaxed, Relaxed, take).unwrap_or(0) as usize
    };
    // SAFETY: the program's own argument.
    let Some(domain) = current::undisturbed(|| DOMAINS.intern(&unsafe { name.to_utf8() }, next_index)) else {
        return Domain::DEFAULT;
    };
    if domain.value == 0 {
        runtime::notify(NoticeKind::TooManyDomains, MAX_DOMAINS as u64 - 1, b"");
        return Domain::DEFAULT;
    }
    // SAFETY: the program's own argument.
    unsafe { write_label(Labelled::Domain, 0, Domain(Some(domain)), name) };
    Domain(Some(domain))
}

/// The handle stays good, because another library may hold it too.
pub extern "C" fn destroy_domain(domain: Domain) {
    // SAFETY: NULL is a valid name.
    unsafe { write_label(Labelled::DestroyedDomain, 0, domain, core::ptr::null::<libc::c_char>()) };
}

pub unsafe extern "C" fn register_string<T: PlainText>(_: Domain, text: T) -> Option<&'static Interned<()>> {
    // SAFETY: the program's own argument.
    current::undisturbed(|| STRINGS.intern(&unsafe { text.to_utf8() }, || ()))
}
