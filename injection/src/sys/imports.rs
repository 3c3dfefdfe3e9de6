//! The entries through which a loaded object calls other objects' functions, and how to change one.
//!
//! Uses the heap: for the constructor, `dlsym` and CUDA calls only.

use core::ffi::{CStr, c_int};
use core::ops::Range;
use std::ffi::CString;

use cutrace_ffi::Ptr;
use libc::{Elf64_Rela, Elf64_Sym, dl_phdr_info};
use rustix::mm::{MprotectFlags, mprotect};

use super::escape;
use super::symbols::relocated;

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_VERSYM: usize = 0x6fff_fff0;
/// The tags of a table of relocations and of its size: DT_JMPREL and DT_RELA.
const RELOCATIONS: [(usize, usize); 2] = [(23, 2), (7, 8)];
/// GLOB_DAT and JUMP_SLOT.
const TYPES: [u32; 2] = if cfg!(target_arch = "x86_64") { [6, 7] } else { [1025, 1026] };

pub struct Importer {
    pub path: CString,
    pub base: usize,
    pub mapped: Range<usize>,
    pub dynamic: Range<usize>,
    /// What the loader has made read-only.
    protected: Range<usize>,
}

pub struct Import<'a> {
    pub entry: usize,
    pub name: &'a CStr,
    pub is_versioned: bool,
}

/// Calls `visit` for each loaded object. None can be unloaded meanwhile.
pub fn for_each_loaded(mut visit: impl FnMut(&dl_phdr_info)) {
    type Visit<'a> = &'a mut dyn FnMut(&dl_phdr_info) -> bool;
    unsafe extern "C" fn call(about: *mut dl_phdr_info, _: usize, visit: Ptr) -> c_int {
        // SAFETY: the loader describes an object, and `visit` is the closure passed below.
        let must_stop = unsafe { (*visit.cast::<Visit>())(&*about) };
        must_stop.into()
    }
    // A jump past the loader would leave its lock held, and hang every other thread that loads a library.
    let mut escaped = None;
    let mut visit: Visit = &mut |about| {
        escaped = escape::catch(|| visit(about)).err();
        escaped.is_some()
    };
    // SAFETY: the callback gets the state that it expects.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
    if let Some(escaped) = escaped {
        escaped.resume();
    }
}

fn extents(about: &dl_phdr_info, kind: u32) -> impl Iterator<Item = Range<usize>> {
    // SAFETY: the loader's description is good while it is borrowed.
    let headers = unsafe { core::slice::from_raw_parts(about.dlpi_phdr, about.dlpi_phnum.into()) };
    headers.iter().filter(move |header| header.p_type == kind).map(|header| {
        let start = about.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    })
}

/// Where the object's dynamic section lies, which tells it from every other.
pub fn dynamic_section(about: &dl_phdr_info) -> Option<Range<usize>> {
    extents(about, libc::PT_DYNAMIC).next()
}

impl Importer {
    pub fn new(about: &dl_phdr_info) -> Option<Self> {
        Some(Self {
            // SAFETY: the loader gives each object a name, which may be empty.
            path: unsafe { CStr::from_ptr(about.dlpi_name) }.into(),
            base: about.dlpi_addr as usize,
            mapped: extents(about, libc::PT_LOAD).reduce(|all, next| all.start..next.end)?,
            dynamic: dynamic_section(about)?,
            protected: extents(about, libc::PT_GNU_RELRO).next().unwrap_or_default(),
        })
    }

    /// The entries of the functions that the object does not define itself.
    ///
    /// # Safety
    /// The object stays loaded while they are used.
    pub unsafe fn imports(&self) -> impl Iterator<Item = Import<'_>> {
        let base = self.base;
        // SAFETY: the tables are read as the ELF specification lays them out.
        unsafe {
            let dynamic: &[[usize; 2]] =
                core::slice::from_raw_parts(self.dynamic.start as *const _, self.dynamic.len() / 16);
            let value = move |tag| {
                dynamic
                    .iter()
                    .take_while(|entry| entry[0] != 0)
                    .find(|entry| entry[0] == tag)
                    .map(|entry| entry[1])
            };
            let address = move |tag| value(tag).map(|address| relocated(address, base));
            let (symbols, strings, versions) = (address(DT_SYMTAB), address(DT_STRTAB), address(DT_VERSYM));
            let table = move |(tag, size_tag)| {
                Some(core::slice::from_raw_parts(
                    address(tag)? as *const Elf64_Rela,
                    value(size_tag)? / size_of::<Elf64_Rela>(),
                ))
            };
            let relocations = RELOCATIONS.into_iter().filter_map(table).flatten();
            relocations.filter(|entry| TYPES.contains(&(entry.r_info as u32))).filter_map(move |entry| {
                let index = (entry.r_info >> 32) as usize;
                let symbol = &*(symbols? as *const Elf64_Sym).add(index);
                if symbol.st_shndx != 0 {
                    return None;
                }
                Some(Import {
                    entry: base + entry.r_offset as usize,
                    name: CStr::from_ptr((strings? + symbol.st_name as usize) as _),
                    is_versioned: versions.is_some_and(|table| *(table as *const u16).add(index) > 1),
                })
            })
        }
    }

    /// # Safety
    /// `entry` is one of this object's, which has been relocated, and `function` stands for what it holds.
    pub unsafe fn redirect(&self, entry: usize, function: Ptr) -> rustix::io::Result<()> {
        let page_bytes = super::mappings::page_size();
        let page = entry & !(page_bytes - 1);
        // The loader protects only whole pages.
        let is_protected = self.protected.start <= entry && page + page_bytes <= self.protected.end;
        // SAFETY: the caller's promise. The page gets back the rights that it had.
        unsafe {
            let protect =
                |flags| if is_protected { mprotect(page as Ptr, page_bytes, flags) } else { Ok(()) };
            protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
            (entry as *mut Ptr).write_volatile(function);
            protect(MprotectFlags::READ)
        }
    }
}
