//! What the library tells the collector about itself. The collector finds the words for it.

use bytemuck::{Pod, Zeroable};

numbered! {
    NoticeKind {
        /// Process `value` is about to exec the program `text`.
        ExecStarting = 1,
        /// The exec that process `value` announced has failed.
        ExecFailed = 2,
        /// Process `value` was spawned to run `text`.
        Spawned = 3,
        /// A shell is being started whose pid libc does not tell.
        ShellStarting = 4,
        /// The shell of `text` (system or popen) gets an environment without our variables.
        ShellUntraced = 5,
        /// The CUDA driver is loaded, from `text`.
        DriverLoaded = 6,
        /// cuInit returned the error `value`, whose name is `text`.
        CudaInitFailed = 7,
        /// The program got the driver's `text` in a form that we have no hook for.
        UnhookedCudaCall = 8,
        /// NVTX_INJECTION64_PATH names another tool, `text`.
        NvtxTaken = 9,
        /// A name was longer than the limit.
        NameCut = 10,
        /// A range was popped when none was open.
        UnbalancedPop = 11,
        /// The program has more than `value` NVTX domains.
        TooManyDomains = 12,
        /// The program attaches structured payloads to NVTX events.
        StructuredPayload = 13,
        /// cuInit has succeeded.
        CudaStarted = 14,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Notice {
    /// A [`NoticeKind`].
    pub kind: u64,
    pub value: u64,
    /// The text's bytes follow the fields.
    pub text_len: u64,
}
