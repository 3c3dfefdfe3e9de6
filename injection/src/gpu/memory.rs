//! `--cuda-memory-usage`: each allocation, and its end with the same size.

use core::ops::Range;
use std::collections::BTreeMap;
use std::sync::Mutex;

use cutrace_ffi::Ptr;
use cutrace_ffi::wire::gpu::MemoryUse;
use cutrace_ffi::wire::record::Kind;
use cutrace_ffi::wire::session::Source;

use super::driver::{call, query};
use super::ids;
use crate::runtime::failure::lock;
use crate::runtime::thread::Thread;

#[derive(Clone, Copy)]
pub struct LiveAllocation {
    record: MemoryUse,
    /// The context whose end frees the memory, or 0.
    owner: usize,
}

static LIVE: Mutex<BTreeMap<u64, LiveAllocation>> = Mutex::new(BTreeMap::new());
/// The handle of the physical memory that is mapped at each address.
static MAPPED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

fn write(thread: &Thread, record: &MemoryUse) {
    thread.write(Source::Tracer, |writer| writer.record(Kind::MemoryUse, thread.now(), record));
}

/// `device` is `None` for that of the current context. Memory of a pool, or physical memory, outlives its context.
pub fn allocate(thread: &Thread, mut record: MemoryUse, device: Option<i32>, outlives_context: bool) {
    // SAFETY: each call stores one value, and the current context has just been used.
    let context = unsafe {
        let context =
            query(|out| call!(cuCtxGetCurrent(out => *mut Ptr))).ok().filter(|context| !context.is_null());
        record.context = context.map_or(0, |context| ids::context_id(context));
        record.device =
            device.or_else(|| query(|out| call!(cuCtxGetDevice(out => *mut i32))).ok()).unwrap_or(0) as u64;
        context
    };
    let owner = context.filter(|_| !outlives_context).map_or(0, |context| context as usize);
    lock(&LIVE).insert(record.address, LiveAllocation { record, owner });
    write(thread, &record);
}

/// Call before the free, since another thread may be given the same address before that returns.
pub fn take(address: u64) -> Option<LiveAllocation> {
    lock(&LIVE).remove(&address)
}

/// For a detach, after which memory is freed unseen.
pub(super) fn forget_all() {
    lock(&LIVE).clear();
    lock(&MAPPED).clear();
}

pub fn map(address: u64, handle: u64) {
    lock(&MAPPED).insert(address, handle);
}

pub fn unmap(thread: &Thread, addresses: Range<u64>, correlation: u64) {
    let unmapped: Vec<u64> =
        lock(&MAPPED).extract_if(addresses, |_, _| true).map(|(address, _)| address).collect();
    for released in unmapped.into_iter().filter_map(take) {
        released.free(thread, correlation);
    }
}

impl LiveAllocation {
    pub fn free(self, thread: &Thread, correlation: u64) {
        // Physical memory that is released lives on while it is mapped, and is known by that address meanwhile.
        let mapped_at = |handle: u64| lock(&MAPPED).iter().find(|row| *row.1 == handle).map(|row| *row.0);
        if self.owner == 0
            && let Some(address) = mapped_at(self.record.address)
        {
            lock(&LIVE).insert(address, self);
            return;
        }
        write(thread, &MemoryUse { correlation, is_freed: 1, ..self.record });
    }

    pub fn put_back(self) {
        lock(&LIVE).insert(self.record.address, self);
    }
}

pub(super) fn free_all_of(thread: &Thread, context: Ptr, correlation: u64) {
    let owned: Vec<_> =
        lock(&LIVE).extract_if(.., |_, allocated| allocated.owner == context as usize).collect();
    for (_, allocated) in owned {
        allocated.free(thread, correlation);
    }
}
