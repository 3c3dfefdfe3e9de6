//! The words about work on the device.

use std::io;

use cutrace_ffi::wire::gpu::Timing;
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::session::Source;

use super::{Finding, finding};
use crate::capture::drain::Heard;
use crate::store::notes::Severity::{Error, Info, Warning};
use crate::text::cause;

pub fn switched_off() -> Finding {
    finding!(
        Info,
        "gpu-timing-off",
        "No GPU work: --gpu-timing=none is set, so only the calls that launch it are recorded."
    )
    .explaining(Source::Gpu)
}

pub fn no_work(was_submitted: bool) -> Finding {
    match was_submitted {
        false => finding!(Info, "gpu-never-used", "No GPU work: the program launched no kernel, copy, memset or graph."),
        true => finding!(
            Warning,
            "gpu-work-not-reported",
            "No GPU work: the program made calls that launch some, but none was timed. Unless they were only captured \
             into graphs, try --gpu-timing=events."
        ),
    }
    .explaining(Source::Gpu)
}

pub fn last_work_unread(process: &str) -> Finding {
    finding!(
        Error,
        "gpu-work-unread",
        "The last GPU work of {process} is missing: the process ended before that was read, which happens every 200 ms \
         and at exit. Its launch calls are in the trace. Call cudaProfilerStop() before a likely crash or kill."
    )
}

fn install_cupti(driver_version: u64) -> String {
    let package = match driver_version / 1000 {
        major @ (11 | 12) => format!("`pip install nvidia-cuda-cupti-cu{major}` or "),
        major @ 13..100 => format!("`pip install 'nvidia-cuda-cupti=={major}.*'` or "),
        _ => String::new(),
    };
    format!("install it with {package}the CUDA toolkit, or set CUTRACE_CUPTI to its path")
}

/// A code, why CUPTI cannot be used, and the remedy.
fn cupti_trouble(notice: &Heard) -> Option<(&'static str, String, String)> {
    let Heard { value, text, .. } = notice;
    let another = "install the CUPTI of the driver's CUDA version, and set CUTRACE_CUPTI to its path";
    Some(match notice.kind {
        NoticeKind::CuptiMissing => ("cupti-missing", "libcupti was not found".into(), install_cupti(*value)),
        NoticeKind::CuptiTooNew => {
            let driver = format!("{}.{}", value / 1000, value % 1000 / 10);
            ("cupti-unsuited", format!("{text} is too new for the driver's CUDA {driver}"), install_cupti(*value))
        }
        NoticeKind::CuptiUnloadable => ("cupti-unloadable", format!("libcupti could not be loaded ({text})"), another.into()),
        NoticeKind::CuptiUnsuited => ("cupti-unsuited", format!("CUPTI does not suit this driver or GPU ({text})"), another.into()),
        NoticeKind::CuptiFailed => ("cupti-failed", format!("CUPTI did not start ({text})"), "check that other profilers work on this machine".into()),
        NoticeKind::CuptiNotPermitted => (
            "cupti-not-permitted",
            format!("CUPTI is not permitted ({text})"),
            "run as root; or load the driver with NVreg_RestrictProfilingToAdminUsers=0 and, on a Jetson with CUDA 13, join the group `debug`".into(),
        ),
        NoticeKind::CuptiInUse => (
            "cupti-in-use",
            "CUPTI already has a subscriber".into(),
            "run without the other profiler, such as torch.profiler".into(),
        ),
        NoticeKind::CuptiHandedOver => (
            "cupti-handed-over",
            "the program began to use CUPTI itself, and cutrace has left it to the program from then on".into(),
            "run without the program's own profiler, such as torch.profiler".into(),
        ),
        _ => return None,
    })
}

/// The texts leave out the process, so that all ranks of a job share one line.
pub fn from_notice(notice: &Heard, timings: &[Timing]) -> Option<Finding> {
    if let Some((code, cause, remedy)) = cupti_trouble(notice) {
        let (severity, text) = match timings.contains(&Timing::Events) {
            true => (
                Warning,
                format!(
                    "GPU times are approximate, from CUDA events, because {cause}. For exact ones, {remedy}."
                ),
            ),
            false => {
                (Error, format!("GPU work is missing, because {cause}. Use --gpu-timing=auto, or {remedy}."))
            }
        };
        return Some(Finding { severity, code, text, explains: None });
    }
    let Heard { value, text, .. } = notice;
    Some(match notice.kind {
        NoticeKind::CuptiStarted => {
            finding!(Info, "cupti-started", "GPU work is timed by CUPTI (API version {value}), from {text}.")
        }
        NoticeKind::EventTimingStarted => finding!(
            Info,
            "event-timing-started",
            "GPU work is timed with CUDA events, and each graph as a whole."
        ),
        NoticeKind::GraphsByNode => finding!(
            Warning,
            "graphs-by-node",
            "Graphs are timed node by node: --cuda-graph-trace=graph needs the CUPTI of CUDA 11.7 or later."
        ),
        NoticeKind::GpuTimingLate => finding!(
            Warning,
            "gpu-timing-late",
            "The first GPU work of a thread may be missing: it went on after waiting 3 s for CUPTI to load. That happens \
             when a library starts CUDA from its constructor while another thread starts it too. Use --gpu-timing=events."
        ),
        NoticeKind::NoGpuThread => finding!(
            Error,
            "gpu-thread-refused",
            "GPU work is missing, because the thread that reads it could not start ({}). Raise `ulimit -u`, or the container's limit on pids.",
            cause(&io::Error::from_raw_os_error(*value as i32))
        ),
        NoticeKind::GpuWorkUnfinished => finding!(
            Warning,
            "gpu-work-unfinished",
            "Some GPU work has no times, and is counted as lost: it was still running at an exit, a context's end, a \
             cudaProfilerStop or a hand-over of CUPTI. Synchronise before that point."
        ),
        NoticeKind::GpuWorkDropped => finding!(
            Warning,
            "gpu-work-dropped",
            "Some GPU work has no times, and is counted as lost: its source ran out of buffers or events. Leave the GPU \
             some free memory, or use --cuda-graph-trace=graph."
        ),
        NoticeKind::GpuEventsFailed => finding!(
            Warning,
            "gpu-events-failed",
            "Some GPU work has no times, and is counted as lost: CUDA events could not time it ({text}). If a kernel has \
             faulted, mend that; otherwise use --gpu-timing=cupti."
        ),
        _ => return None,
    })
}
