//! Redirects the entries through which loaded objects call the libraries.
//!
//! Runs in the constructor, and in `dlsym` after that.

use core::ffi::{CStr, c_int};
use core::ops::Range;
use std::ffi::CString;
use std::sync::Mutex;

use cutrace_ffi::Ptr;
use cutrace_ffi::wire::notice::NoticeKind;
use libc::{Elf64_Rela, Elf64_Sym, dl_phdr_info};
use rustix::mm::{MprotectFlags, mprotect};

use super::stubs::stub_for;
use super::{has_several_definitions, look_up, row_of};

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_VERSYM: usize = 0x6fff_fff0;
/// The tags of a table of relocations and of its size: DT_JMPREL and DT_RELA.
const RELOCATIONS: [(usize, usize); 2] = [(23, 2), (7, 8)];
/// GLOB_DAT and JUMP_SLOT.
const TYPES: [u32; 2] = if cfg!(target_arch = "x86_64") { [6, 7] } else { [1025, 1026] };

/// What has been looked at: the counts of loads and unloads, and the objects by their dynamic sections.
#[derive(Default)]
struct Seen {
    counts: (u64, u64),
    objects: Vec<usize>,
    new: Vec<Object>,
}

struct Object {
    path: CString,
    base: usize,
    mapped: Range<usize>,
    /// What the loader has made read-only.
    protected: Range<usize>,
    entries: Vec<Entry>,
}

struct Entry {
    address: usize,
    row: usize,
    name: CString,
    is_versioned: bool,
}

static SEEN: Mutex<Seen> = Mutex::new(Seen { counts: (0, 0), objects: Vec::new(), new: Vec::new() });

/// Why some calls of a function are not recorded.
type Missed = Vec<(NoticeKind, CString)>;

pub fn redirect_new() -> Missed {
    let mut missed = Missed::new();
    // Waiting could deadlock: the holder may be waiting for the loader, in whose constructor we may be.
    let Ok(mut seen) = SEEN.try_lock() else { return missed };
    // SAFETY: the callback gets the state that it expects.
    unsafe { libc::dl_iterate_phdr(Some(inspect), (&raw mut *seen).cast()) };
    seen.new.drain(..).for_each(|object| object.redirect(&mut missed));
    missed
}

unsafe extern "C" fn inspect(about: *mut dl_phdr_info, _: usize, seen: Ptr) -> c_int {
    // SAFETY: the loader describes an object that stays meanwhile, and `seen` is from above.
    unsafe {
        let (about, seen) = (&*about, &mut *seen.cast::<Seen>());
        let headers = core::slice::from_raw_parts(about.dlpi_phdr, about.dlpi_phnum.into());
        let base = about.dlpi_addr as usize;
        let extents = |kind| {
            let of_kind = headers.iter().filter(move |header| header.p_type == kind);
            of_kind.map(|header| {
                base + header.p_vaddr as usize..base + (header.p_vaddr + header.p_memsz) as usize
            })
        };
        // A new object may lie where an unloaded one did.
        if core::mem::replace(&mut seen.counts, (about.dlpi_adds, about.dlpi_subs)).1 != about.dlpi_subs {
            seen.objects.clear();
        }
        let Some(dynamic) = extents(libc::PT_DYNAMIC).next() else { return 0 };
        let Err(place) = seen.objects.binary_search(&dynamic.start) else { return 0 };
        seen.objects.insert(place, dynamic.start);
        let entries =
            entries(base, core::slice::from_raw_parts(dynamic.start as *const _, dynamic.len() / 16));
        seen.new.extend(entries.filter(|entries| !entries.is_empty()).map(|entries| Object {
            path: CStr::from_ptr(about.dlpi_name).into(),
            base,
            mapped: extents(libc::PT_LOAD).reduce(|all, next| all.start..next.end).unwrap_or_default(),
            protected: extents(libc::PT_GNU_RELRO).next().unwrap_or_default(),
            entries,
        }));
    }
    0
}

/// # Safety
/// `dynamic` is the dynamic section of an object that is loaded at `base`.
unsafe fn entries(base: usize, dynamic: &[[usize; 2]]) -> Option<Vec<Entry>> {
    let value = |tag| {
        dynamic.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    };
    let address = |tag| value(tag).map(|address| if address < base { address + base } else { address });
    let (symbols, strings) = (address(DT_SYMTAB)? as *const Elf64_Sym, address(DT_STRTAB)?);
    // SAFETY: the tables are read as the ELF specification lays them out.
    unsafe {
        let table = |(tag, size_tag)| {
            Some(core::slice::from_raw_parts(
                address(tag)? as *const Elf64_Rela,
                value(size_tag)? / size_of::<Elf64_Rela>(),
            ))
        };
        let imports = RELOCATIONS
            .into_iter()
            .filter_map(table)
            .flatten()
            .filter(|entry| TYPES.contains(&(entry.r_info as u32)));
        let found = imports.filter_map(|entry| {
            // A library's calls of its own functions are part of the call that the program made.
            let index = (entry.r_info >> 32) as usize;
            let symbol = Some(&*symbols.add(index)).filter(|symbol| symbol.st_shndx == 0)?;
            let is_versioned = address(DT_VERSYM).is_some_and(|table| *(table as *const u16).add(index) > 1);
            let name = CStr::from_ptr((strings + symbol.st_name as usize) as _);
            Some(Entry {
                address: base + entry.r_offset as usize,
                row: row_of(name)?,
                name: name.into(),
                is_versioned,
            })
        });
        Some(found.collect())
    }
}

impl Object {
    fn redirect(&self, missed: &mut Missed) {
        let path = if self.path.is_empty() { core::ptr::null() } else { self.path.as_ptr() };
        // SAFETY: the handle keeps the object, and comes only once the loader has relocated it. The loader's own
        // record starts with the object's base, which tells it from one that has since taken its name.
        unsafe {
            let handle = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if handle.is_null() {
                return;
            }
            for &Entry { address: entry, row, ref name, is_versioned } in
                self.entries.iter().filter(|_| *handle.cast::<usize>() == self.base)
            {
                let bound = (entry as *const Ptr).read_volatile();
                let takes_the_first = path.is_null() && !is_versioned;
                // An entry that is bound on first use still leads into its own object.
                let real = match self.mapped.contains(&(bound as usize)) {
                    true if !takes_the_first && has_several_definitions(name) => {
                        missed.push((NoticeKind::LibraryCallAmbiguous, name.clone()));
                        None
                    }
                    true => look_up(libc::RTLD_DEFAULT, name).or_else(|| look_up(handle, name)),
                    false => Some(bound),
                };
                let real = real.filter(|&real| !real.is_null() && !self.mapped.contains(&(real as usize)));
                if real.is_some_and(|real| {
                    stub_for(row, real).is_none_or(|stub| self.write(entry, stub).is_err())
                }) {
                    missed.push((NoticeKind::LibraryCallUnhooked, name.clone()));
                }
            }
            libc::dlclose(handle);
        }
    }

    /// # Safety
    /// `entry` is one of this object's, and `hook` stands for what it holds.
    unsafe fn write(&self, entry: usize, hook: Ptr) -> rustix::io::Result<()> {
        let page_bytes = rustix::param::page_size();
        let page = entry & !(page_bytes - 1);
        // The loader protects only whole pages.
        let is_protected = self.protected.start <= entry && page + page_bytes <= self.protected.end;
        // SAFETY: the caller's promise. The page gets back the rights that it had.
        unsafe {
            let protect =
                |flags| if is_protected { mprotect(page as Ptr, page_bytes, flags) } else { Ok(()) };
            protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
            (entry as *mut Ptr).write_volatile(hook);
            protect(MprotectFlags::READ)
        }
    }
}
