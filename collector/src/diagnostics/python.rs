//! The messages about `--python`.

use cutrace_ffi::python::VERSIONS;
use cutrace_ffi::wire::notice::PythonFlaw;
use cutrace_ffi::wire::session::Source;
use cutrace_format::notes::Severity::{Info, Warning};

use super::finding::{Finding, finding};

/// The texts leave out the process, so that a job of many says each once.
pub fn flaw(flaw: PythonFlaw, version: &str) -> Finding {
    let (first, last) = VERSIONS.into_inner();
    match flaw {
        PythonFlaw::UnknownInterpreter => finding!(
            Warning,
            "python-unknown",
            "No Python stacks, operators or modules, because cutrace cannot read the frames of {version}. Samples have native \
             frames only. It reads CPython 3.{first} to 3.{last}, built with the GIL; for a newer one, update cutrace."
        )
        .explaining(Source::Python),
        PythonFlaw::ReadsRefused => finding!(
            Warning,
            "python-reads-refused",
            "No Python stacks, operators or modules: the program may not read its own memory with process_vm_readv. Allow that \
             call in the filter of system calls; in Docker before 19.03, add `--cap-add SYS_PTRACE`."
        )
        .explaining(Source::Python),
        PythonFlaw::Unsampled => finding!(
            Warning,
            "python-unsampled",
            "A Python process has stacks only at its calls, and no samples, because it cannot open /proc/self/mem. Mount /proc, \
             and do not change the process's user or make it undumpable."
        ),
        PythonFlaw::UnknownTorch => finding!(
            Warning,
            "torch-unknown",
            "No ranges for operators, because the private interface of PyTorch {version} is not as cutrace expects. Modules and \
             Python stacks are still recorded. For operators, run the script's steps inside \
             torch.autograd.profiler.emit_nvtx(record_shapes=True), or update cutrace."
        ),
    }
}

pub fn never_started() -> Finding {
    finding!(
        Warning,
        "python-never-seen",
        "No Python stacks, although --python was given: no Python ran, or it ignored PYTHONPATH, as with -I, -E and -S, or it \
         ended before its first sample. Run it without those options."
    )
    .explaining(Source::Python)
}

pub fn only_native_frames() -> Finding {
    finding!(
        Info,
        "python-frames-native",
        "The samples show the functions of Python's interpreter. For those of the script, with their lines, add --python."
    )
}

pub fn sampled_from_outside(why: &str) -> Finding {
    finding!(Info, "samples-python-only", "Samples have Python's frames and no native ones, because {why}")
}

/// `why` is about the process.
pub fn not_readable(pid: u32, why: &str) -> Finding {
    finding!(Warning, "python-not-readable", "Process {pid} has no Python stacks: {why}.")
        .explaining(Source::Python)
}
