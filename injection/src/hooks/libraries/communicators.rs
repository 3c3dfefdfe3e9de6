//! Gives each communicator of NCCL and MPI a number that is the same on all its ranks, so that a reader can match their
//! collectives. Its handle is different in each process.
//!
//! Runs in the libraries' calls.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Mutex;

use cutrace_ffi::calls::{Communicator, Library, LibraryCall};

use crate::runtime::current;
use crate::runtime::failure::lock;
use crate::sys::symbols;

/// A communicator of NCCL that does not block answers this for a call that it has accepted.
const NCCL_IN_PROGRESS: i32 = 7;
/// A `ncclUniqueId`.
type UniqueId = [usize; 16];

/// NCCL's communicators, by handle: each one's number, and how often it has been split.
static NCCL: Mutex<BTreeMap<usize, (u64, u64)>> = Mutex::new(BTreeMap::new());

/// `MPI_COMM_WORLD`, or 0 until it has been looked for.
static WORLD: AtomicUsize = AtomicUsize::new(0);
const NO_WORLD: usize = usize::MAX;

/// Never 0, and small enough for any reader of JSON.
fn number_of(identity: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(identity) >> 12 | 1
}

/// Follows the making and the end of NCCL's communicators.
///
/// # Safety
/// `arguments` are those of a call of this row, which has returned `result`.
#[inline]
pub unsafe fn note_call(row: &LibraryCall, arguments: &[usize], result: i32) {
    if matches!(row.communicator, Communicator::Unrelated | Communicator::At(_))
        || !matches!(result, 0 | NCCL_IN_PROGRESS)
    {
        return;
    }
    // SAFETY: NCCL has accepted the pointers, and has stored the new handle.
    current::hidden(|| unsafe {
        let mut known = lock(&NCCL);
        let (out, number) = match row.communicator {
            // x86-64 passes so large a struct on the stack, after the six registers, and aarch64 by its address.
            Communicator::FromId if cfg!(target_arch = "x86_64") => {
                (arguments[0], number_of(arguments[6..].as_ptr().cast::<UniqueId>().read()))
            }
            Communicator::FromId => {
                (arguments[0], number_of((arguments[2] as *const UniqueId).read_unaligned()))
            }
            Communicator::FromIds => {
                (arguments[0], number_of((arguments[4] as *const UniqueId).read_unaligned()))
            }
            Communicator::Split => {
                let (parent, splits) = known.get_mut(&arguments[0])?;
                *splits += 1;
                (arguments[3], number_of((*parent, *splits, arguments[1] as i32)))
            }
            Communicator::End => return known.remove(&arguments[0]),
            Communicator::Unrelated | Communicator::At(_) => return None,
        };
        known.insert(*(out as *const usize).as_ref()?, (number, 0))
    });
}

/// The number of the communicator on which a call has communicated, if that can be told.
///
/// # Safety
/// As for [`note_call`].
pub unsafe fn id_of(row: &LibraryCall, arguments: &[usize], result: i32) -> Option<u64> {
    let Communicator::At(place) = row.communicator else { return None };
    let handle = arguments[place];
    current::hidden(|| match row.library {
        // SAFETY: MPI has accepted the communicator.
        Library::Mpi if result == 0 => unsafe { id_in_mpi(handle) },
        Library::Nccl => lock(&NCCL).get(&handle).map(|known| known.0),
        _ => None,
    })?
}

/// `MPI_COMM_WORLD`. A wrong handle would make MPI abort the program, so only two families of MPI are known.
///
/// # Safety
/// MPI has accepted `communicator`.
unsafe fn world_beside(communicator: usize) -> Option<usize> {
    const MPICH_WORLD: usize = 0x4400_0000;
    /// These bits of MPICH's handle give the kind of its object.
    const MPICH_KIND: usize = 0x3c00_0000;
    let mut is_initialised = 0;
    // SAFETY: the caller's promise. A program that uses only MPI's sessions has no world.
    unsafe {
        symbols::next!(PMPI_Initialized: unsafe extern "C" fn(*mut i32) -> i32)?(&mut is_initialised);
        if is_initialised == 0 {
            None
        } else if symbols::next!(ompi_mpi_init: unsafe extern "C" fn()).is_some() {
            // In Open MPI, the world is the first communicator of Fortran.
            Some(symbols::next!(PMPI_Comm_f2c: unsafe extern "C" fn(i32) -> usize)?(0))
        } else {
            let is_mpich = symbols::next!(MPIR_Err_create_code: unsafe extern "C" fn()).is_some();
            (is_mpich && communicator & MPICH_KIND == MPICH_WORLD & MPICH_KIND).then_some(MPICH_WORLD)
        }
    }
}

/// From its size, and the world's ranks of its first two members and its last. That takes no table, which could not
/// know when a handle is reused.
///
/// # Safety
/// MPI has accepted the communicator.
unsafe fn id_in_mpi(communicator: usize) -> Option<u64> {
    let size_of = symbols::next!(PMPI_Comm_size: unsafe extern "C" fn(usize, *mut i32) -> i32)?;
    let group_of = symbols::next!(PMPI_Comm_group: unsafe extern "C" fn(usize, *mut usize) -> i32)?;
    let free = symbols::next!(PMPI_Group_free: unsafe extern "C" fn(*mut usize) -> i32)?;
    let translate = symbols::next!(PMPI_Group_translate_ranks: unsafe extern "C" fn(usize, i32, *const i32, usize, *mut i32) -> i32)?;
    let (mut size, mut groups, mut in_world) = (0, [0; 2], [0; 3]);
    // SAFETY: the caller's promise. A handle is an int or a pointer, and either fits in a word.
    unsafe {
        if WORLD.load(Relaxed) == 0 {
            WORLD.store(world_beside(communicator).unwrap_or(NO_WORLD), Relaxed);
        }
        let world = Some(WORLD.load(Relaxed)).filter(|&world| world != NO_WORLD)?;
        if size_of(communicator, &mut size) != 0 || group_of(communicator, &mut groups[0]) != 0 {
            return None;
        }
        let has_world = group_of(world, &mut groups[1]) == 0;
        let members = [0, 1.min(size - 1), size - 1];
        let is_known =
            has_world && translate(groups[0], 3, members.as_ptr(), groups[1], in_world.as_mut_ptr()) == 0;
        for group in &mut groups[..1 + usize::from(has_world)] {
            free(group);
        }
        is_known.then(|| number_of((size, in_world)))
    }
}
