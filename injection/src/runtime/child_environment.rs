//! Keeps the two variables that tracing needs in the environment of every child.
//!
//! Runs in any hook, and in a vfork child, except for `publish`.

use core::ptr;

use cutrace_ffi::Text;
use cutrace_ffi::wire::session::{SESSION_OFF, SESSION_VARIABLE};
use rustix::fs::Access;

use super::scratch::Scratch;
use super::session::Session;
use super::{failure, process};
use crate::sys::environ::{self, Environment, value_of};
use crate::sys::{path, symbols};

pub const PRELOAD: &[u8] = b"LD_PRELOAD";
const SESSION: &[u8] = SESSION_VARIABLE.as_bytes();

fn preloads(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| b": ".contains(byte)).filter(|entry| !entry.is_empty())
}

/// Our path, if the loader can take it: LD_PRELOAD has no quoting.
fn preloadable_library() -> Option<&'static [u8]> {
    process::library().map(|library| library.bytes()).filter(|library| preloads(library).count() == 1)
}

/// Another absolute path with our file's name may be the program's own library. If it is a copy of us, it stays idle.
fn is_us(entry: &[u8]) -> bool {
    let has_our_name =
        |library: &[u8]| !entry.starts_with(b"/") && path::split(entry).1 == path::split(library).1;
    process::library().is_some_and(|library| entry == library.bytes() || has_our_name(library.bytes()))
}

/// False after a change of user or of root, when the loader would complain on the program's stderr.
fn is_readable() -> bool {
    // A launcher's descriptor lasts as long as its session. After that, the pid in its path may be anyone's.
    let has_ended = process::inherited_session().is_some_and(Session::has_ended);
    process::library().is_none_or(|library| {
        !(has_ended && library.bytes().starts_with(b"/proc/"))
            && rustix::fs::access(library.as_c_str(), Access::READ_OK).is_ok()
    })
}

/// Puts the session in our own environment, and makes our preload survive a change of directory.
pub(super) fn publish(session: &Session) {
    let environment = Environment::current();
    if environment.get(SESSION) != Some(session.directory.bytes()) {
        environ::set(SESSION, session.directory.bytes());
    }
    let list = environment.get(PRELOAD).unwrap_or_default();
    if let Some(library) = preloadable_library()
        && preloads(list).any(|entry| is_us(entry) && !entry.starts_with(b"/"))
    {
        let entries: Vec<&[u8]> =
            preloads(list).map(|entry| if is_us(entry) { library } else { entry }).collect();
        environ::set(PRELOAD, &entries.join(&b':'));
    }
}

/// Whether a child with this environment is traced, or was meant not to be.
pub fn is_complete(environment: Environment) -> bool {
    match environment.get(SESSION) {
        Some(off) if off == SESSION_OFF.as_bytes() => true,
        Some([_, ..]) => preloads(environment.get(PRELOAD).unwrap_or_default()).any(is_us),
        _ => false,
    }
}

/// False for a child that opts out, or that a nested `cutrace profile` records, and after a late start.
pub fn joins_our_session(environment: Environment) -> bool {
    let ours = process::inherited_session().map(|session| session.directory.bytes());
    !symbols::is_loaded_late()
        && environment.get(SESSION).is_none_or(|given| given.is_empty() || Some(given) == ours)
}

/// `environment` with whatever it lacks of ours, valid until `scratch` is used again. If the program's loader
/// `rejects_us`, it is instead left without our preload.
pub fn complete(scratch: &Scratch, environment: Environment, rejects_us: bool) -> Environment {
    let rejects_us = rejects_us || !is_readable();
    // A late start leaves children as they would have been.
    let is_right = symbols::is_loaded_late() || !rejects_us && is_complete(environment);
    if is_right {
        environment
    } else {
        failure::shielded(|| rebuild(scratch, environment, rejects_us)).flatten().unwrap_or(environment)
    }
}

fn rebuild(scratch: &Scratch, old: Environment, rejects_us: bool) -> Option<Environment> {
    let session = old
        .get(SESSION)
        .filter(|given| !given.is_empty())
        .unwrap_or(process::inherited_session()?.directory.bytes());
    let theirs = old.get(PRELOAD).unwrap_or_default();
    let preload = if rejects_us {
        let ours = preloads(theirs).find(|entry| is_us(entry)).unwrap_or(&theirs[..0]);
        let start = ours.as_ptr() as usize - theirs.as_ptr() as usize;
        [&theirs[..start], b"", &theirs[start + ours.len()..]]
    } else {
        let ours = if preloads(theirs).any(is_us) { &[] } else { preloadable_library()? };
        [theirs, if theirs.is_empty() || ours.is_empty() { &b""[..] } else { b":" }, ours]
    };
    let added: [&[&[u8]]; 2] =
        [&[SESSION, b"=", session, b"\0"], &[PRELOAD, b"=", preload[0], preload[1], preload[2], b"\0"]];
    let kept =
        || old.entries().filter(|entry| value_of(entry, SESSION).or(value_of(entry, PRELOAD)).is_none());

    let count = kept().count();
    let table_bytes = (count + added.len() + 1) * size_of::<Text>();
    let text_bytes: usize = added.iter().flat_map(|parts| parts.iter()).map(|part| part.len()).sum();
    let start = scratch.at_least(table_bytes + text_bytes)?;
    // SAFETY: the memory has room for the table, its NULL, and the new entries after it.
    unsafe {
        let mut text = start.add(table_bytes);
        let written = added.map(|parts| {
            let entry = text.cast_const().cast();
            for part in parts {
                text.copy_from_nonoverlapping(part.as_ptr(), part.len());
                text = text.add(part.len());
            }
            entry
        });
        let entries = kept().take(count).map(|entry| entry.as_ptr()).chain(written).chain([ptr::null()]);
        for (index, entry) in entries.enumerate() {
            start.cast::<Text>().add(index).write(entry);
        }
        Some(Environment::from_raw(start.cast()))
    }
}
