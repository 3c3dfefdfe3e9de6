//! The SQLite export, in the layout that scripts written for Nsight Systems expect.

mod calls;
mod chains;
mod cpu;
mod enums;
mod flat;
mod gpu;
mod ids;
mod nvtx;
mod rows;
mod run;
mod vulkan;

use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;

use self::chains::Chains;
pub use self::ids::{Ids, process_of};
pub use self::rows::{Destination, Inserter, RowSink, insert_into};
use cutrace_model::{Api, Detail, Labelled, Operation, Selection, ThreadNames, Trace};

pub fn write(trace: &Trace, path: &Path) -> Result<()> {
    let mut database = Connection::open(path)?;
    fill(trace, &mut database)?;
    Ok(database.close().map_err(|(_, error)| error)?)
}

/// Writes the export into an empty database.
pub fn fill(trace: &Trace, database: &mut Connection) -> Result<()> {
    create_tables(database)?;
    let transaction = database.transaction()?;
    write_tables(trace, &*transaction)?;
    Ok(transaction.commit()?)
}

pub fn create_tables(database: &Connection) -> rusqlite::Result<()> {
    let statements =
        [include_str!("schema.sql").into()].into_iter().chain(enums::statements()).chain(flat::statements());
    database.execute_batch(&statements.collect::<Vec<String>>().join(";\n"))
}

pub fn write_tables(trace: &Trace, database: &dyn Destination) -> Result<()> {
    enums::write(database)?;
    let mut ids = Ids::new(trace);
    let mut chains = Chains::read(&ids);
    let mut thread_names = ThreadNames::default();
    let mut nvtx = nvtx::Tables::new(database)?;
    let mut calls = calls::Tables::new(database)?;
    let mut cpu = cpu::Tables::new(database)?;
    let mut flat = flat::Tables::new(database)?;
    let mut gpu = gpu::Tables::new(database)?;
    let mut vulkan = vulkan::Tables::new(database)?;
    trace.try_read_ahead(&Selection::default(), |event| {
        thread_names.observe(trace, event);
        match &event.detail {
            Detail::Range(annotation, style) => nvtx.annotation(&mut ids, event, annotation, Some(*style)),
            Detail::Mark(annotation) => nvtx.annotation(&mut ids, event, annotation, None),
            Detail::Label(label) => match label.labelled {
                Labelled::Stream => calls.name(&mut ids, event, "stream", label),
                Labelled::Context => calls.name(&mut ids, event, "context", label),
                Labelled::Device => calls.name(&mut ids, event, "device", label),
                Labelled::CudaEvent => calls.name(&mut ids, event, "event", label),
                Labelled::Queue => {
                    vulkan.name_queue(&ids, event, label);
                    Ok(())
                }
                Labelled::OsThread
                | Labelled::InheritedThreadName
                | Labelled::NvtxThread
                | Labelled::Category
                | Labelled::Domain
                | Labelled::DestroyedDomain => nvtx.label(&mut ids, event, label),
            },
            Detail::OsCall(call) => calls.os_call(&mut ids, &chains, event, call),
            Detail::ApiCall(call) if call.api == Api::Vulkan => vulkan.call(&mut ids, event, call),
            Detail::ApiCall(call) => calls.cuda_call(&mut ids, &chains, event, call),
            Detail::GpuWork(work) => {
                if let Operation::CommandBuffer { name } = work.operation {
                    vulkan.command_buffer(&mut ids, event, work, name)
                } else {
                    gpu.work(&mut ids, event, work)
                }
            }
            Detail::MemoryUse(used) => gpu.memory_use(&ids, event, used),
            Detail::Overhead(cause) => calls.overhead(&mut ids, event, *cause),
            &Detail::Scheduled { state, cpu: number } => cpu.switch(&ids, event, state, number),
            &Detail::Sample { stack, cpu: number } => cpu.sample(&mut ids, event, stack, number),
            Detail::Backtrace { .. } | Detail::PythonStack { .. } => {
                cpu.call_stack(&mut ids, &mut chains, event)
            }
            &Detail::Flat(values) => flat.event(&mut ids, event, values),
        }
    })?;
    let of_vulkan = vulkan.finish(database, &mut ids)?;
    gpu.write_devices(database, &ids, of_vulkan)?;
    run::write(database, &mut ids, &thread_names)?;
    ids.write_strings(database)
}
