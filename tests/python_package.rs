//! `import cutrace`. The tests themselves are in tests/python.

use crate::support::python::pytest;
use crate::support::*;

fn passes(file: &str) {
    pytest(&build::dependency("python/bin/python"), file);
}

#[test]
fn it_reads_traces() {
    skip_without!(PythonClients);
    passes("test_reading.py");
}

#[test]
fn its_worker_survives_threads_forks_and_interruptions() {
    skip_without!(PythonClients);
    passes("test_worker.py");
}

#[test]
fn it_controls_captures() {
    skip_without!(PythonClients);
    passes("test_control.py");
}

#[test]
fn it_serves_data_frames_and_notebooks() {
    skip_without!(PythonClients);
    passes("test_clients.py");
}
