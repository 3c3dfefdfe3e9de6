//! The tables of scheduling and stacks.

use cutrace_ffi::calls::source_of_call;
use hashbrown::HashMap;
use rusqlite::{Connection, Result, Statement};

use super::ids::Ids;
use super::rows::{NULL, cut, insert, insert_into};
use cutrace_model::{Event, NameId, Source, StackId, THREAD_STATES, ThreadState};

/// Gives each call its backtrace. A call of the runtime gets that of a driver call inside it.
const JOIN_BACKTRACES: &str = "
    UPDATE OSRT_API AS call SET callchainId = found.callchainId FROM CUTRACE_BACKTRACES found
    WHERE (found.globalTid, found.start, found.nameId) = (call.globalTid, call.start, call.nameId);
    UPDATE CUTRACE_NESTED_DRIVER_CALLS AS call SET callchainId = found.callchainId FROM CUTRACE_BACKTRACES found
    WHERE (found.globalTid, found.start, found.nameId) = (call.globalTid, call.start, call.nameId);
    UPDATE CUPTI_ACTIVITY_KIND_RUNTIME AS call SET callchainId = found.callchainId FROM CUTRACE_BACKTRACES found
    WHERE (found.globalTid, found.start, found.nameId) = (call.globalTid, call.start, call.nameId);
    UPDATE CUPTI_ACTIVITY_KIND_RUNTIME AS call SET callchainId = found.callchainId FROM CUTRACE_NESTED_DRIVER_CALLS found
    WHERE found.callchainId AND (found.globalTid, found.correlationId) = (call.globalTid, call.correlationId);";

// Places in `Tables::chains`.
const SAMPLE_CHAINS: usize = 0;
const OS_CHAINS: usize = 1;
const CUDA_CHAINS: usize = 2;
const PYTHON_CHAINS: usize = 3;

pub struct Tables<'a> {
    switches: Statement<'a>,
    samples: Statement<'a>,
    /// The call chains of samples, of OS calls, of CUDA calls and of Python.
    chains: [Statement<'a>; 4],
    backtraces: Statement<'a>,
    python_stacks: Statement<'a>,
    sample_count: i64,
    /// The id of each stack in each of `chains`. Calls with one stack share its rows.
    chain_ids: HashMap<(usize, StackId), i64>,
}

fn number_of(state: ThreadState) -> i64 {
    THREAD_STATES[state as usize] as i64
}

fn write_chain(table: &mut Statement, ids: &mut Ids, id: i64, stack: StackId) -> Result<()> {
    let trace = ids.trace;
    for (frame, depth) in trace.stacks.get(stack).iter().zip(0..) {
        let function = trace.names.get(frame.function);
        let is_unresolved = function.contains("+0x") || function.starts_with('[');
        insert!(
            table,
            id,
            ids.name(frame.function),
            ids.name(frame.module),
            0,
            0,
            is_unresolved,
            NULL,
            NULL,
            NULL,
            depth
        )?;
    }
    Ok(())
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a Connection) -> Result<Self> {
        let table = |name| insert_into(database, name);
        Ok(Self {
            switches: table("SCHED_EVENTS")?,
            samples: table("COMPOSITE_EVENTS")?,
            chains: [
                table("SAMPLING_CALLCHAINS")?,
                table("OSRT_CALLCHAINS")?,
                table("CUDA_CALLCHAINS")?,
                table("CUTRACE_PYTHON_CALLCHAINS")?,
            ],
            backtraces: table("CUTRACE_BACKTRACES")?,
            python_stacks: table("CUTRACE_PYTHON_STACKS")?,
            sample_count: 0,
            chain_ids: HashMap::new(),
        })
    }

    pub fn switch(&mut self, ids: &Ids, event: &Event, state: ThreadState, cpu: u32) -> Result<()> {
        let (is_in, tid) = (state == ThreadState::Running, ids.global_tid(event.thread));
        insert!(self.switches, event.start.0, cpu, is_in, tid, number_of(state), NULL)
    }

    pub fn sample(&mut self, ids: &mut Ids, event: &Event, stack: StackId, cpu: u32) -> Result<()> {
        self.sample_count += 1;
        let (running, tid) = (number_of(ThreadState::Running), ids.global_tid(event.thread));
        insert!(self.samples, self.sample_count, event.start.0, cpu, running, tid, 1)?;
        write_chain(&mut self.chains[SAMPLE_CHAINS], ids, self.sample_count, stack)
    }

    pub fn backtrace(&mut self, ids: &mut Ids, event: &Event, stack: StackId, call: NameId) -> Result<()> {
        let table =
            if source_of_call(ids.trace.names.get(call)) == Source::Osrt { OS_CHAINS } else { CUDA_CHAINS };
        self.call_stack(ids, event, table, stack, call)
    }

    pub fn python_stack(&mut self, ids: &mut Ids, event: &Event, stack: StackId, call: NameId) -> Result<()> {
        self.call_stack(ids, event, PYTHON_CHAINS, stack, call)
    }

    fn call_stack(
        &mut self,
        ids: &mut Ids,
        event: &Event,
        table: usize,
        stack: StackId,
        call: NameId,
    ) -> Result<()> {
        let next = self.chain_ids.len() as i64 + 1;
        let id = *self.chain_ids.entry((table, stack)).or_insert(next);
        if id == next {
            write_chain(&mut self.chains[table], ids, id, stack)?;
        }
        let (end, tid) = (event.end.map(|end| end.0), ids.global_tid(event.thread));
        let rows = if table == PYTHON_CHAINS { &mut self.python_stacks } else { &mut self.backtraces };
        insert!(rows, event.start.0, end, tid, ids.name(call), id, cut(event))
    }

    pub fn finish(self, database: &Connection) -> Result<()> {
        if self.chain_ids.is_empty() { Ok(()) } else { database.execute_batch(JOIN_BACKTRACES) }
    }
}
