//! The tables of OS-runtime and CUDA calls, and of our own overhead.

use anyhow::Result;

use super::chains::Chains;
use super::ids::Ids;
use super::rows::{Destination, Inserter, NULL, cut, insert, insert_into};
use cutrace_model::{Api, ApiCall, Detail, Event, Label, NameId, OsCall, Overhead, Request};

const RUNTIME_API: i64 = 0;
const DRIVER_API: i64 = 1;
const OS_RUNTIME: i64 = 27;
const BUFFER_FLUSH_OVERHEAD: i64 = 3;
const INSTRUMENTATION_OVERHEAD: i64 = 4;

pub struct Tables<'a> {
    os: Inserter<'a>,
    cuda: Inserter<'a>,
    for_runtime: Inserter<'a>,
    arguments: Inserter<'a>,
    names: Inserter<'a>,
    unfinished: Inserter<'a>,
    overhead: Inserter<'a>,
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a dyn Destination) -> Result<Self> {
        Ok(Self {
            os: insert_into(database, "OSRT_API")?,
            cuda: insert_into(database, "CUPTI_ACTIVITY_KIND_RUNTIME")?,
            for_runtime: insert_into(database, "CUTRACE_NESTED_DRIVER_CALLS")?,
            arguments: insert_into(database, "CUTRACE_CUDA_ARGUMENTS")?,
            names: insert_into(database, "CUTRACE_CUDA_NAMES")?,
            unfinished: insert_into(database, "CUTRACE_UNFINISHED_CALLS")?,
            overhead: insert_into(database, "PROFILER_OVERHEAD")?,
        })
    }

    /// Writes a call that never returned to a table of its own. The other tables' `end` cannot be NULL, and any
    /// time put there would be invented.
    fn unfinished(&mut self, ids: &mut Ids, event: &Event, class: i64, name: NameId) -> Result<()> {
        let (object, holder) =
            if let Detail::OsCall(call) = event.detail { (call.object, call.holder) } else { (0, 0) };
        insert!(
            self.unfinished,
            event.start.0,
            class,
            ids.global_tid(event.thread),
            ids.name(name),
            cut(event),
            (object != 0).then_some(object as i64),
            (holder != 0).then_some(holder)
        )
    }

    pub fn os_call(&mut self, ids: &mut Ids, chains: &Chains, event: &Event, call: &OsCall) -> Result<()> {
        let Some(end) = event.end else { return self.unfinished(ids, event, OS_RUNTIME, call.name) };
        insert!(
            self.os,
            event.start.0,
            end.0,
            OS_RUNTIME,
            ids.global_tid(event.thread),
            ids.name(call.name),
            call.result,
            call.nesting,
            chains.of_call(ids.global_tid(event.thread), event.start, call.name).unwrap_or(0),
            cut(event),
            (call.subject != NameId::EMPTY).then(|| ids.name(call.subject)),
            (call.object != 0).then_some(call.object as i64),
            (call.holder != 0).then_some(call.holder)
        )
    }

    pub fn cuda_call(&mut self, ids: &mut Ids, chains: &Chains, event: &Event, call: &ApiCall) -> Result<()> {
        let Some(end) = event.end else { return self.unfinished(ids, event, DRIVER_API, call.name) };
        let (tid, correlation) = (ids.global_tid(event.thread), call.correlation as i64);
        // Scripts join work to its call by this id, and must find one row.
        let table = if call.api == Api::DriverForRuntime { &mut self.for_runtime } else { &mut self.cuda };
        insert!(
            table,
            event.start.0,
            end.0,
            if call.api == Api::Runtime { RUNTIME_API } else { DRIVER_API },
            tid,
            correlation,
            ids.name(call.name),
            call.result,
            chains.of_cuda_call(tid, event.start, call),
            cut(event)
        )?;
        if call.request.is_none() && (call.stream.is_none() || call.api == Api::DriverForRuntime) {
            return Ok(());
        }
        let (mut size, mut copy_kind, mut launch) = (None, None, [NULL; 9]);
        match call.request {
            Some(Request::Launch { kernel, grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes }) => {
                launch[..2].copy_from_slice(&[Some(ids.demangled(kernel)), Some(ids.name(kernel))]);
                launch[2..].copy_from_slice(
                    &[gx, gy, gz, bx, by, bz, shared_bytes].map(|number| Some(number.into())),
                );
            }
            Some(Request::Copy { direction, bytes }) => {
                size = Some(bytes as i64);
                copy_kind = Some(direction as i64);
            }
            Some(Request::Memset { bytes } | Request::Allocation { bytes }) => size = Some(bytes as i64),
            None => {}
        }
        let ([demangled, mangled, gx, gy, gz, bx, by, bz, shared], stream) =
            (launch, call.stream.map(u64::cast_signed));
        insert! { self.arguments, tid, correlation, stream, size, copy_kind, demangled, mangled, gx, gy, gz, bx, by, bz, shared }
    }

    pub fn name(&mut self, ids: &mut Ids, event: &Event, kind: &str, label: &Label) -> Result<()> {
        insert!(self.names, ids.global_pid_of(event.thread), kind, label.id as i64, ids.name(label.name))
    }

    pub fn overhead(&mut self, ids: &mut Ids, event: &Event, cause: Overhead) -> Result<()> {
        let kind = if cause == Overhead::GpuStart { INSTRUMENTATION_OVERHEAD } else { BUFFER_FLUSH_OVERHEAD };
        let end = event.end.unwrap_or(event.start);
        insert!(
            self.overhead,
            event.start.0,
            end.0,
            ids.global_tid(event.thread),
            ids.text(cause.description()),
            kind
        )
    }
}
