//! The process's rank in a distributed job, which is all that is ever taken from its environment.
//!
//! Runs in any hook.

use crate::sys::environ::Environment;

/// The innermost launcher comes first: torchrun may run under mpirun, and that under srun.
const VARIABLES: [&[u8]; 5] = [b"RANK", b"OMPI_COMM_WORLD_RANK", b"PMIX_RANK", b"PMI_RANK", b"SLURM_PROCID"];

pub fn is_variable(name: &[u8]) -> bool {
    VARIABLES.contains(&name)
}

pub(super) fn find() -> Option<u32> {
    VARIABLES.iter().find_map(|name| str::from_utf8(Environment::current().get(name)?).ok()?.parse().ok())
}
