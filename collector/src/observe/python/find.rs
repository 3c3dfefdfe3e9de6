//! Finds the Python of a process that has told us nothing about it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use cutrace_ffi::python::{self, Layout, VERSIONS, minor_version};

use crate::observe::exports::Exports;
use crate::observe::proc::{self, Mapping};

/// Where glibc has kept a thread's tid in every release, from its `pthread_t`.
const TID_OFFSET: u64 = if cfg!(target_arch = "x86_64") { 720 } else { 208 };
/// The fields of a thread's state that are the same in every version, by their places in words.
const OLDER_THREAD: usize = 1;
const INTERPRETER: usize = 2;
/// `_PyRuntime` has its interpreters, and an interpreter its threads, within so many words of its start.
const SEARCHED_WORDS: usize = 1024;
const MOST_THREADS: usize = 4096;

fn words<const N: usize>(memory: &File, address: u64) -> Option<[u64; N]> {
    let mut words = [0; N];
    // The memory may end sooner.
    let len = memory.read_at(bytemuck::cast_slice_mut(&mut words), address).ok()?;
    (len > 0).then_some(words)
}

/// The oldest thread of the first interpreter. The fields that lead there move with every version, so this follows each
/// pointer until it finds a state that points back.
fn oldest_thread(
    memory: &File,
    runtime: u64,
    layout: &Layout,
    is_thread: impl Fn(u32) -> bool,
) -> Option<u64> {
    let pointers = |address| {
        let all = words::<SEARCHED_WORDS>(memory, address).into_iter().flatten();
        all.filter(|word| word % 8 == 0 && (1 << 16..1 << 56).contains(word))
    };
    let is_state_of = |state: u64, interpreter| {
        let tid = || {
            Some(
                words::<1>(memory, words::<1>(memory, state + layout.pthread)?[0].checked_add(TID_OFFSET)?)?
                    [0] as u32,
            )
        };
        words::<3>(memory, state).is_some_and(|head| head[INTERPRETER] == interpreter)
            && tid().is_some_and(&is_thread)
    };
    let any = pointers(runtime)
        .find_map(|interpreter| pointers(interpreter).find(|&state| is_state_of(state, interpreter)))?;
    let older = |&state: &u64| Some(words::<3>(memory, state)?[OLDER_THREAD]).filter(|&older| older != 0);
    std::iter::successors(Some(any), older).take(MOST_THREADS).last()
}

/// Such as `3.11` or `3.14t`, from the name of a file such as libpython3.11.so.1.0.
fn version_in_name(mapping: &Mapping) -> Option<&str> {
    mapping
        .file_name()
        .split_once("python")
        .map(|(_, version)| version.split(".so").next().unwrap_or(version))
}

/// `Ok(None)` if the process runs no Python. The error says why its frames cannot be read.
pub fn find(pid: u32, memory: &File) -> Result<Option<python::Interpreter>, String> {
    let code = proc::code_mappings(pid);
    // A program that has Python linked into it comes first.
    let candidates = code
        .iter()
        .enumerate()
        .filter(|(at, mapping)| *at == 0 || mapping.file_name().starts_with("libpython"));
    let mut defined = candidates.filter_map(|(_, mapping)| {
        Exports::with(pid, mapping, |exports| {
            Some((
                mapping,
                exports.address("_PyRuntime")?,
                exports.address("PyCode_Type")?,
                exports.address("Py_Version"),
            ))
        })
    });
    let Some((mapping, runtime, code_type, version)) = defined.next() else { return Ok(None) };
    let stated = version.and_then(|address| words::<1>(memory, address)).map(|[hex]| hex >> 16 & 0xff);
    let minor = stated.or_else(|| minor_version(version_in_name(mapping)?));
    // In a build without the GIL, objects have a larger head, and a type has no name in this place.
    let name = words::<4>(memory, code_type).and_then(|head| words::<1>(memory, head[3]));
    let is_usual = name.is_some_and(|[name]| name.to_ne_bytes().starts_with(b"code\0"));
    let Some(layout) = minor.and_then(Layout::of).filter(|_| is_usual) else {
        let (first, last) = (VERSIONS.start(), VERSIONS.end());
        return Err(format!(
            "only CPython 3.{first} to 3.{last} with the GIL can be read, and it runs {}",
            mapping.file_name()
        ));
    };
    let tids = proc::tids_by_own_number(pid);
    let main_thread = oldest_thread(memory, runtime, layout, |tid| tids.contains_key(&tid));
    Ok(main_thread.map(|main_thread| python::Interpreter {
        minor: layout.minor,
        main_thread,
        code_type,
        tid_offset: TID_OFFSET,
        ..Default::default()
    }))
}
