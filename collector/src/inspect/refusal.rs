//! Why the kernel does not let us into a process.

use crate::observe::proc;

/// Such as "a debugger is attached to it, ...". It ends with the remedy.
pub fn why_refused(pid: u32) -> String {
    let field = |name| proc::StatusFile::read(pid).and_then(|status| status.number(name));
    let user = rustix::process::geteuid();
    let tracer = proc::threads(pid)
        .into_iter()
        .find_map(|tid| proc::StatusFile::read(tid)?.number("TracerPid").filter(|&tracer| tracer != 0));
    if let Some(tracer) = tracer {
        let tracer = proc::process_of(tracer as u32);
        let name = proc::status(tracer, None).map_or("a debugger".into(), |status| status.name);
        return format!(
            "{name} ({tracer}) is attached to it, and a thread can have only one tracer; quit that first"
        );
    }
    match (field("Uid"), proc::yama_scope()) {
        (Some(owner), _) if owner != u64::from(user.as_raw()) && !user.is_root() => {
            format!("it belongs to user {owner}; run cutrace as that user, or with sudo")
        }
        (_, 3) => "kernel.yama.ptrace_scope is 3, which forbids it until the next boot; start the program with `cutrace launch`".into(),
        (_, scope @ 1..) if !user.is_root() => format!(
            "kernel.yama.ptrace_scope is {scope}; use sudo, run `sudo sysctl kernel.yama.ptrace_scope=0`, or start the program with `cutrace launch`"
        ),
        _ if !user.is_root() => "it has changed its user, has capabilities or is not dumpable; use sudo".into(),
        _ => "ptrace is not permitted here; in Docker, add `--cap-add SYS_PTRACE`, or run cutrace on the host".into(),
    }
}
