//! Which file is opened, and why one is not.

use cutrace_model::{OpenErrorKind, Trace, is_being_recorded, locate};

use crate::file::*;

fn refusal(bytes: &[u8]) -> OpenErrorKind {
    Trace::open(saved(bytes).path()).unwrap_err().kind
}

#[test]
fn each_kind_of_wrong_file_has_an_error_of_its_own() {
    let mut newer = TestFile::new().bytes;
    newer[8] = 2;
    assert!(matches!(refusal(&newer), OpenErrorKind::NewerFormat(2)));
    assert!(matches!(refusal(b""), OpenErrorKind::Empty));
    assert!(matches!(refusal(b"hello"), OpenErrorKind::NotATrace));
    assert!(matches!(refusal(b"NVIDIA Tegra Profiler Report"), OpenErrorKind::NsightReport));
    assert!(matches!(refusal(b"SQLite format 3\0 and no more"), OpenErrorKind::DamagedDatabase(_)));
    assert!(matches!(refusal(b"cutrace-merged.json"), OpenErrorKind::DamagedManifest));
    assert!(matches!(refusal(br#"{"learning_rate": 0.1}"#), OpenErrorKind::NoTraceEvents));
    assert!(matches!(Trace::open("/dev/null".as_ref()).unwrap_err().kind, OpenErrorKind::NotAFile));
    let empty = tempfile::tempdir().unwrap();
    assert!(matches!(Trace::open(empty.path()).unwrap_err().kind, OpenErrorKind::NoTracesInDirectory));
}

#[test]
fn an_error_names_the_file_and_the_fact() {
    let error = Trace::open("/no/such.cutrace".as_ref()).unwrap_err();
    assert_eq!(error.to_string(), "cannot read /no/such.cutrace: No such file or directory");
}

#[test]
fn a_damaged_header_is_forgiven_if_the_blocks_are_there() {
    let mut file = TestFile::new();
    file.events(0, &[push(10, "outer", 0), pop(20, 0)]).bytes[..16].fill(0);
    assert_eq!(described(&file.open()), ["outer 10..20"]);
}

#[test]
fn a_file_that_is_being_written_opens_at_once_and_says_so() {
    let file = saved(&TestFile::new().bytes);
    file.as_file().lock().unwrap();
    assert!(is_being_recorded(file.path()));
    assert!(Trace::open(file.path()).unwrap().flaws()[0].starts_with("The trace is still being recorded"));
    assert_eq!(Trace::open_as_it_stands(file.path()).unwrap().flaws(), [""; 0]);
    file.as_file().unlock().unwrap();
    assert!(!is_being_recorded(file.path()));
}

#[test]
fn a_name_for_nsight_systems_leads_to_our_trace_or_to_the_export_of_theirs() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    for name in ["ours.cutrace", "theirs.nsys-rep", "theirs.sqlite", "alone.nsys-rep"] {
        std::fs::write(path(name), "NVIDIA").unwrap();
    }
    let found = ["ours.nsys-rep", "theirs.nsys-rep", "alone.nsys-rep"].map(|name| locate(&path(name)));
    assert_eq!(found, ["ours.cutrace", "theirs.sqlite", "alone.nsys-rep"].map(path));
}
