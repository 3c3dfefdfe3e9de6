//! Makes a long name fit, and keeps the part of a C++ name that tells kernels apart.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const DEEPEST_KEPT: usize = 6;

/// How many columns of a terminal the text takes.
pub(super) fn width_of(text: &str) -> usize {
    // Looking up each character would be most of the time of a table of long names.
    if text.is_ascii() { text.len() } else { text.width() }
}

/// Gives up, in turn: the return type and the parameters, namespaces, the innermost template arguments, the end.
pub fn shorten(text: &str, width: usize) -> String {
    if width_of(text) <= width {
        return text.into();
    }
    if !is_cpp(text) {
        return clip(text, width);
    }
    let text = without_parameters(text.strip_prefix("void ").unwrap_or(text));
    let bare = without_namespaces(&text);
    let folded = (0..=DEEPEST_KEPT).rev().map(|depth| fold_templates(&bare, depth));
    [text, bare.clone()]
        .into_iter()
        .chain(folded)
        .find(|text| width_of(text) <= width)
        .unwrap_or_else(|| clip(&fold_templates(&bare, 0), width))
}

fn is_cpp(text: &str) -> bool {
    text.contains("::") || text.contains('<') || text.ends_with(')')
}

/// The least that [`shorten`] keeps of a name.
pub(super) fn outline(text: &str, width: usize) -> String {
    if !is_cpp(text) {
        return clip(text, width);
    }
    let text = without_parameters(text.strip_prefix("void ").unwrap_or(text));
    clip(&fold_templates(&without_namespaces(&text), 0), width)
}

/// A C++ name with all its template arguments, but without what a demangler puts around them: namespaces, casts,
/// parameters, and the lambdas around a lambda.
pub(super) fn plain_words(text: &str) -> String {
    if !is_cpp(text) {
        return text.into();
    }
    let text = without_parameters(text.strip_prefix("void ").unwrap_or(text));
    let text = without_namespaces(&without_outer_lambdas(&text)).replace(", void ", ", ");
    let (mut plain, mut openings) = (String::new(), Vec::new());
    for (at, character) in text.char_indices() {
        if character == '(' {
            openings.push(plain.len());
        }
        plain.push(character);
        if character == ')'
            && let Some(opening) = openings.pop()
        {
            let rest = &text[at + 1..];
            if rest.starts_with("::") || rest.starts_with(|next: char| next.is_ascii_digit()) {
                plain.truncate(opening);
            } else if plain[opening..].starts_with("(instance ") && plain[..opening].ends_with(") ") {
                plain.pop();
                plain.replace_range(opening - 1..opening + "(instance ".len(), "#");
            }
        }
    }
    plain
}

fn without_outer_lambdas(text: &str) -> String {
    let text = text.replace("::operator ()() const", "::operator()() const");
    let mut parts: Vec<&str> = text.split("::operator()() const").collect();
    let last = parts.pop().unwrap_or_default();
    let outside =
        |part: &str| part.rfind("::[lambda").or_else(|| part.rfind("::{lambda")).unwrap_or(part.len());
    parts.into_iter().map(|part| &part[..outside(part)]).collect::<String>() + last
}

pub(super) fn clip(text: &str, limit: usize) -> String {
    let mut width = 0;
    let fits = |character: &char| {
        width += character.width().unwrap_or(0);
        width < limit
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn without_parameters(text: &str) -> String {
    let mut depth = 0;
    let opening = text.char_indices().rev().find(|&(_, character)| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth <= 0
    });
    match opening {
        Some((at @ 1.., '(')) if !text[..at].ends_with(' ') => format!("{}(…)", &text[..at]),
        _ => text.into(),
    }
}

fn without_namespaces(text: &str) -> String {
    let text = text.replace("(anonymous namespace)::", "").replace("<unnamed>::", "");
    let mut parts: Vec<&str> = text.split("::").collect();
    let last = parts.pop().unwrap_or_default();
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let outer = |part: &str| match part.trim_end_matches(is_word) {
        rest if rest.len() == part.len() => format!("{part}::"),
        rest => rest.into(),
    };
    parts.into_iter().map(outer).collect::<String>() + last
}

fn fold_templates(text: &str, deepest: usize) -> String {
    let (mut depth, mut folded) = (0, String::new());
    for character in text.chars() {
        depth -= usize::from(character == '>' && depth > 0);
        if depth <= deepest {
            folded.push(character);
        }
        depth += usize::from(character == '<');
        if character == '<' && depth == deepest + 1 {
            folded.push('…');
        }
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_keeps_its_name_and_its_outer_arguments_longest() {
        let name = "void at::native::vectorized_elementwise_kernel<4, at::native::AddFunctor<c10::Half>, std::array<char*, 3>>(int, T2, T3)";
        let wanted = [
            (
                110,
                "at::native::vectorized_elementwise_kernel<4, at::native::AddFunctor<c10::Half>, std::array<char*, 3>>(…)",
            ),
            (80, "vectorized_elementwise_kernel<4, AddFunctor<Half>, array<char*, 3>>(…)"),
            (62, "vectorized_elementwise_kernel<4, AddFunctor<…>, array<…>>(…)"),
            (40, "vectorized_elementwise_kernel<…>(…)"),
            (12, "vectorized_…"),
        ];
        for (width, wanted) in wanted {
            assert_eq!(shorten(name, width), wanted);
        }
        assert_eq!(shorten("训练训练训练", 7), "训练训…");
    }
}
