//! Puts a thread's Python frames into its native stack, where the interpreter's loop ran them.

use std::sync::Arc;

use cutrace_ffi::python;
use cutrace_format::observed::MOST_FRAMES;

use crate::observe::observation::{CUT, Frame};
use crate::observe::python_stack::Reading;

/// Whether it is the interpreter's loop, or a part that the compiler has split off.
pub fn is_evaluation(frame: &Frame) -> bool {
    frame.function.starts_with("_PyEval_EvalFrameDefault")
}

/// Both stacks have the innermost frame first. Between two Python frames, the interpreter's own functions only pass a call
/// on, and are left out. Inside the innermost they are what the time is spent on.
pub fn merged(native: Vec<Arc<Frame>>, reading: &Reading) -> Vec<Arc<Frame>> {
    let interpreter = native.iter().find(|frame| is_evaluation(frame)).map(|frame| frame.module.clone());
    let module: Arc<str> = python::MODULE.into();
    let frame =
        |(line, _): (&Arc<str>, _)| Arc::new(Frame { function: line[..].into(), module: module.clone() });
    let (mut lines, mut frames, mut passed) =
        (reading.stack.lines.iter().zip(&reading.evaluations).peekable(), Vec::new(), 0);
    for native in native.into_iter().filter(|native| &*native.function != CUT) {
        if is_evaluation(&native) {
            frames.extend(std::iter::from_fn(|| lines.next_if(|line| *line.1 <= passed)).map(frame));
            passed += 1;
        } else if passed == 0 || lines.peek().is_some() && Some(&native.module) != interpreter.as_ref() {
            frames.push(native);
        }
    }
    // A native stack is often cut short, and Python's is not.
    frames.extend(lines.map(frame));
    if frames.len() > MOST_FRAMES {
        frames.truncate(MOST_FRAMES - 1);
        frames.push(Arc::new(Frame { function: CUT.into(), module: "".into() }));
    }
    frames
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::python_stack::PythonStack;

    #[test]
    fn each_evaluation_gives_way_to_its_lines_and_a_cut_stack_keeps_them_all() {
        const LOOP: &str = "python:_PyEval_EvalFrameDefault";
        let stack = PythonStack::new(["hook", "backward", "main"].map(Arc::from).into_iter());
        let reading = Reading { stack, evaluations: [0, 1, 1].into() };
        let merge = |native: &[&str]| {
            let frames = native.iter().map(|frame| frame.split_once(':').unwrap());
            let frames =
                frames.map(|(module, name)| Arc::new(Frame { function: name.into(), module: module.into() }));
            merged(frames.collect(), &reading)
                .iter()
                .map(|frame| &*frame.function)
                .collect::<Vec<_>>()
                .join(" ")
        };
        let whole = ["python:x_add", LOOP, "python:call", "torch:engine", "python:call", LOOP, "libc:start"];
        assert_eq!(merge(&whole), "x_add hook engine backward main");
        assert_eq!(merge(&["blas:sgemm", ":[cut]"]), "sgemm hook backward main");
    }
}
