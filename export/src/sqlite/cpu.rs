//! The tables of scheduling and stacks.

use anyhow::Result;
use hashbrown::HashSet;

use super::chains::{ChainTable, Chains, chain_of};
use super::ids::Ids;
use super::rows::{Destination, Inserter, NULL, cut, insert, insert_into};
use cutrace_model::{Event, StackId, THREAD_STATES, ThreadState};

pub struct Tables<'a> {
    switches: Inserter<'a>,
    samples: Inserter<'a>,
    sample_chains: Inserter<'a>,
    /// By [`ChainTable`].
    call_chains: [Inserter<'a>; 3],
    backtraces: Inserter<'a>,
    python_stacks: Inserter<'a>,
    sample_count: i64,
    written_chains: HashSet<i64>,
}

fn number_of(state: ThreadState) -> i64 {
    THREAD_STATES[state as usize] as i64
}

fn write_chain(table: &mut Inserter, ids: &mut Ids, id: i64, stack: StackId) -> Result<()> {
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
    pub fn new(database: &'a dyn Destination) -> Result<Self> {
        let table = |name| insert_into(database, name);
        Ok(Self {
            switches: table("SCHED_EVENTS")?,
            samples: table("COMPOSITE_EVENTS")?,
            sample_chains: table("SAMPLING_CALLCHAINS")?,
            call_chains: [
                table("OSRT_CALLCHAINS")?,
                table("CUDA_CALLCHAINS")?,
                table("CUTRACE_PYTHON_CALLCHAINS")?,
            ],
            backtraces: table("CUTRACE_BACKTRACES")?,
            python_stacks: table("CUTRACE_PYTHON_STACKS")?,
            sample_count: 0,
            written_chains: HashSet::new(),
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
        write_chain(&mut self.sample_chains, ids, self.sample_count, stack)
    }

    /// Writes a backtrace, or a stack of Python.
    pub fn call_stack(&mut self, ids: &mut Ids, chains: &mut Chains, event: &Event) -> Result<()> {
        let Some((chain @ (table, stack), call)) = chain_of(ids.trace, event) else { return Ok(()) };
        let id = chains.id_of(chain);
        if self.written_chains.insert(id) {
            write_chain(&mut self.call_chains[table as usize], ids, id, stack)?;
        }
        let (end, tid) = (event.end.map(|end| end.0), ids.global_tid(event.thread));
        let rows = if table == ChainTable::Python { &mut self.python_stacks } else { &mut self.backtraces };
        insert!(rows, event.start.0, end, tid, ids.name(call), id, cut(event))
    }
}
