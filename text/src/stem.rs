//! The names of ranges, without what differs from one instance or one layer to the next.

use std::borrow::Cow;

/// The name without its counter. PyTorch appends counters and shapes to its ranges, and people append the number of
/// the step or the request.
pub fn stem(name: &str) -> &str {
    let name = [", op_id = ", ", seq = ", ", sizes = "].iter().fold(name, |name, tail| {
        if name.contains(',') { name.split(tail).next().unwrap_or(name) } else { name }
    });
    let unnumbered =
        name.trim_end_matches([')', ']']).trim_end_matches(|last: char| last.is_ascii_digit() || last == '/');
    let stem = unnumbered.trim_end_matches([' ', '_', '#', '-', ':', '=', '(', '[']);
    // `conv2` and `layer.3` are names of their own. `step2` is not.
    let is_counter = unnumbered.len() < name.trim_end_matches([')', ']']).len()
        && (stem.len() < unnumbered.len()
            || ["step", "iter", "iteration", "frame", "batch"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(stem)));
    // So is a line of code, such as `load (data.py:12)`.
    let is_a_line = unnumbered.ends_with(':') && name.ends_with(')') && name.contains(" (");
    if is_counter && !stem.is_empty() && !is_a_line { stem } else { name }
}

/// The [`stem`], with `N` for each number in the path of a module: `blocks.N.attn` for `blocks.21.attn`.
pub fn layer_stem(name: &str) -> Cow<'_, str> {
    let stem = stem(name);
    // A directory such as `python3.11` is no layer.
    if stem.contains('/') && stem.ends_with(')') { stem.into() } else { layer_path(stem) }
}

/// The path of a module, with `N` for each number in it.
pub fn layer_path(path: &str) -> Cow<'_, str> {
    if !path.contains('.') {
        return path.into();
    }
    let mut folded = String::with_capacity(path.len());
    for part in path.split_inclusive('.') {
        let rest = part.trim_start_matches(|first: char| first.is_ascii_digit());
        // Neither `0.5` nor `conv.3x3` is a layer.
        let is_index = rest.len() < part.len()
            && !rest.starts_with(char::is_alphanumeric)
            && folded.strip_suffix('.').is_some_and(|path| {
                path.rsplit([' ', '(', '=']).next().is_some_and(|word| word.contains(char::is_alphabetic))
            });
        folded.extend(if is_index { ["N", rest] } else { ["", part] });
    }
    folded.into()
}

/// What a user may type for a range: its [`stem`], its [`layer_stem`], or that without a remark in brackets, such as
/// `FSDP::pre_forward` for `FSDP::pre_forward (blocks.3)`.
pub fn short_forms(name: &str) -> [Cow<'_, str>; 3] {
    let stem = stem(name);
    let head = stem.split_once(" (").filter(|_| stem.ends_with(')')).map_or(stem, |(head, _)| head);
    [stem.into(), layer_stem(name), head.into()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stem_loses_counters_and_keeps_names_that_end_in_digits() {
        for name in
            ["step 12", "step_12", "step#3", "step(7)", "step12", "step 3/100", "step, seq = 4, op_id = 9"]
        {
            assert_eq!(stem(name), "step");
        }
        for name in ["conv2", "layer.3", "42", "f(x)", "wait:", "load (data.py:12)"] {
            assert_eq!(stem(name), name);
        }
    }

    #[test]
    fn layers_fold_and_other_numbers_stay() {
        assert_eq!(layer_stem("FSDP::pre_forward (blocks.21), op_id = 7"), "FSDP::pre_forward (blocks.N)");
        assert_eq!(layer_stem("model.layer1.0.experts.12.3"), "model.layer1.N.experts.N.N");
        for name in
            ["dropout 0.5", "conv.3x3", "torch.nn", "10.0.0.1", "step", "get (/lib/python3.11/queue.py:9)"]
        {
            assert_eq!(layer_stem(name), name);
        }
    }
}
