//! Lays the view out on a screen of any size. All text is made printable here.

use cutrace_analysis::table::shorten_apart;
use cutrace_text::{printable, wrapped};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Row, Table};

use super::panels::Panel;
use super::view::{PANELS, View};

const NARROWEST_COLUMN: usize = 9;
const KEYS: &str = "q quit   s save the last 10 s   1-5 show one table";
const KEYS_WHEN_ZOOMED: &str = "q quit   s save the last 10 s   Esc show all tables   Up, Down scroll";

pub fn draw(view: &View, frame: &mut Frame) {
    let whole = frame.area();
    let alerts =
        view.alerts().iter().map(|alert| wrapped(alert, "", Some(whole.width.into()))).collect::<Vec<_>>();
    let alerts = Text::from(alerts.join("\n"));
    let alert_rows = if alerts.width() == 0 { 0 } else { alerts.height().min(usize::from(whole.height / 5)) };
    let keys = if view.zoomed.is_some() { KEYS_WHEN_ZOOMED } else { KEYS };
    let footer = Text::from(wrapped(view.message.as_deref().unwrap_or(keys), "", Some(whole.width.into())));
    let [heading_area, body, alerts_area, footer_area] = whole.layout(&Layout::vertical([
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(alert_rows as u16),
        Constraint::Length(footer.height() as u16),
    ]));
    frame.render_widget(Line::from(printable(&view.heading())).bold(), heading_area);
    frame.render_widget(alerts.bold(), alerts_area);
    frame.render_widget(footer, footer_area);

    let panels = view.panels();
    if let Some(zoomed) = view.zoomed {
        return draw_panel(&panels[zoomed], zoomed, view.scroll, body, frame);
    }
    let heights = share_rows(panels.each_ref().map(|panel| 1 + panel.rows.len()), body.height);
    let areas: [Rect; PANELS] = body.layout(&Layout::vertical(heights.map(Constraint::Length)));
    for (index, (panel, area)) in panels.iter().zip(areas).enumerate() {
        draw_panel(panel, index, 0, area, frame);
    }
}

/// Deals the rows out in turn, to each panel that wants more.
fn share_rows(wanted: [usize; PANELS], mut left: u16) -> [u16; PANELS] {
    let mut heights = [0; PANELS];
    for round in 0..usize::from(left) {
        for (height, wanted) in heights.iter_mut().zip(wanted) {
            if round < wanted && left > 0 {
                (*height, left) = (*height + 1, left - 1);
            }
        }
    }
    heights
}

fn draw_panel(panel: &Panel, index: usize, scroll: usize, area: Rect, frame: &mut Frame) {
    let room = usize::from(area.height.saturating_sub(1));
    let shown = &panel.rows[scroll.min(panel.rows.len().saturating_sub(1))..];
    let shown = &shown[..room.min(shown.len())];
    let title = match shown.len() {
        _ if panel.rows.is_empty() => format!("[{}] {} ({})", index + 1, panel.title, panel.if_empty),
        count if count < panel.rows.len() => {
            format!("[{}] {} ({count} of {})", index + 1, panel.title, panel.rows.len())
        }
        _ => format!("[{}] {}", index + 1, panel.title),
    };
    let widest = |column: usize| shown.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..panel.columns.len()).map(|column| widest(column).max(NARROWEST_COLUMN)));
    let text_width = usize::from(area.width).saturating_sub(widths.iter().sum::<usize>() + widths.len() + 1);
    let row = |figures: Vec<String>, text: String| {
        let figures = figures.into_iter().map(|figure| Line::from(figure).right_aligned());
        Row::new(figures.chain([Line::from(format!(" {text}"))]))
    };
    let (texts, figures): (Vec<String>, Vec<Vec<String>>) = shown
        .iter()
        .map(|cells| cells.split_last().expect("a row has its text"))
        .map(|(text, figures)| (printable(text), figures.to_vec()))
        .unzip();
    let texts = shorten_apart(&texts, text_width.max(1));
    let rows = figures.into_iter().zip(texts).map(|(figures, text)| row(figures, text));
    let header = row(panel.columns.iter().map(|&column| column.into()).collect(), title);
    let widths = widths.iter().map(|&width| Constraint::Length(width as u16)).chain([Constraint::Fill(1)]);
    frame.render_widget(Table::new(rows, widths).header(header.style(Style::new().reversed())), area);
}
